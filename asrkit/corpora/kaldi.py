"""Kaldi's data directories, which are also how an experiment keeps its sets."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from asrkit.corpora.files import existing_audio, require_directory
from asrkit.errors import AsrkitError, gathering, raise_problems
from asrkit.formats.ctm import write_ctm
from asrkit.formats.lines import split_words
from asrkit.formats.tables import (
    line_numbers,
    raise_at_lines,
    read_speakers,
    read_table,
    read_transcripts,
    write_table,
    write_transcripts,
)
from asrkit.formats.wav_scp import AudioSource, parse_entry
from asrkit.records import UNSPLIT, Corpus, Segment, Utterance
lazy from asrkit.corpora.commands import run_commands

_SAMPLE_DECIMALS = 7  # holds any multiple of 1/16000 s exactly
_NO_AUDIO = AudioSource("")


def _parse_recordings(entries: Mapping[str, str], roots: Sequence[Path]) -> dict[str, AudioSource]:
    """Of the entries that name a file. Paths are strings, since a Path each is slow."""
    sources = {key: source for key, entry in entries.items() if entry and (source := parse_entry(entry))}
    return sources | {
        key: AudioSource(existing_audio(path, roots) or str(roots[0] / path), channel)
        for key, (path, channel) in sources.items()
        if not path.startswith("/")
    }


def read_sources(path: Path, roots: Sequence[Path]) -> dict[str, AudioSource]:
    """The audio of a wav.scp. A relative path counts from the first of `roots` that has it."""
    sources = _parse_recordings(entries := read_table(path), roots)
    unread = (key for key in entries if key not in sources)
    raise_at_lines(path, {key: f"{key} needs an audio file's path; commands are not run" for key in unread})
    return sources


def _parse_segment(key: str, value: str) -> tuple[Segment, int | None]:
    """With its channel, which Kaldi counts from 0."""
    try:
        recording, start_text, end_text, *rest = split_words(value)
        start, end = float(start_text.replace(",", ".")), float(end_text.replace(",", "."))
        (channel,) = [int(number) + 1 for number in rest] or [0]
    except ValueError:
        raise AsrkitError("expected an utterance, a recording, a start and an end") from None
    if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
        raise AsrkitError(f"{key} must end after it starts, not run {start} to {end}")
    return Segment(recording, start, None if end == -1 else end), max(channel, 0) or None  # -1 is Kaldi's for none


class _DataDirectory:
    """Reads on past any problem, so that all can be named at once."""

    def __init__(self, directory: Path, roots: Sequence[Path]) -> None:
        require_directory(directory)
        raise_problems(
            f"{directory} has no {name}; a Kaldi data directory needs wav.scp and text"
            for name in ("wav.scp", "text")
            if not (directory / name).is_file()
        )
        self.directory = directory
        self.problems: list[str] = []
        readers: dict[str, Callable[[Path, list[str]], Any]] = {
            "text": read_transcripts,
            "phones": read_transcripts,
            "utt2spk": read_speakers,
            "segments": read_table,
            "wav.scp": read_table,
        }
        self.tables: dict[str, dict[str, Any]] = {}
        for name, read in readers.items():
            if (directory / name).is_file():
                with gathering(self.problems):
                    self.tables[name] = read(directory / name, self.problems)
        self.entries: dict[str, str] = self.tables.get("wav.scp", {})
        self.sources = _parse_recordings(self.entries, roots)
        self._lines = cache(lambda name: line_numbers(directory / name))
        self._has_segments = (directory / "segments").is_file()
        self._audio_faults = {
            key: f"{key} is a command that does more than decode a file; if you trust it, give --allow-commands"
            if entry
            else f"{key} has no audio file's path"
            for key, entry in self.entries.items()
            if key not in self.sources
        }

    def place(self, name: str, key: str) -> str:
        return f"{self.directory / name}, line {self._lines(name)[key]}"

    def run_commands(self, output: Path) -> None:
        commands = {key: self.entries[key] for key in self._audio_faults if self.entries[key]}
        files, failures = run_commands(commands, output)
        self.sources |= {key: AudioSource(str(path)) for key, path in files.items()}
        self._audio_faults = {key: fault for key, fault in self._audio_faults.items() if key not in files} | failures

    def check_that_audio_exists(self) -> None:
        for key, (path, _) in self.sources.items():
            if key not in self._audio_faults and not os.path.isfile(path):  # noqa: PTH113 (a Path each is slow)
                is_in_archive = re.search(r":\d+$", path)
                remedy = "extract it with Kaldi's wav-copy" if is_in_archive else "mend the path"
                self._audio_faults[key] = f"there is no such audio file as {path}; {remedy}"

    def _segment(self, key: str) -> tuple[Segment | None, int | None, str]:
        try:
            segment, channel = _parse_segment(key, self.tables["segments"][key])
        except AsrkitError as error:
            return None, None, f"{self.place('segments', key)}: {error}"
        if segment.recording in self.entries or "wav.scp" not in self.tables:
            return segment, channel, ""
        return segment, channel, f"{self.place('segments', key)}: wav.scp has no recording {segment.recording}"

    def utterances(self, with_origins: bool = False) -> Iterator[Utterance]:
        """Sorted by id. Without utt2spk, each recording is its own speaker."""
        tables = {name: rows for name, rows in self.tables.items() if name != "wav.scp" or not self._has_segments}
        text, phones, speakers, segments = (tables.get(name, {}) for name in ("text", "phones", "utt2spk", "segments"))
        everyone = set().union(*tables.values())
        incomplete = [name for name, rows in tables.items() if len(rows) < len(everyone)]
        paths = {key: Path(source.path) for key, source in self.sources.items()}
        for key in sorted(everyone):
            segment, channel, fault = self._segment(key) if key in segments else (None, None, "")
            recording = segment.recording if segment else key
            if incomplete and (lacking := [name for name in incomplete if key not in tables[name]]):
                place = self.place(next(name for name in tables if name not in lacking), key)
                fault = f"{place}: {key} is not in {' or '.join(lacking)}; add it there, or remove it"
            elif recording in self._audio_faults and not fault:
                fault = f"{self.place('wav.scp', recording)}: {self._audio_faults[recording]}"
            if segment and channel:  # a recording has one channel
                segment = segment._replace(recording=f"{recording}-{channel}")
            yield Utterance(
                key,
                speakers.get(key, recording),
                paths.get(recording) or Path(),
                text.get(key, []),
                segment,
                phones.get(key),
                channel=self.sources.get(recording, _NO_AUDIO).channel or channel,
                fault=fault,
                origin=self.place("segments", key) if with_origins and segment else "",
            )


def read_data_directory(directory: Path, roots: Sequence[Path]) -> list[Utterance]:
    """One of an experiment's own, which must have no fault."""
    data = _DataDirectory(directory, roots)
    utterances = list(data.utterances())
    raise_problems(dict.fromkeys([*data.problems, *(item.fault for item in utterances if item.fault)]))
    if not utterances:
        raise AsrkitError(f"{directory} holds no utterances")
    return utterances


