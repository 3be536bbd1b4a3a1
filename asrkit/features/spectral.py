"""Kaldi's filterbank and MFCC values: 25 ms Povey windows every 10 ms, edges snipped, no dither."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asrkit.config import FeatureConfig

PREEMPHASIS = 0.97
LOWEST_HERTZ = 20.0
CEPSTRAL_LIFTER = 22
DELTA_WINDOW = 2
INT16_SCALE = 32768.0  # Kaldi's samples are not scaled to [-1, 1]
_LOG_FLOOR = torch.finfo(torch.float32).eps
_BLOCK_FRAMES = 512  # keeps a block's spectra in the cache, and a long recording's out of memory


class Framing(NamedTuple):
    """In samples."""

    length: int
    shift: int

    @classmethod
    def at(cls, sample_rate: int) -> "Framing":
        return cls(sample_rate * 25 // 1000, sample_rate // 100)

    @property
    def fft_size(self) -> int:
        return 1 << (self.length - 1).bit_length()


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # a cached tensor may later meet autograd
def _window_and_filters(sample_rate: int, bins: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The window (frame length,) and the mel filters (FFT bins, mel bins)."""
    from torchaudio.compliance.kaldi import get_mel_banks

    framing = Framing.at(sample_rate)
    window = torch.hann_window(framing.length, periodic=False, dtype=torch.float32) ** 0.85 * INT16_SCALE
    filters, _ = get_mel_banks(bins, framing.fft_size, sample_rate, LOWEST_HERTZ, 0.0, 100.0, -500.0, 1.0)
    return window.to(device), functional.pad(filters.float(), (0, 1)).T.contiguous().to(device)


def _block_log_mel(samples: Tensor, framing: Framing, window: Tensor, filters: Tensor) -> Tensor:
    # Kaldi removes each frame's mean and then pre-emphasises it. Both are linear, so the waveform can be
    # pre-emphasised once; only a frame's first sample would differ, and there the window is zero.
    emphasised = samples.clone()
    emphasised[1:].sub_(samples[:-1], alpha=PREEMPHASIS)
    means = samples.unfold(0, *framing).mean(dim=1, keepdim=True)
    frames = torch.sub(emphasised.unfold(0, *framing), means, alpha=1 - PREEMPHASIS).mul_(window)
    squares = torch.view_as_real(torch.fft.rfft(frames, framing.fft_size)).square()
    return ((squares[..., 0] + squares[..., 1]) @ filters).clamp_(min=_LOG_FLOOR).log_()


def _blocks(waveform: Tensor, framing: Framing) -> list[Tensor]:
    """Overlapping pieces of the waveform whose frames, in order, are the waveform's."""
    step = _BLOCK_FRAMES * framing.shift
    starts = range(0, len(waveform) - framing.length + 1, step)
    return [waveform[start : start + step - framing.shift + framing.length] for start in starts]


def fbank(waveform: Tensor, sample_rate: int, num_mel_bins: int = 80) -> Tensor:
    """Log mel energies (frames, bins) of a 1-D waveform in [-1, 1]. Under 25 ms gives no frames."""
    waveform = torch.as_tensor(waveform)
    if waveform.dim() != 1 or not waveform.is_floating_point():
        raise ValueError(
            f"the waveform must be 1-D floats in [-1, 1], not {waveform.dtype} of shape {tuple(waveform.shape)}"
        )
    if sample_rate < 1000 or num_mel_bins < 4:
        raise ValueError(f"{num_mel_bins} bins at {sample_rate} Hz: it takes at least 4 bins and 1000 Hz")
    framing = Framing.at(int(sample_rate))
    window, filters = _window_and_filters(int(sample_rate), num_mel_bins, waveform.device)
    with torch.autocast(waveform.device.type, enabled=False):
        blocks = [_block_log_mel(block, framing, window, filters) for block in _blocks(waveform.float(), framing)]
    if not blocks:
        return filters.new_empty(0, num_mel_bins)
    return blocks[0] if len(blocks) == 1 else torch.cat(blocks)


def _log_energy(waveform: Tensor, framing: Framing) -> Tensor:
    """(frames, 1), of each frame without its mean, before pre-emphasis and the window."""
    frames = (block.unfold(0, *framing) for block in _blocks(waveform, framing))
    energies = [(block - block.mean(dim=1, keepdim=True)).square_().sum(dim=1, keepdim=True) for block in frames]
    return (torch.cat(energies) * INT16_SCALE**2).clamp_(min=_LOG_FLOOR).log_()


@lru_cache(maxsize=4)
def _liftered_dct(bins: int, cepstra: int) -> Tensor:
    from torchaudio.functional import create_dct

    lifter = 1 + CEPSTRAL_LIFTER / 2 * torch.sin(math.pi * torch.arange(cepstra) / CEPSTRAL_LIFTER)
    dct: Tensor = create_dct(cepstra, bins, norm="ortho")
    return dct * lifter


def add_deltas(features: Tensor, order: int) -> Tensor:
    """As Kaldi's add-deltas: only the static features are extended at the edges, not each order in turn."""
    frames, margin = len(features), order * DELTA_WINDOW
    current = features[torch.arange(-margin, frames + margin).clamp(0, frames - 1)]
    offsets = torch.arange(-DELTA_WINDOW, DELTA_WINDOW + 1, dtype=features.dtype)
    orders = [features]
    for _ in range(order):
        current = sum(  # type: ignore[assignment]
            current[index : len(current) - 2 * DELTA_WINDOW + index] * weight
            for index, weight in enumerate(offsets / offsets.square().sum())
        )
        margin -= DELTA_WINDOW
        orders.append(current[margin : margin + frames])
    return torch.cat(orders, dim=1)


def compute_features(waveform: Tensor, sample_rate: int, config: FeatureConfig) -> Tensor:
    """(frames, config.dimension), not normalised. Energy comes first; in MFCCs it replaces C0."""
    if sample_rate != config.sample_rate and len(waveform):
        waveform = _resampler(sample_rate, config.sample_rate)(waveform)
    features = fbank(waveform, config.sample_rate, config.mel_bins)
    if len(features) == 0:
        return features.new_empty(0, config.dimension)
    if config.kind == "mfcc":
        features = (features @ _liftered_dct(config.mel_bins, config.cepstra))[:, config.has_energy :]
    if config.has_energy:
        features = torch.cat([_log_energy(waveform, Framing.at(config.sample_rate)), features], dim=1)
    return add_deltas(features, config.deltas) if config.deltas else features


@lru_cache(maxsize=16)
def _resampler(from_rate: int, to_rate: int) -> torch.nn.Module:
    from torchaudio.transforms import Resample

    # The default filter is so short that it dulls the top mel bins.
    resampler: torch.nn.Module = Resample(from_rate, to_rate, lowpass_filter_width=32)
    return resampler
