"""A set's features on disk: one memory-mapped matrix, its index, and each speaker's moments.

features.f32  little-endian float32, (all frames, dimension)
index         utterance, first row, rows, seconds of audio, the speaker's row in moments.f64
moments.f64   little-endian float64, (speakers, 3, dimension): frames, sum and sum of squares
"""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.errors import AsrkitError
from asrkit.formats.tables import read_table, write_table

Matrix = NDArray[np.float32]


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


def write_store(directory: Path, by_speaker: Iterable[Extracted]) -> int:
    """Stream utterances, each speaker's together, to disk. Returns the number of frames."""
    index, row = {}, 0
    with (directory / "features.f32").open("wb") as matrix, (directory / "moments.f64").open("wb") as moments:
        for speaker_row, (_, items) in enumerate(groupby(by_speaker, key=lambda item: item.speaker)):
            total = np.zeros(())
            for item in items:
                matrix.write(np.ascontiguousarray(item.features, "<f4").data)
                index[item.utterance] = f"{row} {len(item.features)} {item.seconds:.7f} {speaker_row}"
                row, total = row + len(item.features), total + item.moments
            moments.write(total.astype("<f8").data)
    write_table(directory / "index", index)
    return row


class FeatureStore:
    def __init__(self, directory: Path, dimension: int) -> None:
        fields = ((key, value.split()) for key, value in read_table(directory / "index").items())
        self.index = {key: Entry(int(a), int(b), float(c), int(d)) for key, (a, b, c, d) in fields}
        self.dimension = dimension
        self.moments = np.memmap(directory / "moments.f64", "<f8", "r").reshape(-1, 3, dimension)
        rows, path = sum(entry.frames for entry in self.index.values()), directory / "features.f32"
        if path.stat().st_size != rows * dimension * 4:
            raise AsrkitError(f"{path} has the wrong size; delete {directory} to have it computed again")
        empty = np.empty((0, dimension), dtype=np.float32)  # an empty file cannot be mapped
        self._matrix = np.asarray(np.memmap(path, "<f4", "r", shape=(rows, dimension))) if rows else empty

    def __getitem__(self, utterance: str) -> Matrix:
        entry = self.index[utterance]
        return self._matrix[entry.first_row : entry.first_row + entry.frames]
