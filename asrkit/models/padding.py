"""Keeping padding out of a network, so that an utterance's output does not depend on its batch."""

from fractions import Fraction

import torch
from torch import Tensor

FRAME_BUCKET = 32  # each new shape costs the convolution libraries a compilation, so lengths are rounded up


def bucketed(frames: int) -> int:
    return max(1, -(-frames // FRAME_BUCKET)) * FRAME_BUCKET


def frame_mask(lengths: Tensor, frames: int) -> Tensor:
    """(utterances, frames, 1): true in real frames."""
    return (torch.arange(frames, device=lengths.device) < lengths[:, None])[..., None]


def masked(values: Tensor, lengths: Tensor, dim: int = 1) -> Tensor:
    """(utterances, ...) with frames along `dim`, and zeros past each length. A product of two types is far slower."""
    shape = [size if axis in (0, dim) else 1 for axis, size in enumerate(values.shape)]
    return values * frame_mask(lengths, values.shape[dim]).to(values.dtype).view(shape)


def reordered(values: Tensor, frames: Tensor) -> Tensor:
    """Each utterance's `frames` (utterances, frames), copied as whole rows."""
    starts = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (starts + frames).flatten()).view(values.shape)


def strided_length[Length: (int, Tensor)](frames: Length, stride: int | Fraction) -> Length:
    return (frames * stride.denominator + stride.numerator - 1) // stride.numerator
