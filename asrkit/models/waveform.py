"""Convolutions on the samples, after Mesnard and Auvolat (2015).

Theirs did not converge. Here the first filters start out mel-spaced, and their energies are compressed by a
logarithm, as in Zeghidour et al. (2018). Every tap is still learned.
"""

import math
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import FeatureConfig, ModelConfig
from asrkit.features.framing import PREEMPHASIS
from asrkit.features.mel import mel_edges, to_hertz
from asrkit.models.front_ends import FrontEnd
from asrkit.models.noise import Dropout
from asrkit.models.padding import masked, strided_length

_ENVELOPE_RATE = 400  # Hz: a filter's energy changes slowly, so it is computed about this often
_ENERGY_FLOOR = 1e-6  # relative to the waveform's variance
# A tap's step under Adam, and its weight noise, are the same at any scale. Storing the taps this much larger
# keeps both from filling in the filters' stop bands.
_TAP_SCALE = 20.0


def _mel_spaced_taps(filters: int, width: int, sample_rate: int) -> Tensor:
    """(2 * filters, 1, width): Gabor filters as wide as the mel triangles, the cosines and then the sines."""
    edges = to_hertz(mel_edges(sample_rate, filters))[:, None]
    seconds = (np.arange(width) - (width - 1) / 2) / sample_rate
    spreads = math.sqrt(math.log(2)) / (math.pi * (edges[2:] - edges[:-2]) / 2)
    taps = np.hanning(width + 2)[1:-1] * np.exp(-((seconds / spreads) ** 2) / 2 + 2j * math.pi * edges[1:-1] * seconds)
    return torch.from_numpy(np.concatenate([taps.real, taps.imag])).float()[:, None]


class _Filterbank(nn.Module):
    """(utterances, 1, samples) to log energies (utterances, filters, samples / pool)."""

    def __init__(self, filters: int, width: int, pool: int, sample_rate: int) -> None:
        super().__init__()
        self.taps = nn.Parameter(_TAP_SCALE * _mel_spaced_taps(filters, width, sample_rate))
        self.hop = max(hop for hop in range(1, min(width, sample_rate // _ENVELOPE_RATE) + 1) if pool % hop == 0)
        self.pool, self.channels = pool, filters
        self.delay = (width - self.hop) % 2 / 2  # in steps of its input
        self.norm = nn.BatchNorm1d(filters)

    def forward(self, samples: Tensor, lengths: Tensor) -> Tensor:
        width, hops = self.taps.shape[2], self.pool // self.hop
        padded = functional.pad(samples[:, 0], ((width - self.hop) // 2 + 1, (width - self.hop + 1) // 2))
        windows = (padded[:, 1:] - PREEMPHASIS * padded[:, :-1]).unfold(1, width, self.hop)
        with torch.autocast(samples.device.type, enabled=False):  # bfloat16's rounding would drown the quiet bands
            responses = windows.contiguous() @ (self.taps[:, 0].T / _TAP_SCALE)
        energies = masked(torch.add(*responses.square().chunk(2, dim=2)).mT, lengths // self.hop, dim=2)
        smoothed = functional.avg_pool1d(energies, hops + hops // 2 * 2, hops, padding=hops // 2)
        output: Tensor = self.norm(masked((smoothed + _ENERGY_FLOOR).log(), lengths // self.pool, dim=2))
        return output


class _Block(nn.Module):
    """A convolution, max pooling, batch normalisation and ReLU, perhaps beside its own input."""

    def __init__(self, inputs: int, filters: int, width: int, pool: int, keeps_input: bool) -> None:
        super().__init__()
        self.padding = ((width - 1) // 2, width // 2)
        self.convolution = nn.Conv1d(inputs, filters, width, bias=False)
        self.norm = nn.BatchNorm1d(filters)
        self.pool, self.keeps_input, self.channels = pool, keeps_input, filters + inputs * keeps_input
        self.delay = (width - 1) % 2 / 2

    def forward(self, maps: Tensor, lengths: Tensor) -> Tensor:
        filtered = self.convolution(functional.pad(maps, self.padding))
        output: Tensor = self.norm(functional.max_pool1d(filtered, self.pool)).relu()
        return torch.cat([output, functional.max_pool1d(maps, self.pool)], dim=1) if self.keeps_input else output


class WaveformFrontEnd(FrontEnd):
    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        first, *later = config.waveform_blocks
        blocks: list[_Filterbank | _Block] = [_Filterbank(*first, features.sample_rate)]
        for number, sizes in enumerate(later, start=1):
            blocks.append(_Block(blocks[-1].channels, *sizes, keeps_input=number < len(later)))
        self.blocks, self.pools = nn.ModuleList(blocks), [block.pool for block in blocks]
        self.dropout = Dropout(config.dropout)
        self.width, self.shift = blocks[-1].channels, math.prod(self.pools)  # samples an output frame
        self.stride = Fraction(self.shift, features.dimension)
        delay = sum(block.delay * math.prod(self.pools[:index]) for index, block in enumerate(blocks))
        self.centre = (self.stride - 1) / 2 + delay / features.dimension

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        """Each utterance is taken to fill its last output frame, with zeros."""
        maps = features.flatten(1)[:, None]
        maps = functional.pad(maps, (0, -maps.shape[2] % self.shift))
        lengths = strided_length(lengths, self.stride) * self.shift
        for block, pool in zip(self.blocks, self.pools, strict=True):
            maps = masked(block(maps, lengths), lengths := lengths // pool, dim=2)
        output: Tensor = self.dropout(maps.mT)
        return output
