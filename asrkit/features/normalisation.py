"""Mean and variance normalisation. The store holds raw values, so this happens as a batch is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asrkit.features.store import FeatureStore, Matrix

_VARIANCE_FLOOR = 1e-4  # a constant dimension, as in digital silence, must not be blown up


def mean_and_scale(moments: NDArray[np.float64]) -> Matrix:
    """(2, dimension) from the store's (3, dimension) moments."""
    mean, mean_square = moments[1:] / moments[0].clip(min=1)
    return np.stack([mean, (mean_square - mean**2).clip(min=_VARIANCE_FLOOR) ** -0.5]).astype(np.float32)


@dataclass(frozen=True)
class NormalisedFeatures:
    store: FeatureStore
    fixed: Matrix | None  # the mean and scale for everyone, or None for each speaker's own

    def frames(self, utterance: str) -> int:
        return self.store.index[utterance].frames

    def batch(self, utterances: Sequence[str], padded_frames: int | None = None) -> tuple[Tensor, Tensor]:
        """Features (utterances, frames, dimension), padded with zeros, and their lengths."""
        lengths = [self.frames(utterance) for utterance in utterances]
        padded = np.zeros((len(lengths), padded_frames or max(lengths), self.store.dimension), dtype=np.float32)
        for row, utterance, length in zip(padded, utterances, lengths, strict=True):
            speaker = self.store.index[utterance].speaker_row
            mean, scale = mean_and_scale(self.store.moments[speaker]) if self.fixed is None else self.fixed
            np.multiply(self.store[utterance] - mean, scale, out=row[:length])
        return torch.from_numpy(padded), torch.tensor(lengths)
