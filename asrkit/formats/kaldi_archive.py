"""Kaldi's binary archives of matrices, and the `.scp` lines that point into them."""

import os
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.errors import AsrkitError


def write_archive(path: Path, matrices: Iterable[tuple[str, NDArray[Any]]]) -> dict[str, int]:
    """Doubles stay doubles, and the rest are floats. Returns each matrix's offset in bytes."""
    offsets = {}
    with path.open("wb") as file:
        for key, matrix in matrices:
            if not key or any(character <= " " or character == "\x7f" for character in key):
                raise AsrkitError(f"Kaldi takes no id with a space or a control character, as {key!r} has; rename it")
            token, dtype = (b"DM", "<f8") if matrix.dtype == np.float64 else (b"FM", "<f4")
            rows, columns = matrix.shape if matrix.size else (0, 0)  # Kaldi has no other empty shape
            file.write(key.encode() + b" ")
            offsets[key] = file.tell()
            file.write(b"\0B" + token + struct.pack("<cbibi", b" ", 4, rows, 4, columns))
            file.write(np.ascontiguousarray(matrix, dtype).tobytes())
        file.flush()
        os.fsync(file.fileno())
    return offsets


def script_text(archive: Path, offsets: Mapping[str, int]) -> bytes:
    return b"".join(b"%s %s:%d\n" % (key.encode(), os.fsencode(archive), offset) for key, offset in offsets.items())
