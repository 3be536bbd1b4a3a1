"""Kaldi's filterbank and MFCC values: 25 ms Povey windows every 10 ms, edges snipped, no dither.

A few long calls that release the GIL let threads scale, and leaving torch out saves seconds of start-up.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import torch
lazy from torch import Tensor

from asrkit.config import FeatureConfig
from asrkit.features.framing import PREEMPHASIS, Framing
from asrkit.features.mel import mel_edges, to_mel
from asrkit.kernels import kernel_with

Floats = NDArray[np.float32]

_PREEMPHASIS = np.float32(PREEMPHASIS)
CEPSTRAL_LIFTER = 22
DELTA_WINDOW = np.arange(-2, 3) / 10
INT16_SCALE = 32768.0  # Kaldi's samples are not scaled to [-1, 1]
_LOG_FLOOR = np.finfo(np.float32).eps
_BLOCK_FRAMES = 256  # keeps a block's spectra in the cache, and a long recording's out of memory
_FILTER_FRAMES = 32  # of these, as many as fit the innermost cache

_kernel = kernel_with(fastmath={"reassoc", "nsz", "contract"})


class _MelFilters(NamedTuple):
    """The weights that are not zero: each FFT bin falls under at most two triangles."""

    mel_bins: NDArray[np.uintp]
    fft_bins: NDArray[np.uintp]
    weights: Floats


@lru_cache(maxsize=16)
def _window_and_filters(sample_rate: int, bins: int) -> tuple[Floats, _MelFilters]:
    framing = Framing.at(sample_rate)
    edges = mel_edges(sample_rate, bins)
    spectrum = to_mel(np.arange(framing.fft_size // 2) * sample_rate / framing.fft_size)
    triangles = 1 - np.abs(spectrum - edges[1:-1, None]) / (edges[1] - edges[0])
    mel_bins, fft_bins = np.array(np.nonzero(triangles > 0), np.uintp)
    # NumPy's FFT stays in float32 only if it is asked to divide by its size, so the window undoes that.
    window = np.hanning(framing.length) ** 0.85 * INT16_SCALE * framing.fft_size
    return window.astype(np.float32), _MelFilters(mel_bins, fft_bins, triangles[triangles > 0].astype(np.float32))


@_kernel
def _cut_frames(samples: Floats, starts: NDArray[np.intp], window: Floats, frames: Floats, energies: Floats) -> None:
    """Remove each frame's mean, take its energy, pre-emphasise it and window it. The window starts at zero."""
    length = len(window)
    for index, start in enumerate(starts):
        raw, frame = samples[start : start + length], frames[index]
        total, energy = np.float32(0), np.float32(0)
        for i in range(length):
            total += raw[i]
        mean = total / np.float32(length)
        for i in range(length):
            energy += (raw[i] - mean) * (raw[i] - mean)
        for i in range(length - 1):
            frame[i + 1] = (raw[i + 1] - mean - _PREEMPHASIS * (raw[i] - mean)) * window[i + 1]
        energies[index] = max(energy * INT16_SCALE**2, _LOG_FLOOR)


@_kernel
def _apply_filters(spectra: NDArray[np.complex64], filters: _MelFilters, out: Floats) -> None:
    """A filter is only a few bins wide, so the sums are vectorised across frames."""
    frame_power = np.empty(spectra.shape[1], np.float32)
    power = np.zeros((spectra.shape[1], _FILTER_FRAMES), np.float32)
    sums = np.empty((out.shape[1], _FILTER_FRAMES), np.float32)
    for first in range(0, len(spectra), _FILTER_FRAMES):
        frames = min(_FILTER_FRAMES, len(spectra) - first)
        for frame in range(frames):
            spectrum = spectra[first + frame]
            for fft_bin in range(len(spectrum)):
                frame_power[fft_bin] = spectrum[fft_bin].real ** 2 + spectrum[fft_bin].imag ** 2
            for fft_bin in range(len(spectrum)):
                power[fft_bin, frame] = frame_power[fft_bin]
        sums[:] = 0
        for index, weight in enumerate(filters.weights):
            target, source = sums[filters.mel_bins[index]], power[filters.fft_bins[index]]
            for frame in range(frames):
                target[frame] += weight * source[frame]
        for frame in range(frames):
            row = out[first + frame]
            for mel_bin in range(len(row)):
                row[mel_bin] = max(sums[mel_bin, frame], _LOG_FLOOR)


