"""`decode`: transcribe a set with a model."""

from pathlib import Path
from typing import NamedTuple

from asrkit.devices import choose_device
from asrkit.errors import AsrkitError
from asrkit.features.store import Matrix
from asrkit.formats.ctm import write_ctm
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import write_table, write_transcripts
from asrkit.models.acoustic import AcousticModel, load_model
from asrkit.recognition.timing import align_tokens, token_times, word_times
from asrkit.records import Interval, Summary
from asrkit.search.best_path import best_path
from asrkit.search.prefix_beam import Hypothesis, prefix_beam_search
from asrkit.stages.inference import ScoredSet
from asrkit.stages.workspace import StageResult, Workspace, produce

N_BEST = 10


class _Decoded(NamedTuple):
    words: list[Interval]
    hypotheses: list[Hypothesis]  # best first


def _decode_utterance(log_probs: Matrix, model: AcousticModel, seconds: float, beam: int | None) -> _Decoded:
    units = model.units
    hypotheses = prefix_beam_search(log_probs, model.topology, beam)[:N_BEST] if beam else []
    if hypotheses:
        tokens = [units.tokens[label] for label in hypotheses[0].labels]
        times = align_tokens(log_probs, tokens, model, seconds)
    else:
        labels, spans, score = best_path(log_probs, model.topology)
        hypotheses, tokens = [Hypothesis(labels, score)], [units.tokens[label] for label in labels]
        times = token_times(spans, tokens, model, seconds)
    return _Decoded(word_times(units.group(tokens), times), hypotheses)


def decode(
    root: Path, set_name: str, wanted_model: str | None = None, beam: int | None = None, device_name: str = "auto"
) -> StageResult:
    """By best path, or with `beam` by prefix search."""
    workspace, device = Workspace(root), choose_device(device_name)
    inputs = workspace.audio_files(set_name)
    location = workspace.open_model(wanted_model)
    run = "best-path" if beam is None else f"beam{beam}"

    def fill(directory: Path) -> Summary:
        model = load_model(location.directory, device)
        scored = ScoredSet(workspace, model, set_name)

        def work(key: str, log_probs: Matrix) -> _Decoded:
            try:
                return _decode_utterance(log_probs, model, scored.seconds(key), beam)
            except ValueError as error:
                raise AsrkitError(f"the words of {key} cannot be timed: {error}") from error

        results = dict(sorted(scored.map("Decoding", work, scored.store.index, threaded=beam is not None)))
        write_transcripts(directory / "text", {key: [w.label for w in item.words] for key, item in results.items()})
        write_ctm(directory / "words.ctm", {key: item.words for key, item in results.items()})
        write_table(directory / "scores", {key: f"{item.hypotheses[0].score:.3f}" for key, item in results.items()})
        if beam is not None:
            ranked = (
                " ".join([key, str(rank), f"{hypothesis.score:.3f}", *model.units.words(hypothesis.labels)])
                for key, item in results.items()
                for rank, hypothesis in enumerate(item.hypotheses, start=1)
            )
            write_lines(directory / "nbest", ranked)
        return {
            "model": location.name,
            "set": set_name,
            "run": run,
            "units": model.units.kind,
            "utterances": len(results),
        }

    record = workspace.record("decode", {"beam": beam}, inputs + workspace.model_files(location))
    return produce(workspace.decodes(location.name, set_name) / run, record, fill)
