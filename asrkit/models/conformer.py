"""A Conformer block (Gulati et al., 2020), with rotary positions. Padding reaches neither attention nor convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import ModelConfig
from asrkit.models.layers import DepthwiseConv
from asrkit.models.noise import Dropout
from asrkit.models.padding import frame_mask

_EXPANSION = 4
_SLOWEST_ROTATION = 1e-4  # radians a frame


def _feed_forward(config: ModelConfig) -> nn.Module:
    inner = _EXPANSION * config.width
    return nn.Sequential(
        nn.LayerNorm(config.width), nn.Linear(config.width, inner), nn.SiLU(), nn.Linear(inner, config.width)
    )


def _rotate(vectors: Tensor) -> Tensor:
    """Turn (..., frames, size) by angles that grow with time, so that dot products depend only on distance."""
    frames, pairs = vectors.shape[-2], vectors.shape[-1] // 2
    speeds = _SLOWEST_ROTATION ** (torch.arange(pairs, device=vectors.device) / pairs)
    angles = torch.arange(frames, device=vectors.device)[:, None] * speeds
    cosine, sine = angles.cos().to(vectors.dtype), angles.sin().to(vectors.dtype)
    first, second = vectors.chunk(2, dim=-1)
    return torch.cat([first * cosine - second * sine, first * sine + second * cosine], dim=-1)


class _SelfAttention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.project = nn.Linear(config.width, 3 * config.width)
        self.combine = nn.Linear(config.width, config.width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        # (3, utterances, heads, frames, size)
        projected = self.project(self.norm(hidden)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys = _rotate(projected[:2])
        attended = functional.scaled_dot_product_attention(queries, keys, projected[2], mask.mT[:, None])
        combined: Tensor = self.combine(attended.transpose(1, 2).flatten(2))
        return combined


class _Convolution(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, 2 * config.width), nn.GLU())
        self.over_time = DepthwiseConv(config.width, config.kernel)
        self.norm = nn.BatchNorm2d(config.width)
        self.combine = nn.Sequential(nn.SiLU(), nn.Linear(config.width, config.width))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        combined: Tensor = self.combine(self.over_time.normalised(self.gate(hidden) * mask, self.norm))
        return combined


class ConformerBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = config.width
        self.before, self.after = _feed_forward(config), _feed_forward(config)
        self.attention, self.convolution = _SelfAttention(config), _Convolution(config)
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        mask = frame_mask(lengths.clamp(min=1), hidden.shape[1])  # attention needs something to attend to
        hidden = hidden.add(self.dropout(self.before(hidden)), alpha=0.5)
        hidden = hidden + self.dropout(self.attention(hidden, mask))
        hidden = hidden + self.dropout(self.convolution(hidden, mask))
        output: Tensor = self.norm(hidden.add(self.dropout(self.after(hidden)), alpha=0.5))
        return output
