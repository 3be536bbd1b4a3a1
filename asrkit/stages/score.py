"""`score`: compare hypotheses with references, in an experiment or in two files."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

lazy import msgspec

from asrkit.console import inform, warn
from asrkit.errors import AsrkitError, name_some, name_with_reasons
from asrkit.formats.tables import read_phone_map, read_speakers, read_transcripts, table_lines
from asrkit.formats.transcript_files import TranscriptFormat, read_transcript_pair
from asrkit.formats.trn import trn_lines
from asrkit.records import SPACE, Metric, PhoneMap, Summary, Transcripts
from asrkit.scoring.error_rate import PLAIN, Conventions, Score, score_transcripts
from asrkit.scoring.spacing import lacks_spaces, usual_metric
from asrkit.scoring.summary import per_sequence_metrics, summarise, summary_lines
lazy from asrkit.experiment import finished, latest
lazy from asrkit.formats.atomic import write_atomically
lazy from asrkit.stage_record import ReadOnlyError, locked, read_record, replacing
lazy from asrkit.stages.sharding import refuse_later_shards, unmerged
lazy from asrkit.stages.workspace import Workspace


@dataclass(frozen=True)
class _Scored:
    score: Score
    summary: Summary
    speakers: Mapping[str, str]

    def write(self, directory: Path) -> None:
        """Each file is whole or absent, and none is left from another score. summary.json comes last."""
        rows = {key: " ".join(map(str, counts)) for key, counts in self.score.utterances.items()}
        files: dict[str, Iterable[str]] = {
            "per_utterance": table_lines(rows),
            "ref.trn": trn_lines(self.score.references, self.speakers),
            "hyp.trn": trn_lines(self.score.hypotheses, self.speakers),
            "summary.txt": summary_lines(self.summary),
            "summary.json": [msgspec.json.format(msgspec.json.encode(self.summary)).decode()],
        }
        for name in reversed(files):
            (directory / name).unlink(missing_ok=True)
        for name, lines in files.items():
            write_atomically(directory / name, "".join(f"{line}\n" for line in lines).encode())


def _warn_of_unpaired(score: Score, hypotheses: Transcripts, dropped: Collection[str] = ()) -> None:
    if missing := [key for key in score.missing if key not in dropped]:
        warn(f"{len(missing)} utterances have no hypothesis and count as deletions: {name_some(missing)}")
    if extra := sorted(hypotheses.keys() - score.references.keys()):
        warn(f"{len(extra)} hypotheses have no reference and are not scored: {name_some(extra)}")


def _advice(score: Score, metric: Metric) -> list[str]:
    """Where the number is not what the user is likely to be after."""
    notes, references = [], score.references.values()
    if metric == "wer" and lacks_spaces(references):
        notes.append("This script has no spaces between words, so WER counts whole phrases: use --metric cer.")
    if not score.conventions.sclite and any("{" in words and "/" in words for words in references):
        notes.append("The references' { and / were counted as written; --sclite reads them as choices.")
    return notes


def _examples(score: Score, metric: Metric, count: int) -> Summary:
    """Evenly spaced, so that they come from several speakers."""

    def written(tokens: Sequence[str]) -> str:
        if metric == "cer" and not score.conventions.sclite:
            return unicodedata.normalize("NFC", "".join(" " if token == SPACE else token for token in tokens))
        return " ".join(tokens)

    keys = list(score.references)[:: max(1, len(score.references) // max(1, count))][:count]
    rows = [
        {"id": key, "reference": written(score.references[key]), "hypothesis": written(score.hypotheses[key])}
        for key in keys
    ]
    return {"examples": rows} if count else {}


class DecodeScorer:
    """Scores the decodes of one set."""

    def __init__(self, workspace: Workspace, set_name: str, sclite: bool = False) -> None:
        self.workspace, self.set_name, self.sclite = workspace, set_name, sclite
        self.speakers = workspace.speakers(set_name)
        self._transcripts = cache(partial(workspace.transcripts, set_name))
        self.dropped = sorted(workspace.dropped_transcripts(set_name, as_phones=False)[0])

    @property
    def notes(self) -> list[str]:
        dropped = (
            f"{len(self.dropped)} utterances that `prep` left out of {self.set_name} count as deletions: "
            f"{name_some(self.dropped)}."
        )
        return self.workspace.notes(self.set_name) + [dropped] * bool(self.dropped)

    def metric_of(self, decoded: Path, wanted: Metric | None) -> Metric:
        """By default PER if the model wrote phones, CER for a script without spaces, and otherwise WER."""
        as_phones = read_record(decoded).summary["units"] == "phones"
        metric = wanted or ("per" if as_phones else usual_metric(self._transcripts(False)[0].values()))
        if (metric == "per") != as_phones:
            wrote, remedy = ("phones", "per") if as_phones else ("words", "wer or cer")
            raise AsrkitError(f"this model writes {wrote}, so it has no {metric.upper()}; use --metric {remedy}")
        return metric

    def _phone_map(self, metric: Metric) -> PhoneMap:
        return self.workspace.phone_map if metric == "per" else {}

    def score(self, decoded: Path, metric: Metric) -> Score:
        workspace, as_phones = self.workspace, metric == "per"
        references, unusable = self._transcripts(as_phones)
        dropped, unusable_dropped = workspace.dropped_transcripts(self.set_name, as_phones)
        if unusable := unusable | unusable_dropped:  # leaving them out could flatter the score
            lack = f"these references have no phones: {name_with_reasons(unusable)}"
            raise AsrkitError(f"{lack}; add the words to the lexicon")
        conventions = Conventions(workspace.inventory, workspace.scored_noise(self.set_name, as_phones), self.sclite)
        hypotheses = read_transcripts(decoded / "text")
        score = score_transcripts(dropped | references, hypotheses, metric, self._phone_map(metric), conventions)
        _warn_of_unpaired(score, hypotheses, dropped)
        return score

    def summarise(self, score: Score, metric: Metric) -> Summary:
        summary = summarise(score, metric, self._phone_map(metric), self.speakers, self.notes + _advice(score, metric))
        summary["dropped"] = self.dropped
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
    root: Path,
    set_name: str,
    wanted_model: str | None,
    run: str | None,
    metric: Metric | None,
    examples: int,
    sclite: bool = False,
) -> Summary:
    """Score a decode: by default the model's last."""
    workspace = Workspace(root)
    data, scorer = workspace.prepared(set_name), DecodeScorer(workspace, set_name, sclite)
    decoded = _find_decode(workspace, set_name, wanted_model, run)
    metric, origin = scorer.metric_of(decoded, metric), read_record(decoded).summary
    as_phones = metric == "per"
    inputs = [decoded / "text", data / "utt2spk", *workspace.transcript_files(set_name, as_phones)]
    inputs += (
        [workspace.phone_map_file]
        if as_phones
        else [workspace.units_file] * workspace.inventory.tells_apostrophes_apart
    )
    settings, output = (
        {"metric": metric, **({"sclite": True} if sclite else {})},
        decoded / (metric + "-sclite" * sclite),
    )
    record = workspace.record("score", settings, inputs)  # before they are read, so that a change meanwhile shows
    score = scorer.score(decoded, metric)
    summary = scorer.summarise(score, metric) | _examples(score, metric, examples)
    summary["notes"] = [*summary["notes"], *origin.get("notes", ())]
    scored = _Scored(score, summary | {key: origin[key] for key in ("model", "set", "run")}, scorer.speakers)
    record.summary = {
        key: scored.summary[key] for key in ("metric", "error_rate", "errors", "reference_tokens", "notes")
    }
    try:
        with locked(output), replacing(output, record) as directory:
            scored.write(directory)
    except ReadOnlyError:
        warn(f"{output} cannot be written, so the score is not saved")
        return {"output": None, **scored.summary}
    return {"output": str(output), **scored.summary}


