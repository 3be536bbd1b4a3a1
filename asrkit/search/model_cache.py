"""Parsed language models in the user's cache directory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from asrkit.cache import cache_entry, fill_entry

Fields = dict[str, Any]

SMALLEST_CACHED = 1 << 20  # bytes; a smaller file is parsed in a few hundredths of a second
MODELS_KEPT = 8
_LAYOUT = 1  # of the fields and their arrays
_PLAIN_FIELDS = "fields.json"


def _read(entry: Path) -> Fields:
    plain, array_names = msgspec.json.decode((entry / _PLAIN_FIELDS).read_bytes(), type=tuple[Fields, list[str]])
    # Copy-on-write, since a read-only array would have Numba compile every kernel again.
    return plain | {name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="c")) for name in array_names}


def _write(directory: Path, fields: Fields) -> None:
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in fields.items() if name not in arrays}
    for name, array in arrays.items():
        np.save(directory / name, array)
    (directory / _PLAIN_FIELDS).write_bytes(msgspec.json.encode([plain, list(arrays)]))


def cached(source: Path, parse: Callable[[], Fields]) -> Fields:
    """What `parse` gives for the file as it is now."""
    if source.stat().st_size < SMALLEST_CACHED:
        return parse()
    entry = cache_entry("lm", [source], _LAYOUT)
    try:
        fields = _read(entry)
    except OSError, ValueError, EOFError, msgspec.DecodeError:
        fields = parse()
        fill_entry(entry, lambda directory: _write(directory, fields), MODELS_KEPT)
    return fields
