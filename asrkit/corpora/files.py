"""Finding a corpus's files."""

import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.formats.audio import AUDIO_SUFFIXES


def require_directory(source: Path) -> None:
    if not source.is_dir():
        raise AsrkitError(f"{source} is not a directory")


def _walk(directory: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := directory.resolve()) in above:  # a link back up the tree
        return
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(directory / entry.name, above | {real})
        else:
            yield directory / entry.name


def visible_files(source: Path) -> list[Path]:
    """Every file below `source`, through links too, but not hidden ones such as macOS's `._name.wav`."""
    require_directory(source)
    return list(_walk(source, frozenset()))


def preferred_audio(by_suffix: Mapping[str, Path]) -> Path | None:
    return next((by_suffix[suffix] for suffix in AUDIO_SUFFIXES if suffix in by_suffix), None)


def as_id(name: str) -> str:
    """Tables are split at whitespace, so an id cannot hold any."""
    return "_".join(unicodedata.normalize("NFC", name).split())
