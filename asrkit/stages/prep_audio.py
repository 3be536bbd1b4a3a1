"""Looking into a corpus's recordings, each of them once, and not again while it is unchanged."""

import io
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

import msgspec

import asrkit
from asrkit.console import progress
from asrkit.errors import AsrkitError
from asrkit.formats.audio import AudioFacts, inspect_audio, inspect_usual_content
from asrkit.formats.lines import survives_a_table
from asrkit.parallel import map_in_processes, ordered_map
from asrkit.stages.fingerprints import audio_checksum, checksum_stamp, content_checksum, known_checksums

AUDIO_FACTS = ".audio_facts"  # in a set's directory; only a cache
_MOST_BYTES_AT_ONCE = 1 << 22
_FEWEST_TASKS, _MOST_FILES_A_TASK = 32, 500
_THREADS, _FEWEST_FOR_PROCESSES = 2, 20_000

Source = tuple[str, int | None]  # a file and its channel


class Inspected(msgspec.Struct, frozen=True, array_like=True, gc=False):
    facts: AudioFacts
    checksum: str


Finding = Inspected | str  # or what is wrong with the recording


class _Saved(msgspec.Struct):
    version: str  # another asrkit may check more
    facts: dict[str, AudioFacts]  # by `_content_key`


def _content_key(checksum: str, channel: int | None) -> str:
    return f"{checksum.partition(' ')[0]}{channel or ''}"


def facts_to_save(findings: Iterable[tuple[Inspected, int | None]]) -> bytes:
    """Of recordings with their channels, but not those with a warning, which the next `prep` must give again."""
    facts = {
        _content_key(item.checksum, channel): item.facts for item, channel in findings if not item.facts.has_warning
    }
    return msgspec.json.encode(_Saved(asrkit.__version__, facts))


def _saved_facts(directory: Path) -> dict[str, AudioFacts]:
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        saved = msgspec.json.decode((directory / AUDIO_FACTS).read_bytes(), type=_Saved)
        if saved.version == asrkit.__version__:
            return saved.facts
    return {}


def _is_unchanged(audio: str, checksum: str) -> bool:
    try:
        return checksum.endswith(checksum_stamp(os.stat(audio)))  # noqa: PTH116 (a Path for each file is slow)
    except OSError:
        return False


def _inspect_short_wav(audio: str) -> Inspected | None:
    """From one read, if it is of the usual kind."""
    with suppress(OSError):  # `inspect_audio` explains it
        status = os.stat(audio)  # noqa: PTH116 (a Path for each file is slow)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES_AT_ONCE:
            with io.FileIO(audio) as file:
                content = file.read(status.st_size + 1)
            if len(content) == status.st_size and (facts := inspect_usual_content(content)):
                return Inspected(facts, content_checksum(content, status))
    return None


def _inspect(audio: str, channel: int | None, known_checksum: str) -> Finding:
    if not channel and audio.endswith((".wav", ".WAV")) and (found := _inspect_short_wav(audio)):
        return found
    try:
        return Inspected(inspect_audio(Path(audio), channel), audio_checksum(audio, known_checksum))
    except AsrkitError as error:
        return str(error)
    except OSError as error:
        return f"{audio}: {error.strerror}"


def _inspect_each(task: Sequence[tuple[Source, str]]) -> list[Finding]:
    return [_inspect(*source, known_checksum) for source, known_checksum in task]


def inspect_sources(recordings: Mapping[Source, str], earlier_sets: Sequence[Path]) -> dict[Source, Finding]:
    """`recordings` gives their ids, and `earlier_sets` are the directories where they may have been prepared."""
    checksums: dict[str, str] = {}
    saved: dict[str, AudioFacts] = {}
    for directory in earlier_sets:
        checksums |= known_checksums(directory)
        saved |= _saved_facts(directory)
    findings: dict[Source, Finding] = {}
    waiting = []
    for source, key in recordings.items():
        (audio, channel), checksum = source, checksums.get(key, "")
        if not survives_a_table(audio):
            findings[source] = f"{audio!a} holds an invisible character or is not UTF-8; rename it"
        elif checksum and (facts := saved.get(_content_key(checksum, channel))) and _is_unchanged(audio, checksum):
            findings[source] = Inspected(facts, checksum)
        else:
            waiting.append((source, checksum))
    return findings | _inspect_all(waiting)


def _inspect_all(waiting: Sequence[tuple[Source, str]]) -> dict[Source, Finding]:
    """Each comes with the checksum that it last had, if any."""
    tasks = batched(waiting, max(1, min(len(waiting) // _FEWEST_TASKS, _MOST_FILES_A_TASK)), strict=False)
    # A few long files keep threads busy, but the time of many short ones goes on Python.
    is_many = len(waiting) >= _FEWEST_FOR_PROCESSES
    results = map_in_processes(_inspect_each, tasks) if is_many else ordered_map(_inspect_each, tasks, _THREADS)
    findings: list[Finding] = []
    with progress("Checking audio", len(waiting)) as advance:
        for found in results:
            findings += found
            advance(len(found))
    return {source: finding for (source, _), finding in zip(waiting, findings, strict=True)}
