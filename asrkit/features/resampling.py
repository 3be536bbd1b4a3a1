"""Changing the sample rate. Importing this loads torch, so it waits until a file needs it."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from asrkit.features.torchaudio_loading import load_torchaudio

_FILTER_WIDTH = 32  # zero crossings each side; the default is so short that it dulls the top mel bins
_LONGEST_PERIOD = 2000  # input samples; the filter's size grows with its square
_FEWEST_PHASES = 64  # output samples that one step of the convolution makes


def rate_ratio(from_rate: int, to_rate: int) -> Fraction:
    """Exact for every usual rate. For one such as 44,101 Hz it is within 0.03%."""
    return Fraction(to_rate, from_rate).limit_denominator(max(_LONGEST_PERIOD, from_rate // to_rate))


@lru_cache(maxsize=16)
def _resampler(ratio: Fraction) -> torch.nn.Module:
    """A simple ratio, such as 48 to 16 kHz, gives a convolution with one channel, which is several times slower than
    one with many. So the same filter is laid out for several periods at once."""
    outputs, period = ratio.as_integer_ratio()
    resampler = load_torchaudio().transforms.Resample(period, outputs, lowpass_filter_width=_FILTER_WIDTH)
    if ratio != 1:
        periods = math.ceil(_FEWEST_PHASES / outputs)
        margins = [(index * period, (periods - 1 - index) * period) for index in range(periods)]
        resampler.kernel = torch.cat([functional.pad(resampler.kernel, margin) for margin in margins])
        resampler.orig_freq, resampler.new_freq = periods * period, periods * outputs
    return cast(torch.nn.Module, resampler)


def resample(samples: NDArray[np.float32], from_rate: int, to_rate: int) -> NDArray[np.float32]:
    resampler = _resampler(rate_ratio(from_rate, to_rate))
    resampled: NDArray[np.float32] = resampler(torch.from_numpy(samples)).contiguous().numpy()
    return resampled


def resample_blocks(
    blocks: Iterable[NDArray[np.float32]], from_rate: int, to_rate: int
) -> Iterator[NDArray[np.float32]]:
    """The same samples as from resampling them joined."""
    ratio = rate_ratio(from_rate, to_rate)
    period = ratio.denominator
    context = math.ceil(2 * _FILTER_WIDTH / min(1.0, float(ratio)) / period) * period
    held = np.zeros(context, np.float32)  # starts `context` before the first sample that is not yet done
    for block in blocks:
        held = np.concatenate([held, block])
        if (ready := (len(held) - 2 * context) // period * period) > 0:
            yield resample(held, from_rate, to_rate)[int(context * ratio) : int((context + ready) * ratio)]
            held = held[ready:]
    yield resample(held, from_rate, to_rate)[int(context * ratio) :]