def score_files(
    reference_file: Path,
    hypothesis_file: Path,
    metric: Metric,
    file_format: TranscriptFormat | None = None,
    speaker_file: Path | None = None,
    phone_map_file: Path | None = None,
    output: Path | None = None,
    examples: int = 0,
    conventions: Conventions = PLAIN,
) -> Summary:
    references, hypotheses = read_transcript_pair(reference_file, hypothesis_file, file_format, conventions.sclite)
    speakers = read_speakers(speaker_file) if speaker_file else {}
    phone_map = read_phone_map(phone_map_file) if phone_map_file else {}
    try:
        score = score_transcripts(references, hypotheses, metric, phone_map, conventions)
    except AsrkitError as error:
        raise AsrkitError(f"{reference_file} against {hypothesis_file}: {error}") from error
    _warn_of_unpaired(score, hypotheses)
    summary = summarise(score, metric, phone_map, speakers, _advice(score, metric))
    scored = _Scored(score, summary | _examples(score, metric, examples), speakers)
    if output is None:
        return scored.summary
    if clashes := [path for path in (reference_file, hypothesis_file) if path.resolve().parent == output.resolve()]:
        raise AsrkitError(
            f"{output} holds {clashes[0].name}, which the results could overwrite; give -o another directory"
        )
    output.mkdir(parents=True, exist_ok=True)
    scored.write(output)
    return {"output": str(output), **scored.summary}
