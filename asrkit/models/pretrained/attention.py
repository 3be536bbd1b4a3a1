"""Utterances packed end to end as rows, and self-attention within each."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.models.padding import frame_mask
from asrkit.models.pretrained.attention_kernel import attend
from asrkit.models.pretrained.dense import Dense, Int8Dense


class Packing:
    """Matrix products take packed rows, with no padding. What looks along time pads them for the moment."""

    def __init__(self, lengths: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.lengths, self.longest = list(lengths), max(lengths)
        self.dtype = dtype  # of padded tensors
        real = frame_mask(torch.tensor(self.lengths), self.longest)
        self.is_even = min(lengths) == self.longest
        self._places = real.flatten().nonzero()[:, 0].to(device)
        self.key_bias = torch.where(real.mT[:, None], 0.0, -math.inf).to(device, dtype)  # (utterances, 1, 1, frames)

    def pad(self, rows: Tensor) -> Tensor:
        """(rows, width) to (utterances, frames, width), zero past each length."""
        rows = rows.to(self.dtype)
        if not self.is_even:
            rows = rows.new_zeros(len(self.lengths) * self.longest, rows.shape[1]).index_copy_(0, self._places, rows)
        return rows.view(len(self.lengths), self.longest, -1)

    def pack(self, padded: Tensor) -> Tensor:
        rows = padded.reshape(len(self.lengths) * self.longest, -1)
        return (rows if self.is_even else rows.index_select(0, self._places)).float()


class SelfAttention(nn.Module):
    """The queries' weights already hold the division by the root of a head's size."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.combine = Dense(width, 3 * width), Dense(width, width)

    def by_head(self, rows: Tensor, packing: Packing) -> Tensor:
        """(rows, width) to (utterances, heads, frames, size)."""
        return packing.pad(rows).view(len(packing.lengths), packing.longest, self.heads, -1).transpose(1, 2)

    def position_bias(self, rows: Tensor, queries: Tensor, packing: Packing) -> Tensor | None:
        """What to add to the scores (utterances, heads, frames, frames)."""
        return None

    def _by_torch(self, projected: Tensor, bias: Tensor | None, packing: Packing) -> Tensor:
        if not packing.is_even:
            bias = packing.key_bias if bias is None else bias + packing.key_bias
        queries, keys, values = (self.by_head(part, packing) for part in projected.chunk(3, dim=1))
        bias = None if bias is None else bias.contiguous()  # CUDA's kernels refuse a view that is not aligned
        attended = functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
        return packing.pack(attended.transpose(1, 2))

    def _by_kernel(self, projected: Tensor, bias: Tensor | None, packing: Packing) -> Tensor:
        inputs = projected.numpy().reshape(len(projected), 3, self.heads, -1)
        biases = torch.empty(len(packing.lengths), 0, 0, 0) if bias is None else torch.empty(bias.shape).copy_(bias)
        attended, start = np.empty(inputs[:, 0].shape, np.float32), 0
        for frames, added in zip(packing.lengths, biases.numpy(), strict=True):
            attend(inputs[start : start + frames], added, attended[start : start + frames])
            start += frames
        return torch.from_numpy(attended).flatten(1)

    def forward(self, rows: Tensor, packing: Packing, residual: Tensor) -> Tensor:
        projected = self.project(rows)
        bias = self.position_bias(rows, projected[:, : rows.shape[1]], packing)
        method = self._by_kernel if isinstance(self.project, Int8Dense) else self._by_torch
        output: Tensor = self.combine(method(projected, bias, packing), residual)
        return output
