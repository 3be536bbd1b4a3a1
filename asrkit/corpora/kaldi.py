"""Kaldi's data directories, which are also how an experiment keeps its sets."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from asrkit.corpora.files import require_directory
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.formats.ctm import write_ctm
from asrkit.formats.lines import split_words
from asrkit.formats.tables import (
    raise_at_lines,
    read_speakers,
    read_table,
    read_transcripts,
    write_table,
    write_transcripts,
)
from asrkit.records import UNSPLIT, Corpus, Segment, Utterance

# Commands that only decode one file, which we can read ourselves. No command is ever run.
_PLAIN_DECODER = re.compile(
    r"(?:\S*/)?(?:sph2pipe(?:\s+-p|\s+-f\s+(?:wav|rif))*|flac(?:\s+-[cds]+)+)\s+([^\s|;&<>$`'\"-][^\s|;&<>$`'\"]*)\s*\|"
)
_SAMPLE_DECIMALS = 7  # holds any multiple of 1/16000 s exactly


def read_recordings(path: Path, roots: Sequence[Path]) -> dict[str, str]:
    """The audio files of a wav.scp, as strings, since a Path each is slow.

    A relative path counts from the first of `roots` that has it.
    """
    recordings, problems = {}, {}
    for key, entry in read_table(path).items():
        if entry.endswith("|") and (decoded := _PLAIN_DECODER.fullmatch(entry)):
            entry = decoded[1]
        if not entry or entry.endswith("|"):
            problems[key] = f"{key} needs an audio file's path; commands are not run"
        elif entry.startswith("/"):
            recordings[key] = entry
        else:
            recordings[key] = str(next((root / entry for root in roots if (root / entry).exists()), roots[0] / entry))
    raise_at_lines(path, problems)
    return recordings


def _read_segments(path: Path) -> dict[str, Segment]:
    segments, problems = {}, {}
    for key, value in read_table(path).items():
        try:
            recording, start_text, end_text = split_words(value)
            start, end = float(start_text.replace(",", ".")), float(end_text.replace(",", "."))
        except ValueError:
            problems[key] = "expected an utterance, a recording, a start and an end"
            continue
        if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
            problems[key] = f"{key} must end after it starts, not run {start} to {end}"
        segments[key] = Segment(recording, start, None if end == -1 else end)
    raise_at_lines(path, problems)
    return segments


def _mismatched_ids(directory: Path, tables: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    everyone = set().union(*tables.values())
    for name, table in tables.items():
        if len(table) < len(everyone):
            missing = sorted(everyone - table.keys())
            yield f"{directory / name} lacks {len(missing)} ids that the other tables have: {name_some(missing)}"


def read_data_directory(directory: Path, roots: Sequence[Path]) -> list[Utterance]:
    """Sorted by id. Without utt2spk, each recording is its own speaker."""
    require_directory(directory)
    raise_problems(
        f"{directory} has no {name}; a Kaldi data directory needs wav.scp and text"
        for name in ("wav.scp", "text")
        if not (directory / name).is_file()
    )
    recordings = read_recordings(directory / "wav.scp", roots)
    readers: dict[str, Any] = {
        "text": read_transcripts,
        "phones": read_transcripts,
        "utt2spk": read_speakers,
        "segments": _read_segments,
    }
    tables = {name: read(directory / name) for name, read in readers.items() if (directory / name).is_file()}
    segments = tables.get("segments", {})
    problems = list(_mismatched_ids(directory, tables if "segments" in tables else {**tables, "wav.scp": recordings}))
    if unknown := sorted({segment.recording for segment in segments.values()} - recordings.keys()):
        problems.append(f"{directory / 'segments'} names recordings that wav.scp lacks: {name_some(unknown)}")
    raise_problems(problems)
    if not tables["text"]:
        raise AsrkitError(f"{directory} holds no utterances")

    paths = {recording: Path(audio) for recording, audio in recordings.items()}

    def utterance(key: str) -> Utterance:
        recording = segments[key].recording if segments else key
        speaker = tables["utt2spk"][key] if "utt2spk" in tables else recording
        phones = tables["phones"][key] if "phones" in tables else None
        return Utterance(key, speaker, paths[recording], tables["text"][key], segments.get(key), phones)

    return [utterance(key) for key in sorted(tables["text"])]


def read_kaldi(source: Path) -> Corpus:
    """Kaldi counts relative paths from the recipe's directory: the current one, or one above the tables."""
    source = source.absolute()
    return Corpus({UNSPLIT: read_data_directory(source, [source, *source.parents[:3], Path.cwd()])})


def write_data_directory(
    directory: Path, utterances: Sequence[Utterance], durations: Mapping[str, float], root: Path
) -> None:
    """Audio inside `root` gets a relative path, so that the two can move together."""

    def seconds(time: float) -> str:
        return f"{time:.{_SAMPLE_DECIMALS}f}".rstrip("0").rstrip(".")

    def audio_path(audio: Path) -> str:
        return str(audio).removeprefix(f"{root}/")

    by_speaker: dict[str, list[str]] = {}
    for item in sorted(utterances, key=lambda item: item.id):
        by_speaker.setdefault(item.speaker, []).append(item.id)
    write_table(directory / "wav.scp", {item.recording: audio_path(item.audio) for item in utterances})
    write_transcripts(directory / "text", {item.id: item.words for item in utterances})
    write_table(directory / "utt2spk", {item.id: item.speaker for item in utterances})
    write_transcripts(directory / "spk2utt", by_speaker)
    write_table(directory / "utt2dur", {item.id: seconds(durations[item.id]) for item in utterances})
    segments = {
        item.id: f"{item.recording} {seconds(item.segment.start)} {seconds(item.segment.start + durations[item.id])}"
        for item in utterances
        if item.segment
    }
    if segments:
        write_table(directory / "segments", segments)
    if phones := {item.id: item.phones for item in utterances if item.phones is not None}:
        write_transcripts(directory / "phones", phones)
    if word_times := {item.id: item.word_times for item in utterances if item.word_times}:
        write_ctm(directory / "words.ctm", word_times, _SAMPLE_DECIMALS)
    if phone_times := {item.id: item.phone_times for item in utterances if item.phone_times}:
        write_ctm(directory / "phones.ctm", phone_times, _SAMPLE_DECIMALS)
