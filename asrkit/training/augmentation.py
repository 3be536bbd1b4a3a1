"""Augmentation of a batch of normalised features, on the device that holds it.

Stretching time and warping the mel axis stand in for speed and vocal-tract perturbation of the audio,
without storing more features. Masking follows SpecAugment (Park et al., 2019). Stretching a waveform
changes its speed, and so warps it as well.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from asrkit.config import Config
from asrkit.models.padding import bucketed
from asrkit.training.batching import PlannedBatch


def _stretch(features: Tensor, batch: PlannedBatch) -> Tensor:
    utterances, frames, dimension = features.shape
    last = np.array([[example.frames - 1] for example in batch.examples])
    steps = last / (np.array(batch.frames)[:, None] - 1).clip(min=1)
    positions = np.minimum(np.arange(bucketed(max(batch.frames))) * steps, last)
    positions += np.arange(utterances)[:, None] * frames
    rows = features.reshape(-1, dimension)
    below, above = (
        rows.index_select(0, torch.from_numpy(rounded(positions).astype(np.int64).ravel()).to(rows.device))
        for rounded in (np.floor, np.ceil)
    )
    return below.lerp_(above, torch.from_numpy(positions.reshape(-1, 1) % 1).to(rows)).view(utterances, -1, dimension)


def _change_speed(waveforms: Tensor, batch: PlannedBatch) -> Tensor:
    utterances, _, samples_per_frame = waveforms.shape
    changed = waveforms.new_zeros(utterances, bucketed(max(batch.frames)), samples_per_frame)
    for row, waveform, example, frames in zip(changed, waveforms, batch.examples, batch.frames, strict=True):
        samples = waveform[: example.frames].view(1, 1, 1, -1)
        # Linear interpolation would dull the high frequencies, which are left alone outside training.
        row[:frames].view(-1)[:] = functional.interpolate(samples, (1, frames * samples_per_frame), mode="bicubic")
    return changed


def _unmasked(
    sizes: NDArray[np.int64],
    padded: int,
    counts: NDArray[np.int64],
    widest: NDArray[np.int64],
    random: np.random.Generator,
) -> NDArray[np.bool_]:
    """(utterances, padded): false inside each utterance's `counts` masks."""
    kept = np.ones((len(sizes), padded), dtype=np.bool_)
    owners = np.repeat(np.arange(len(sizes)), counts)
    widths = random.integers(0, widest[owners], endpoint=True)
    starts = random.integers(0, sizes[owners] - widths, endpoint=True)
    for owner, start, width in zip(owners.tolist(), starts.tolist(), widths.tolist(), strict=True):
        kept[owner, start : start + width] = False
    return kept


def _frequency_maps(utterances: int, config: Config, random: np.random.Generator) -> NDArray[np.float64]:
    """(utterances, bands, bands) matrices that warp and mask the static features, and so their deltas."""
    bands, settings = config.features.static_dimension, config.augment
    maps = np.tile(np.eye(bands), (utterances, 1, 1))
    if config.features.kind == "fbank":  # cepstra do not lie along frequency
        bins = np.arange(config.features.mel_bins)
        sources = (bins * (1 + settings.warp * random.uniform(-1, 1, (utterances, 1, 1)))).clip(max=bins[-1])
        maps[:, -len(bins) :, -len(bins) :] = (1 - np.abs(bins[:, None] - sources)).clip(min=0)
    sizes, counts = np.full(utterances, bands), np.full(utterances, settings.frequency_masks)
    widest = np.full(utterances, int(settings.frequency_mask_share * bands))
    return maps * _unmasked(sizes, bands, counts, widest, random)[:, None]


def augment(features: Tensor, batch: PlannedBatch, config: Config, random: np.random.Generator) -> Tensor:
    """From (utterances, stored frames, dimension) to the batch's planned lengths, padded to a bucket."""
    if config.features.kind == "symbols":
        return features
    features = _change_speed(features, batch) if config.features.kind == "waveform" else _stretch(features, batch)
    utterances, padded, _ = features.shape
    if config.features.is_spectral:
        maps = torch.from_numpy(_frequency_maps(utterances, config, random)).to(features)
        features = (features.view(utterances, -1, maps.shape[1]) @ maps).view(features.shape)

    frames = np.array(batch.frames)
    expected = frames / batch.frame_rate * config.augment.time_masks_per_second
    counts = (expected + random.random(utterances)).astype(np.int64)
    widest = np.minimum(config.augment.time_mask_frames, frames // 5)
    kept = _unmasked(frames, padded, counts, widest, random)
    return features.mul_(torch.from_numpy(kept[..., None]).to(features))
