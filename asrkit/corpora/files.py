"""Finding a corpus's files."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Literal

from asrkit.errors import AsrkitError
from asrkit.stage_record import RECORD_NAME
lazy from asrkit.formats.audio import AUDIO_SUFFIXES  # which loads numpy

_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_LONG_HASH = re.compile("[0-9a-f]{64,}")

Listed = tuple[tuple[str, ...], os.DirEntry[str]]  # a file, after the directories that lead to it


def require_directory(source: Path) -> None:
    if not source.is_dir():
        raise AsrkitError(f"{source} is not a directory")


def _walk(directory: Path, above: frozenset[Path], parts: tuple[str, ...]) -> Iterator[Listed]:
    if (real := directory.resolve()) in above:  # a link back up the tree
        return
    entries = sorted(os.scandir(directory), key=attrgetter("name"))
    if above and any(entry.name == RECORD_NAME for entry in entries):  # an experiment kept beside its corpus
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(directory / entry.name, above | {real}, (*parts, entry.name))
        else:
            yield parts, entry


def visible_entries(source: Path) -> Iterator[Listed]:
    """Every file below `source`, through links too, but not hidden ones such as macOS's `._name.wav`."""
    require_directory(source)
    return _walk(source, frozenset(), ())


def visible_files(source: Path) -> list[Path]:
    return [Path(entry.path) for _, entry in visible_entries(source)]


def preferred_audio[File](by_suffix: Mapping[str, File]) -> File | None:
    for suffix in AUDIO_SUFFIXES:
        if suffix in by_suffix:
            return by_suffix[suffix]
    return None


def existing_audio(written: str, roots: Sequence[Path]) -> str | None:
    """From the first root that has it, with its accents composed or, as macOS stores them, apart."""
    spellings = [written] if written.isascii() else [written, *(unicodedata.normalize(f, written) for f in _FORMS)]
    for root in roots:
        for spelling in spellings:
            path = spelling if spelling.startswith("/") else os.path.join(root, spelling)  # noqa: PTH118 (Path is slow)
            if os.path.isfile(path):  # noqa: PTH113 (Path's raises if the name is too long)
                return path
    return None


def with_speaker(name: str, speaker: str) -> str:
    """Kaldi's tools need ids to sort as their speakers do. The start of a hash, as in Common Voice, is enough."""
    prefix = speaker[:16] if _LONG_HASH.fullmatch(speaker) else speaker
    return name if not prefix or name.startswith((f"{prefix}-", f"{prefix}_")) else f"{prefix}-{name}"


def as_id(name: str) -> str:
    """Tables are split at whitespace, so an id cannot hold any."""
    return "_".join(unicodedata.normalize("NFC", name).split())
