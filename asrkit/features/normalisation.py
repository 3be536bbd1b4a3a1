"""Mean and variance normalisation. The store holds raw values, so this happens as a batch is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asrkit.features.store import FeatureStore, Matrix

_VARIANCE_FLOOR = 1e-4  # a constant dimension, as in digital silence, must not be blown up
_USUAL_MEAN_FRAMES, _USUAL_FRAMES = 30, 1000  # what the usual speaker's mean and variance are worth


def mean_and_scale(moments: NDArray[np.float64]) -> Matrix:
    """(2, ...) from the store's (3, ...) moments."""
    mean, mean_square = moments[1:] / moments[0].clip(min=1)
    return np.stack([mean, (mean_square - mean**2).clip(min=_VARIANCE_FLOOR) ** -0.5]).astype(np.float32)


def usual_speaker(moments: NDArray[np.float64]) -> Matrix:
    """The mean of all (speakers, 3, dimension), and the scale of each about their own mean."""
    frames, sums, squares = moments.transpose(1, 0, 2)
    total = frames.sum(axis=0).clip(min=1)
    variance = (squares - sums**2 / frames.clip(min=1)).sum(axis=0) / total
    return np.stack([sums.sum(axis=0) / total, variance.clip(min=_VARIANCE_FLOOR) ** -0.5]).astype(np.float32)


def lone_statistics(features: Matrix, usual: Matrix, shares_columns: bool) -> Matrix:
    """A speaker's mean and scale, from a little of their speech. A few words say little of either, so the
    `usual` speaker has a weight too. A model that lacks one has the scale 1 there."""
    if not len(features):
        return usual
    axis = None if shares_columns else 0
    mean, variance = features.mean(axis, np.float64), features.var(axis, np.float64)
    if not shares_columns and (usual[1] != 1).any():
        frames, at_this_loudness = len(features), usual[0] + (mean - usual[0]).mean()
        mean = (frames * mean + _USUAL_MEAN_FRAMES * at_this_loudness) / (frames + _USUAL_MEAN_FRAMES)
        variance = (frames * variance + _USUAL_FRAMES / usual[1] ** 2) / (frames + _USUAL_FRAMES)
    return np.stack(np.broadcast_arrays(mean, variance.clip(min=_VARIANCE_FLOOR) ** -0.5)).astype(np.float32)


def normalised_batch(
    matrices: Sequence[Matrix], statistics: Sequence[Matrix], padded_frames: int | None = None
) -> tuple[Tensor, Tensor]:
    """Features (utterances, frames, dimension), padded with zeros, and their lengths."""
    lengths = list(map(len, matrices))
    padded = np.zeros((len(lengths), padded_frames or max(lengths), matrices[0].shape[1]), dtype=np.float32)
    for row, matrix, (mean, scale) in zip(padded, matrices, statistics, strict=True):
        np.multiply(matrix - mean, scale, out=row[: len(matrix)])
    return torch.from_numpy(padded), torch.tensor(lengths)


@dataclass(frozen=True)
class NormalisedFeatures:
    store: FeatureStore
    fixed: Matrix | None  # the mean and scale for everyone, or None for each speaker's own

    def frames(self, utterance: str) -> int:
        return self.store.index[utterance].frames

    def _of_speakers(self, utterances: Sequence[str]) -> list[Matrix]:
        moments = self.store.moments[[self.store.index[utterance].speaker_row for utterance in utterances]]
        return list(mean_and_scale(moments.swapaxes(0, 1)).swapaxes(0, 1))

    def batch(self, utterances: Sequence[str], padded_frames: int | None = None) -> tuple[Tensor, Tensor]:
        statistics = [self.fixed] * len(utterances) if self.fixed is not None else self._of_speakers(utterances)
        return normalised_batch([self.store[utterance] for utterance in utterances], statistics, padded_frames)
