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
from asrkit.recognition.timing import timed_words
from asrkit.records import Interval, Summary
from asrkit.search.best_path import best_path
from asrkit.search.decoder import BeamDecoder
from asrkit.stages.inference import ScoredSet
from asrkit.stages.search_setup import SearchOptions, SearchSetup
from asrkit.stages.workspace import StageResult, Workspace, produce

N_BEST = 10


class _Ranked(NamedTuple):
    text: str
    score: float
    acoustic_score: float
    lm_score: float


class _Decoded(NamedTuple):
    words: list[Interval]
    ranked: list[_Ranked]  # best first


def _by_best_path(log_probs: Matrix, model: AcousticModel, seconds: float) -> _Decoded:
    labels, spans, score = best_path(log_probs, model.topology)
    words = model.units.group([model.units.tokens[label] for label in labels])
    ranked = _Ranked(" ".join(word.text for word in words), score, score, 0.0)
    return _Decoded(timed_words(words, spans, model, seconds), [ranked])


def _by_search(log_probs: Matrix, model: AcousticModel, seconds: float, decoder: BeamDecoder) -> _Decoded:
    if not (hypotheses := decoder.decode(log_probs)[:N_BEST]):  # too few frames for any path
        return _Decoded([], [_Ranked("", -float("inf"), -float("inf"), 0.0)])
    spans, words = hypotheses[0].tokens_and_words
    ranked = [_Ranked(found.text, found.score, found.acoustic_score, found.lm_score) for found in hypotheses]
    return _Decoded(timed_words(words, spans, model, seconds), ranked)


def _write_lists(directory: Path, results: dict[str, _Decoded]) -> None:
    rows = [(f"{key} {rank}", found) for key, item in results.items() for rank, found in enumerate(item.ranked, 1)]
    write_lines(directory / "nbest", (f"{name} {found.score:.3f} {found.text}".rstrip() for name, found in rows))
    parts = (f"{name} {found.acoustic_score:.3f} {found.lm_score:.3f}" for name, found in rows)
    write_lines(directory / "nbest_scores", parts)


def decode(
    root: Path, set_name: str, wanted_model: str | None, options: SearchOptions, device_name: str = "auto"
) -> StageResult:
    """By best path, or with any of the options by prefix search."""
    workspace, device = Workspace(root), choose_device(device_name)
    inputs = workspace.audio_files(set_name)
    location = workspace.open_model(wanted_model)
    search = SearchSetup(workspace, location, options)

    def fill(directory: Path) -> Summary:
        model = load_model(location.directory, device)
        decoder, chosen = search.decoder(model)
        scored = ScoredSet(workspace, model, set_name)

        def work(key: str, log_probs: Matrix) -> _Decoded:
            try:
                if decoder:
                    return _by_search(log_probs, model, scored.seconds(key), decoder)
                return _by_best_path(log_probs, model, scored.seconds(key))
            except ValueError as error:
                raise AsrkitError(f"{key} cannot be decoded: {error}") from error

        results = dict(sorted(scored.map("Decoding", work, scored.store.index, threaded=decoder is not None)))
        write_transcripts(directory / "text", {key: [w.label for w in item.words] for key, item in results.items()})
        write_ctm(directory / "words.ctm", {key: item.words for key, item in results.items()})
        write_table(directory / "scores", {key: f"{item.ranked[0].score:.3f}" for key, item in results.items()})
        if decoder:
            _write_lists(directory, results)
        if chosen.get("tuning", {}).get("set") == set_name:
            chosen["notes"] = [f"The weights were tuned on {set_name}, so a score on {set_name} flatters them."]
        units = "words" if model.units.kind == "phones" and not search.writes_phones else model.units.kind
        run = {"model": location.name, "set": set_name, "run": search.run}
        return {**run, "units": units, "utterances": len(results), **chosen}

    inputs += workspace.model_files(location) + search.inputs()
    record = workspace.record("decode", {"beam": search.beam, **search.given}, inputs)
    return produce(workspace.decodes(location.name, set_name) / search.run, record, fill)