def read_kaldi(source: Path, command_output: Path | None = None) -> Corpus:
    """Commands are run only if they have a directory for their output."""
    source = source.absolute()
    # Kaldi counts relative paths from the recipe's directory: the current one, or one above the tables.
    data = _DataDirectory(source, [source, *source.parents[:3], Path.cwd()])
    if command_output:
        data.run_commands(command_output)
    data.check_that_audio_exists()
    if "wav.scp" not in data.tables or ((source / "segments").is_file() and "segments" not in data.tables):
        raise_problems(data.problems)  # there is no audio to go on with
    utterances = list(data.utterances(with_origins=True))
    used = {value.split()[0] for value in data.tables.get("segments", {}).values() if value} or data.entries
    unused = [key for key in data.entries if key not in used]
    return Corpus({UNSPLIT: utterances}, problems=data.problems, left_out={"recordings with no segment": unused})


def write_data_directory(
    directory: Path,
    utterances: Sequence[Utterance],
    durations: Mapping[str, float],
    entries: Mapping[str, str],
    recording_durations: Mapping[str, float],
) -> None:
    """`entries` are those of wav.scp. Durations are seconds."""

    def seconds(time: float) -> str:
        return f"{time:.{_SAMPLE_DECIMALS}f}".rstrip("0").rstrip(".")

    by_speaker: dict[str, list[str]] = {}
    for item in sorted(utterances, key=lambda item: item.id):
        by_speaker.setdefault(item.speaker, []).append(item.id)
    write_table(directory / "wav.scp", entries)
    write_transcripts(directory / "text", {item.id: item.words for item in utterances})
    write_table(directory / "utt2spk", {item.id: item.speaker for item in utterances})
    write_transcripts(directory / "spk2utt", by_speaker)
    write_table(directory / "utt2dur", {item.id: seconds(durations[item.id]) for item in utterances})
    write_table(directory / "reco2dur", {key: seconds(duration) for key, duration in recording_durations.items()})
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
