"""Changing the sample rate. Importing this loads torch, so it waits until a file needs it."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torchaudio.transforms import Resample


@lru_cache(maxsize=16)
def _resampler(from_rate: int, to_rate: int) -> torch.nn.Module:
    # The default filter is so short that it dulls the top mel bins.
    resampler: torch.nn.Module = Resample(from_rate, to_rate, lowpass_filter_width=32)
    return resampler


def resample(samples: NDArray[np.float32], from_rate: int, to_rate: int) -> NDArray[np.float32]:
    resampled: NDArray[np.float32] = _resampler(from_rate, to_rate)(torch.from_numpy(samples)).contiguous().numpy()
    return resampled
