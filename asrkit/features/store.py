"""A set's features on disk: one matrix, its index, and each speaker's moments.

features.f32  little-endian float32, (all frames, dimension); or features.f16
index         utterance, first row, rows, seconds of audio, the speaker's row in moments.f64
moments.f64   little-endian float64, (speakers, 3, dimension): frames, sum and sum of squares
"""

import os
import weakref
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.config import Storage
from asrkit.errors import AsrkitError
from asrkit.formats.tables import read_table, write_table

Matrix = NDArray[np.float32]
_MATRICES = {"float32": ("features.f32", "<f4"), "float16": ("features.f16", "<f2")}


class Extracted(NamedTuple):
    utterance: str
    speaker: str
    seconds: float
    features: Matrix  # (frames, dimension)
    moments: NDArray[np.float64]  # (3, dimension)


class Entry(NamedTuple):
    first_row: int
    frames: int
    seconds: float
    speaker_row: int
    file: int = 0  # where several sets are joined


def write_store(directory: Path, by_speaker: Iterable[Extracted], storage: Storage = "float32") -> int:
    """Stream utterances, each speaker's together, to disk. Returns the number of frames."""
    index, row, (name, dtype) = {}, 0, _MATRICES[storage]
    with (directory / name).open("wb") as matrix, (directory / "moments.f64").open("wb") as moments:
        for speaker_row, (_, items) in enumerate(groupby(by_speaker, key=lambda item: item.speaker)):
            total = np.zeros(())
            for item in items:
                if storage == "float16" and np.abs(item.features).max(initial=0) > np.finfo(np.float16).max:
                    raise AsrkitError(f"{item.utterance} has values too large for features.storage=float16")
                matrix.write(np.ascontiguousarray(item.features, dtype).data)
                index[item.utterance] = f"{row} {len(item.features)} {item.seconds:.7f} {speaker_row}"
                row, total = row + len(item.features), total + item.moments
            moments.write(total.astype("<f8").data)
    write_table(directory / "index", index)
    return row


class FeatureStore:
    """It reads each utterance when asked. Pages of a mapped file would count as the process's memory."""

    def __init__(self, directory: Path, dimension: int, storage: Storage = "float32") -> None:
        fields = ((key, value.split()) for key, value in read_table(directory / "index").items())
        self.index = {key: Entry(int(a), int(b), float(c), int(d)) for key, (a, b, c, d) in fields}
        self.dimension, (name, self._dtype) = dimension, _MATRICES[storage]
        self.moments = np.fromfile(directory / "moments.f64", "<f8").reshape(-1, 3, dimension)
        self._row_bytes, path = dimension * np.dtype(storage).itemsize, directory / name
        if path.stat().st_size != sum(entry.frames for entry in self.index.values()) * self._row_bytes:
            raise AsrkitError(f"{path} has the wrong size; delete {directory} to have it computed again")
        self._files = [os.open(path, os.O_RDONLY)]
        weakref.finalize(self, os.close, self._files[0])

    def join(self, other: FeatureStore, prefix: str) -> None:
        """Take in another set's utterances, with the prefix before their ids."""
        for key, entry in other.index.items():
            speaker_row = len(self.moments) + entry.speaker_row
            self.index[prefix + key] = entry._replace(speaker_row=speaker_row, file=len(self._files))
        self.moments = np.concatenate([self.moments, other.moments])
        self._files.append(os.dup(other._files[0]))
        weakref.finalize(self, os.close, self._files[-1])

    def __getitem__(self, utterance: str) -> Matrix:
        entry = self.index[utterance]
        rows = np.empty((entry.frames, self.dimension), self._dtype)
        os.preadv(self._files[entry.file], [rows.data], entry.first_row * self._row_bytes)
        return rows.astype(np.float32, copy=False)