def _log_mel_and_energy(waveforms: Sequence[Floats], sample_rate: int, bins: int) -> list[tuple[Floats, Floats]]:
    """(frames, bins) and (frames,) for each waveform. Their frames share blocks, so short ones need few calls."""
    framing = Framing.at(sample_rate)
    window, filters = _window_and_filters(sample_rate, bins)
    offsets = list(accumulate(map(len, waveforms), initial=0))
    each_starts = [np.arange(start, end - framing.length + 1, framing.shift) for start, end in pairwise(offsets)]
    samples, starts = np.concatenate(waveforms) if len(waveforms) > 1 else waveforms[0], np.concatenate(each_starts)

    mel, energies = np.empty((len(starts), bins), np.float32), np.empty(len(starts), np.float32)
    frames = np.zeros((min(len(starts), _BLOCK_FRAMES), framing.fft_size), np.float32)
    spectra: NDArray[Any] = np.empty((len(frames), framing.fft_size // 2 + 1), np.complex64)
    for first in range(0, len(starts), _BLOCK_FRAMES):
        block = starts[first : first + _BLOCK_FRAMES]
        _cut_frames(samples, block, window, frames, energies[first:])
        spectrum = np.fft.rfft(frames[: len(block)], norm="forward", out=spectra[: len(block)])
        _apply_filters(spectrum, filters, mel[first:])
    np.log(mel, out=mel)
    np.log(energies, out=energies)
    return [(mel[a:b], energies[a:b]) for a, b in pairwise(accumulate(map(len, each_starts), initial=0))]


def fbank(waveform: Tensor, sample_rate: int, num_mel_bins: int = 80) -> Tensor:
    """Log mel energies (frames, bins) of a 1-D waveform in [-1, 1]. Under 25 ms gives no frames.

    The result is on the waveform's device, but is computed on the CPU and has no gradient.
    """
    waveform = torch.as_tensor(waveform)
    if waveform.dim() != 1 or not waveform.is_floating_point():
        raise ValueError(
            f"the waveform must be 1-D floats in [-1, 1], not {waveform.dtype} of shape {tuple(waveform.shape)}"
        )
    if sample_rate < 1000 or num_mel_bins < 4:
        raise ValueError(f"{num_mel_bins} bins at {sample_rate} Hz: it takes at least 4 bins and 1000 Hz")
    samples = waveform.float().contiguous().numpy(force=True)
    ((mel, _),) = _log_mel_and_energy([samples], int(sample_rate), num_mel_bins)
    return torch.from_numpy(mel).to(waveform.device)


@lru_cache(maxsize=4)
def liftered_dct(bins: int, cepstra: int) -> Floats:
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


def _from_log_mel(features: Floats, energies: Floats, config: FeatureConfig) -> Floats:
    if len(features) == 0:
        return np.empty((0, config.dimension), np.float32)
    if config.kind == "mfcc":  # einsum, because BLAS would start threads of its own
        features = np.einsum("fb,cb->fc", features, liftered_dct(config.mel_bins, config.cepstra)[config.has_energy :])
    if config.has_energy:
        features = np.column_stack([energies, features])
    return add_deltas(features, config.deltas) if config.deltas else features


def compute_features(waveforms: Sequence[Floats], config: FeatureConfig) -> list[Floats]:
    """(frames, config.dimension) for each waveform at config.sample_rate. Energy is first; in MFCCs it replaces C0."""
    if config.kind == "waveform":
        size = config.dimension
        return [
            samples[: len(samples) // size * size].reshape(-1, size) * np.float32(INT16_SCALE) for samples in waveforms
        ]
    pairs = _log_mel_and_energy(waveforms, config.sample_rate, config.mel_bins)
    return [_from_log_mel(mel, energies, config) for mel, energies in pairs]
