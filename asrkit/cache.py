"""The user's cache directory. Losing it, or having none, only costs time."""

import atexit
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
lazy import hashlib
lazy import shutil
lazy import tempfile

lazy import platformdirs


def _user_cache() -> Path | None:
    """None for a user with no home, as in many containers."""
    with suppress(RuntimeError):
        if (directory := platformdirs.user_cache_path("asrkit")).is_absolute():
            return directory
    return None


def _is_private(directory: Path) -> bool:
    """Whether it is, or can be made, this user's alone to write. Numba runs what it finds in its cache."""
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.lstat()
        return status.st_uid == os.getuid() and not status.st_mode & 0o022 and os.access(directory, os.W_OK)
    return False


def _kernel_places() -> Iterator[Path]:
    if cache := _user_cache():
        yield cache / "kernels"
    yield Path(tempfile.gettempdir(), f"asrkit-kernels-{os.getuid()}")
    atexit.register(shutil.rmtree, for_this_run := Path(tempfile.mkdtemp()), ignore_errors=True)
    yield for_this_run


def place_kernel_cache() -> None:
    """Numba refuses to import a kernel that it cannot cache, so a read-only installation must give it a place."""
    if os.environ.get("NUMBA_CACHE_DIR") or os.access(Path(__file__).parent, os.W_OK):
        return
    with suppress(OSError, StopIteration):  # with no temporary directory either, commands without kernels still work
        os.environ["NUMBA_CACHE_DIR"] = str(next(filter(_is_private, _kernel_places())))
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def cache_entry(kind: str, sources: Iterable[Path], layout: object) -> Path:
    """The directory for what is made from these files as they are now."""
    stamps = [layout]
    for source in sources:
        status = source.stat()
        stamps += source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    nowhere = Path(os.devnull)  # nothing can be read or made under it
    return (_user_cache() or nowhere) / kind / hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]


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
