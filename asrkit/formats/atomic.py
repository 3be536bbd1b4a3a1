"""Files that are whole or absent, whenever the process is killed."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_PARTIAL = ".partial"
_OPEN_FILES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))  # /dev/stdout may lead to a file of the shell's


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{os.urandom(8).hex()}{_PARTIAL}")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # there is no earlier file, or the file system has no permissions
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Of two writers the later wins. A link is followed, and a device or pipe is simply written to."""
    try:
        if path.parent in _OPEN_FILES or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def remove_partials(directory: Path) -> None:
    """Those that killed writers left. The caller holds the directory's lock."""
    for partial in directory.glob(f".*{_PARTIAL}"):
        if partial.is_file():
            partial.unlink()
