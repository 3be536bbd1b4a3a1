"""The user's cache directory. Losing it, or having none, only costs time."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_entry(kind: str, sources: Iterable[Path], layout: object) -> Path:
    """The directory for what is made from these files as they are now."""
    stamps = [layout]
    for source in sources:
        status = source.stat()
        stamps += source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return platformdirs.user_cache_path("asrkit") / kind / hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]


def fill_entry(entry: Path, write: Callable[[Path], None], entries_kept: int) -> None:
    """It appears whole or not at all, and the oldest of its kind make room."""
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a model gives away the data it was made from
        with tempfile.TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True) as partial:
            write(Path(partial))
            shutil.rmtree(entry, ignore_errors=True)
            Path(partial).rename(entry)
        for old in sorted(entry.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-entries_kept]:
            shutil.rmtree(old, ignore_errors=True)
