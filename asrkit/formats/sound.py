"""What every reader of audio gives, and what they share."""

import io
import mmap
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.errors import AsrkitError

Frames = NDArray[np.float32]  # (samples, channels), in [-1, 1]

_REMEMBERED_FILES = 256
_16_BIT_STEP = np.array(2.0**-15, np.float32)


class Sound(NamedTuple):
    samples: int
    rate: int
    channels: int
    container: str  # libsndfile's name for it, or OTHER
    # From a first sample to the end. The second argument is how many samples a piece would best hold.
    pieces: Callable[[int, int], Iterator[Frames]]
    is_plain_wav: bool = False
    has_warning: bool = False  # which is given when the file is opened


def unreadable(path: Path, cause: str, remedy: str = "convert it to WAV or FLAC") -> AsrkitError:
    return AsrkitError(f"{path}: cannot read the audio ({cause.rstrip('.')}); {remedy}")


def truncated(path: Path, evidence: str) -> AsrkitError:
    remedy = "copy it again, or convert it with ffmpeg to keep what is there"
    return AsrkitError(f"{path}: the audio is truncated or damaged ({evidence}); {remedy}")


def not_finite(path: Path) -> AsrkitError:
    return AsrkitError(f"{path}: the audio holds NaN or infinite samples; export it again")


def from_16_bits(values: NDArray[np.int16]) -> NDArray[np.float32]:
    floats = values.astype(np.float32)
    floats *= _16_BIT_STEP
    return floats


def skipping(pieces: Iterator[Frames], samples: int) -> Iterator[Frames]:
    for piece in pieces:
        if samples < len(piece):
            yield piece[samples:]
        samples = max(0, samples - len(piece))


def mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def once_a_file[Found](survey: Callable[..., Found]) -> Callable[..., Found]:
    """For a pass over a whole file, which each of its segments must not repeat."""

    @lru_cache(maxsize=_REMEMBERED_FILES)
    def remembered(path: Path, version: tuple[int, ...], *arguments: int) -> Found:
        return survey(path, *arguments)

    def current(path: Path, *arguments: int) -> Found:
        status = path.stat()
        return remembered(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), *arguments)

    return current


class Spliced(io.RawIOBase):
    """Some bytes of our own, then a stretch of a file. It has no name, so a decoder can go only by its content."""

    def __init__(self, path: Path, head: bytes = b"", start: int = 0, end: int | None = None) -> None:
        self._file, self._head, self._start, self._position = path.open("rb"), head, start, 0
        self._size = len(head) + (os.fstat(self._file.fileno()).st_size if end is None else end) - start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(0, (0, self._position, self._size)[whence] + offset), self._size)
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: self._size - self._position]
        ours = self._head[self._position : self._position + len(wanted)]
        wanted[: len(ours)] = ours
        self._file.seek(self._start + max(0, self._position - len(self._head)))
        count = len(ours) + self._file.readinto(wanted[len(ours) :])
        self._position += count
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()
