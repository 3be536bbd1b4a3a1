"""Parsed language models in the user's cache directory. Losing the cache, or having none, only costs time."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import platformdirs

Fields = dict[str, Any]

SMALLEST_CACHED = 1 << 20  # bytes; a smaller file is parsed in a few hundredths of a second
MODELS_KEPT = 8
_LAYOUT = 1  # of the fields and their arrays
_PLAIN_FIELDS = "fields.json"


def _read(entry: Path) -> Fields:
    plain, array_names = msgspec.json.decode((entry / _PLAIN_FIELDS).read_bytes(), type=tuple[Fields, list[str]])
    # Copy-on-write, since a read-only array would have Numba compile every kernel again.
    return plain | {name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="c")) for name in array_names}


def _write(entry: Path, fields: Fields) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a model gives away the text that it was made from
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in fields.items() if name not in arrays}
    with tempfile.TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True) as partial:
        for name, array in arrays.items():
            np.save(Path(partial, name), array)
        Path(partial, _PLAIN_FIELDS).write_bytes(msgspec.json.encode([plain, list(arrays)]))
        shutil.rmtree(entry, ignore_errors=True)
        Path(partial).rename(entry)
    for old in sorted(entry.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-MODELS_KEPT]:
        shutil.rmtree(old, ignore_errors=True)


def cached(source: Path, parse: Callable[[], Fields]) -> Fields:
    """What `parse` gives for the file as it is now."""
    status = source.stat()
    if status.st_size < SMALLEST_CACHED:
        return parse()
    stamp = _LAYOUT, source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    entry = platformdirs.user_cache_path("asrkit") / "lm" / hashlib.sha256(ascii(stamp).encode()).hexdigest()[:32]
    try:
        fields = _read(entry)
    except (OSError, ValueError, EOFError, msgspec.DecodeError):
        fields = parse()
        with suppress(OSError):
            _write(entry, fields)
    return fields
