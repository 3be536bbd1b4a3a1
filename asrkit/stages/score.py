"""`score`: compare hypotheses with references, in an experiment or in two files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import msgspec

from asrkit.console import inform, warn
from asrkit.errors import AsrkitError, name_some, name_with_reasons
from asrkit.experiment import finished, latest
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import read_phone_map, read_speakers, read_transcripts, write_table
from asrkit.formats.transcript_files import TranscriptFormat, read_transcript_pair
from asrkit.formats.trn import write_trn
from asrkit.records import SPACE, Metric, PhoneMap, Summary, Transcripts
from asrkit.scoring.error_rate import Score, score_transcripts
from asrkit.scoring.summary import per_sequence_metrics, summarise, summary_lines
from asrkit.stage_record import locked, read_record, replacing
from asrkit.stages.sharding import refuse_later_shards, unmerged
from asrkit.stages.workspace import Workspace


@dataclass(frozen=True)
class _Scored:
    score: Score
    summary: Summary
    speakers: Mapping[str, str]

    def write(self, directory: Path) -> None:
        write_lines(directory / "summary.txt", summary_lines(self.summary))
        (directory / "summary.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.summary)) + b"\n")
        rows = {key: " ".join(map(str, counts)) for key, counts in self.score.utterances.items()}
        write_table(directory / "per_utterance", rows)
        write_trn(directory / "ref.trn", self.score.references, self.speakers)
        write_trn(directory / "hyp.trn", self.score.hypotheses, self.speakers)


def _score(references: Transcripts, hypotheses: Transcripts, metric: Metric, phone_map: PhoneMap) -> Score:
    score = score_transcripts(references, hypotheses, metric, phone_map)
    if score.missing:
        warn(f"{len(score.missing)} utterances have no hypothesis and count as deletions: {name_some(score.missing)}")
    if extra := sorted(hypotheses.keys() - references.keys()):
        warn(f"{len(extra)} hypotheses have no reference and are not scored: {name_some(extra)}")
    return score


def _examples(score: Score, metric: Metric, count: int) -> Summary:
    """Evenly spaced, so that they come from several speakers."""

    def written(tokens: Sequence[str]) -> str:
        return "".join(" " if token == SPACE else token for token in tokens) if metric == "cer" else " ".join(tokens)

    keys = list(score.references)[:: max(1, len(score.references) // max(1, count))][:count]
    rows = [
        {"id": key, "reference": written(score.references[key]), "hypothesis": written(score.hypotheses[key])}
        for key in keys
    ]
    return {"examples": rows} if count else {}


class DecodeScorer:
    """Scores the decodes of one set."""

    def __init__(self, workspace: Workspace, set_name: str) -> None:
        self.workspace, self.set_name = workspace, set_name
        self.speakers = workspace.speakers(set_name)
        self._transcripts = cache(partial(workspace.transcripts, set_name))

    @staticmethod
    def metric_of(decoded: Path, wanted: Metric | None) -> Metric:
        """By default PER if the model wrote phones, and otherwise WER."""
        as_phones = read_record(decoded).summary["units"] == "phones"
        metric = wanted or ("per" if as_phones else "wer")
        if (metric == "per") != as_phones:
            wrote, remedy = ("phones", "per") if as_phones else ("words", "wer or cer")
            raise AsrkitError(f"this model writes {wrote}, so it has no {metric.upper()}; use --metric {remedy}")
        return metric

    def _phone_map(self, metric: Metric) -> PhoneMap:
        return self.workspace.phone_map if metric == "per" else {}

    def score(self, decoded: Path, metric: Metric) -> Score:
        references, unusable = self._transcripts(metric == "per")
        if unusable:  # leaving them out could flatter the score
            raise AsrkitError(f"these references have no phones: {name_with_reasons(unusable)}")
        return _score(references, read_transcripts(decoded / "text"), metric, self._phone_map(metric))

    def summarise(self, score: Score, metric: Metric) -> Summary:
        summary = summarise(score, metric, self._phone_map(metric), self.speakers, self.workspace.notes(self.set_name))
        if self.workspace.holds_symbols(self.set_name):
            summary |= per_sequence_metrics(list(score.utterances.values()))
        return summary


def _find_decode(workspace: Workspace, set_name: str, wanted_model: str | None, run: str | None) -> Path:
    """With no model of its own, an experiment is scored on whichever outside model decoded last."""
    model = "*" if wanted_model is None and not workspace.models() else workspace.open_model(wanted_model).name
    pattern = f"decode/{model}/{set_name}/*"
    runs = finished(workspace.root, pattern)
    directory = latest([directory for directory in runs if run in (None, directory.name)])
    waiting = [shards for shards in unmerged(workspace.root, pattern) if run in (None, shards.directory.name)]
    refuse_later_shards(waiting, directory)
    if not runs:
        raise AsrkitError(f"{set_name} has not been decoded with this model; run `asrkit decode` first")
    if not directory:
        raise AsrkitError(f"there is no run {run!r}; the runs are {', '.join(found.name for found in runs)}")
    workspace.require_fresh(directory)
    inform(f"Scoring {directory}.")
    return directory


def score_experiment(
    root: Path, set_name: str, wanted_model: str | None, run: str | None, metric: Metric | None, examples: int
) -> Summary:
    """Score a decode: by default the model's last."""
    workspace = Workspace(root)
    data, scorer = workspace.prepared(set_name), DecodeScorer(workspace, set_name)
    decoded = _find_decode(workspace, set_name, wanted_model, run)
    metric, origin = scorer.metric_of(decoded, metric), read_record(decoded).summary
    score, as_phones = scorer.score(decoded, metric), metric == "per"
    summary = scorer.summarise(score, metric) | _examples(score, metric, examples)
    summary["notes"] = [*summary["notes"], *origin.get("notes", ())]
    scored = _Scored(score, summary | {key: origin[key] for key in ("model", "set", "run")}, scorer.speakers)

    inputs = [decoded / "text", data / "utt2spk", *workspace.transcript_files(set_name, as_phones)]
    record = workspace.record("score", {"metric": metric}, inputs + [workspace.phone_map_file] * as_phones)
    record.summary = {
        key: scored.summary[key] for key in ("metric", "error_rate", "errors", "reference_tokens", "notes")
    }
    with locked(decoded / metric), replacing(decoded / metric, record) as directory:
        scored.write(directory)
    return {"output": str(decoded / metric), **scored.summary}


def score_files(
    reference_file: Path,
    hypothesis_file: Path,
    metric: Metric,
    file_format: TranscriptFormat | None = None,
    speaker_file: Path | None = None,
    phone_map_file: Path | None = None,
    output: Path | None = None,
    examples: int = 0,
) -> Summary:
    references, hypotheses = read_transcript_pair(reference_file, hypothesis_file, file_format)
    speakers = read_speakers(speaker_file) if speaker_file else {}
    phone_map = read_phone_map(phone_map_file) if phone_map_file else {}
    score = _score(references, hypotheses, metric, phone_map)
    scored = _Scored(
        score, summarise(score, metric, phone_map, speakers, []) | _examples(score, metric, examples), speakers
    )
    if output is None:
        return scored.summary
    if clashes := [path for path in (reference_file, hypothesis_file) if path.resolve().parent == output.resolve()]:
        raise AsrkitError(
            f"{output} holds {clashes[0].name}, which the results could overwrite; give -o another directory"
        )
    output.mkdir(parents=True, exist_ok=True)
    scored.write(output)
    return {"output": str(output), **scored.summary}
