"""Kaldi's filterbank and MFCC values: 25 ms Povey windows every 10 ms, edges snipped, no dither.

A few long calls that release the GIL let threads scale, and leaving torch out saves seconds of start-up.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from asrkit.config import FeatureConfig
from asrkit.features.framing import Framing

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float32]

PREEMPHASIS = np.float32(0.97)
LOWEST_HERTZ = 20.0
CEPSTRAL_LIFTER = 22
DELTA_WINDOW = np.arange(-2, 3) / 10
INT16_SCALE = 32768.0  # Kaldi's samples are not scaled to [-1, 1]
_LOG_FLOOR = np.finfo(np.float32).eps
_BLOCK_FRAMES = 128  # keeps a block's spectra in the cache, and a long recording's out of memory

_kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "nsz", "contract"})


class _MelFilters(NamedTuple):
    """The weights that are not zero: each FFT bin falls under at most two triangles."""

    mel_bins: NDArray[np.intp]
    fft_bins: NDArray[np.intp]
    weights: Floats


@lru_cache(maxsize=16)
def _window_and_filters(sample_rate: int, bins: int) -> tuple[Floats, _MelFilters]:
    def mel(hertz: Any) -> Any:
        return 1127 * np.log1p(hertz / 700)

    framing = Framing.at(sample_rate)
    edges, spacing = np.linspace(mel(LOWEST_HERTZ), mel(sample_rate / 2), bins + 2, retstep=True)
    spectrum = mel(np.arange(framing.fft_size // 2) * sample_rate / framing.fft_size)
    triangles = 1 - np.abs(spectrum - edges[1:-1, None]) / spacing
    mel_bins, fft_bins = np.nonzero(triangles > 0)
    # NumPy's FFT stays in float32 only if it is asked to divide by its size, so the window undoes that.
    window = np.hanning(framing.length) ** 0.85 * INT16_SCALE * framing.fft_size
    return window.astype(np.float32), _MelFilters(mel_bins, fft_bins, triangles[triangles > 0].astype(np.float32))


@_kernel
def _cut_frames(samples: Floats, shift: int, window: Floats, frames: Floats, energies: Floats) -> None:
    """Remove each frame's mean, take its energy, pre-emphasise it and window it. The window starts at zero."""
    length = len(window)
    for index in range(len(frames)):
        raw, frame = samples[index * shift : index * shift + length], frames[index]
        total, energy = np.float32(0), np.float32(0)
        for i in range(length):
            total += raw[i]
        mean = total / np.float32(length)
        for i in range(length):
            energy += (raw[i] - mean) * (raw[i] - mean)
        for i in range(length - 1):
            frame[i + 1] = (raw[i + 1] - mean - PREEMPHASIS * (raw[i] - mean)) * window[i + 1]
        energies[index] = energy * INT16_SCALE**2


@_kernel
def _apply_filters(spectra: NDArray[np.complex64], filters: _MelFilters, out: Floats) -> None:
    """A filter is only a few bins wide, so the sums are vectorised across frames."""
    frames = len(spectra)
    power = np.empty((spectra.shape[1], frames + 1), np.float32)  # odd rows avoid cache conflicts
    for frame in range(frames):
        for fft_bin in range(spectra.shape[1]):
            value = spectra[frame, fft_bin]
            power[fft_bin, frame] = value.real * value.real + value.imag * value.imag
    sums = np.zeros((out.shape[1], frames + 1), np.float32)
    for index, weight in enumerate(filters.weights):
        target, source = sums[filters.mel_bins[index]], power[filters.fft_bins[index]]
        for frame in range(frames):
            target[frame] += weight * source[frame]
    for frame in range(frames):
        for mel_bin in range(out.shape[1]):
            out[frame, mel_bin] = sums[mel_bin, frame]


def _floored_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, _LOG_FLOOR, out=values), out=values)


def log_mel_and_energy(samples: Floats, sample_rate: int, bins: int) -> tuple[Floats, Floats]:
    """(frames, bins) and (frames,), of contiguous samples in [-1, 1]."""
    framing = Framing.at(sample_rate)
    window, filters = _window_and_filters(sample_rate, bins)
    count = max(0, 1 + (len(samples) - framing.length) // framing.shift)
    mel, energies = np.empty((count, bins), np.float32), np.empty(count, np.float32)
    frames = np.zeros((min(count, _BLOCK_FRAMES), framing.fft_size), np.float32)
    for first in range(0, count, _BLOCK_FRAMES):
        block = frames[: count - first]
        _cut_frames(samples[first * framing.shift :], framing.shift, window, block, energies[first:])
        _apply_filters(np.fft.rfft(block, norm="forward"), filters, mel[first:])
    return _floored_log(mel), _floored_log(energies)


def fbank(waveform: "Tensor", sample_rate: int, num_mel_bins: int = 80) -> "Tensor":
    """Log mel energies (frames, bins) of a 1-D waveform in [-1, 1]. Under 25 ms gives no frames.

    The result is on the waveform's device, but is computed on the CPU and has no gradient.
    """
    import torch

    waveform = torch.as_tensor(waveform)
    if waveform.dim() != 1 or not waveform.is_floating_point():
        raise ValueError(
            f"the waveform must be 1-D floats in [-1, 1], not {waveform.dtype} of shape {tuple(waveform.shape)}"
        )
    if sample_rate < 1000 or num_mel_bins < 4:
        raise ValueError(f"{num_mel_bins} bins at {sample_rate} Hz: it takes at least 4 bins and 1000 Hz")
    samples = waveform.float().contiguous().numpy(force=True)
    return torch.from_numpy(log_mel_and_energy(samples, int(sample_rate), num_mel_bins)[0]).to(waveform.device)


@lru_cache(maxsize=4)
def _liftered_dct(bins: int, cepstra: int) -> Floats:
    """(cepstra, bins): the orthonormal DCT-II, with Kaldi's lifter."""
    orders = np.arange(cepstra)[:, None]
    dct = np.cos(np.pi / bins * (np.arange(bins) + 0.5) * orders) * np.sqrt(np.where(orders, 2, 1) / bins)
    liftered: Floats = (dct * (1 + CEPSTRAL_LIFTER / 2 * np.sin(np.pi * orders / CEPSTRAL_LIFTER))).astype(np.float32)
    return liftered


def add_deltas(features: Floats, order: int) -> Floats:
    """As Kaldi's add-deltas: only the static features are extended at the edges, not each order in turn."""
    reach = len(DELTA_WINDOW) // 2
    current = np.pad(features, [(order * reach, order * reach), (0, 0)], mode="edge")
    orders = [features]
    for remaining in reversed(range(order)):
        length = len(current) - 2 * reach
        shifted = [current[offset : offset + length] * weight for offset, weight in enumerate(DELTA_WINDOW.tolist())]
        current = sum(shifted[1:], shifted[0])
        orders.append(current[remaining * reach :][: len(features)])
    return np.hstack(orders)


def compute_features(samples: Floats, config: FeatureConfig) -> Floats:
    """(frames, config.dimension) of samples at config.sample_rate. Energy comes first; in MFCCs it replaces C0."""
    features, energies = log_mel_and_energy(samples, config.sample_rate, config.mel_bins)
    if len(features) == 0:
        return np.empty((0, config.dimension), np.float32)
    if config.kind == "mfcc":  # einsum, because BLAS would start threads of its own
        features = np.einsum("fb,cb->fc", features, _liftered_dct(config.mel_bins, config.cepstra)[config.has_energy :])
    if config.has_energy:
        features = np.column_stack([energies, features])
    return add_deltas(features, config.deltas) if config.deltas else features
