"""Augmentation of a batch of normalised features.

Stretching time and warping the mel axis stand in for speed and vocal-tract perturbation of the audio, and colouring
for other microphones and levels, without storing more features. Masking follows SpecAugment (Park et al., 2019).
Stretching a waveform changes its speed, and so warps it as well.

It is compiled, since interpreted code would hold up the thread that is running the network.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from asrkit.config import Config
from asrkit.features.store import Matrix
from asrkit.kernels import helper_with, kernel_with
from asrkit.models.padding import bucketed
from asrkit.training.batching import PlannedBatch

_JITTER_FRAMES = 20  # between independent changes of tempo: about a syllable
_SPECTRAL_KNOTS = 5  # so that a change of the spectrum is smooth
_helper = helper_with(error_model="numpy")


class _Strengths(NamedTuple):
    jitter: float
    bands: int  # static features, which each order of deltas repeats; 0 if they are no spectrum
    mel_bins: int  # the last so many of those lie along frequency
    warp: float
    bend: float
    colour: float
    frequency_masks: int
    widest_band_mask: int
    time_masks_per_frame: float
    widest_time_mask: int


@_helper
def _smooth_noise(size: int, knots: int, random: Generator) -> NDArray[np.float64]:
    """So many standard normal values, joined by straight lines."""
    noise, low, high, knot = np.empty(size), random.standard_normal(), random.standard_normal(), 0
    for index in range(size):
        place = index * (knots - 1) / size
        while place >= knot + 1:
            low, high, knot = high, random.standard_normal(), knot + 1
        noise[index] = low + (high - low) * (place - knot)
    return noise


@_helper
def _mask(size: int, widest: int, random: Generator) -> tuple[int, int]:
    width = int(random.random() * (widest + 1))
    start = int(random.random() * (size - width + 1))
    return start, start + width


@_helper
def _stretch(source: Matrix, target: Matrix, jitter: float, random: Generator) -> None:
    """By linear interpolation, at a tempo that wanders."""
    last, tempos = len(source) - 1, _smooth_noise(len(target), len(target) // _JITTER_FRAMES + 2, random)
    elapsed = np.empty(len(target))
    for frame in range(len(target)):
        elapsed[frame] = elapsed[frame - 1] + np.exp(jitter * tempos[frame]) if frame else 0.0
    for frame in range(len(target)):
        position = elapsed[frame] * last / max(elapsed[-1], 1e-9)
        below = min(int(position), last)
        earlier, later, share = source[below], source[min(below + 1, last)], np.float32(position - below)
        row = target[frame]
        for column in range(len(row)):
            row[column] = earlier[column] + (later[column] - earlier[column]) * share


@_helper
def _change_spectrum(features: Matrix, strengths: _Strengths, random: Generator) -> None:
    """Each band becomes a mix of two neighbours, plus an offset. Deltas do the same, without the offset."""
    bands, bins, first = strengths.bands, strengths.mel_bins, strengths.bands - strengths.mel_bins
    lower, upper, before = np.empty(bands, np.uint32), np.empty(bands, np.uint32), np.empty(bands, np.float32)
    of_lower, of_upper, offsets = np.empty(bands, np.float32), np.empty(bands, np.float32), np.empty(bands, np.float32)
    for band in range(first):
        lower[band], upper[band], of_lower[band], of_upper[band], offsets[band] = band, band, 1, 0, 0
    scale = 1 + strengths.warp * (2 * random.random() - 1)
    gain, level = random.standard_normal(), random.standard_normal()
    bends, gains = _smooth_noise(bins, _SPECTRAL_KNOTS, random), _smooth_noise(bins, _SPECTRAL_KNOTS, random)
    levels = _smooth_noise(bins, _SPECTRAL_KNOTS, random)
    for index in range(bins):
        band, place = first + index, min(max(index * scale + strengths.bend * bins * bends[index], 0.0), bins - 1.0)
        lower[band], upper[band] = first + int(place), min(first + int(place) + 1, bands - 1)
        factor = np.exp(strengths.colour / 2 * (gain + gains[index]))
        of_lower[band], of_upper[band] = factor * (1 - place % 1), factor * (place % 1)
        offsets[band] = strengths.colour * (level + levels[index])
    for _ in range(strengths.frequency_masks):
        start, end = _mask(bands, strengths.widest_band_mask, random)
        for band in range(start, end):
            of_lower[band] = of_upper[band] = offsets[band] = 0
    for frame in range(len(features)):
        for start in range(0, features.shape[1], bands):
            row, is_static = features[frame, start : start + bands], np.float32(start == 0)
            for band in range(bands):
                before[band] = row[band]
            for band in range(bands):
                mixed = of_lower[band] * before[lower[band]] + of_upper[band] * before[upper[band]]
                row[band] = mixed + is_static * offsets[band]


@kernel_with(error_model="numpy")
def _fill(
    sources: Matrix, targets: Matrix, lengths: NDArray[np.int64], strengths: _Strengths, random: Generator
) -> None:
    """`lengths` is (utterances, 2): in `sources`, and in `targets`."""
    for utterance in range(len(lengths)):
        frames = lengths[utterance, 1]
        target = targets[utterance, :frames]
        _stretch(sources[utterance, : lengths[utterance, 0]], target, strengths.jitter, random)
        if strengths.bands:
            _change_spectrum(target, strengths, random)
        for _ in range(int(frames * strengths.time_masks_per_frame + random.random())):
            start, end = _mask(frames, min(strengths.widest_time_mask, frames // 5), random)
            target[start:end] = 0


def _change_speed(waveforms: Tensor, batch: PlannedBatch) -> Tensor:
    utterances, _, samples_per_frame = waveforms.shape
    changed = waveforms.new_zeros(utterances, max(batch.frames), samples_per_frame)
    for row, waveform, example, frames in zip(changed, waveforms, batch.examples, batch.frames, strict=True):
        samples = waveform[: example.frames].view(1, 1, 1, -1)
        # Linear interpolation would dull the high frequencies, which are left alone outside training.
        row[:frames].view(-1)[:] = functional.interpolate(samples, (1, frames * samples_per_frame), mode="bicubic")
    return changed


def augment(features: Tensor, batch: PlannedBatch, config: Config, random: Generator) -> Tensor:
    """From (utterances, stored frames, dimension) to the batch's planned lengths, padded to a bucket."""
    kind, settings, stored = config.features.kind, config.augment, [example.frames for example in batch.examples]
    if kind == "symbols":
        return features
    if kind == "waveform":
        features, stored = _change_speed(features, batch), batch.frames
    bands = config.features.static_dimension * config.features.is_spectral
    strengths = _Strengths(
        # A given alignment can follow only an even stretch.
        jitter=float(settings.jitter * (bands > 0 and config.criterion.kind == "ctc")),
        bands=bands,
        mel_bins=config.features.mel_bins * (kind == "fbank"),
        warp=float(settings.warp),
        bend=float(settings.bend),
        colour=float(settings.colour),
        frequency_masks=settings.frequency_masks,
        widest_band_mask=int(settings.frequency_mask_share * bands),
        time_masks_per_frame=settings.time_masks_per_second / batch.frame_rate,
        widest_time_mask=settings.time_mask_frames,
    )
    augmented = np.zeros((len(stored), bucketed(max(batch.frames)), features.shape[2]), np.float32)
    _fill(np.ascontiguousarray(features.numpy()), augmented, np.column_stack([stored, batch.frames]), strengths, random)
    return torch.from_numpy(augmented)
