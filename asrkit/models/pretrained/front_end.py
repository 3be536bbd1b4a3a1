"""From a pretrained encoder's stored outputs, through any layers that are tuned, to the width of the new head."""

import math
from fractions import Fraction

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import ModelConfig
from asrkit.models.front_ends import FrontEnd
from asrkit.models.noise import Dropout, normal_like
from asrkit.models.padding import frame_mask
from asrkit.models.pretrained.attention import Packing
from asrkit.models.pretrained.encoder import PretrainedEncoder
from asrkit.models.pretrained.network import family_of, normalised

_LONGEST_SHIFT = 0.03  # seconds; phones and letters come too fast for longer frames, so those are split
_SAMPLED = 4  # one frame in so many is enough to tell how much they vary


class PretrainedFrontEnd(FrontEnd):
    """The head reads the sum of several layers. With minutes of speech, that beats any one, or several side by side."""

    def __init__(self, encoder: PretrainedEncoder, config: ModelConfig, noise: float) -> None:
        super().__init__()
        self.noise = noise
        shape, self.kept, self.has_sum = encoder.shape, encoder.kept, bool(encoder.summed)
        self.tuned = nn.ModuleDict({str(number): family_of(shape).Layer(shape) for number in encoder.tuned})
        fewest = math.ceil(shape.hop / shape.sampling_rate / _LONGEST_SHIFT)
        splits = next(count for count in range(fewest, shape.hop + 1) if shape.hop % count == 0)  # of whole samples
        self.width, self.stride, self.centre = config.width, Fraction(1, splits), (1 / splits - 1) / 2
        self.projection = nn.Linear(shape.hidden_size, splits * config.width)
        self.dropout = Dropout(config.dropout)

    def _sum_of_tuned(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        packing = Packing(lengths.clamp(min=1).tolist(), inputs.device)
        rows = packing.pack(inputs[:, : packing.longest])
        total = torch.zeros_like(rows)
        for number, layer in self.tuned.items():
            rows = layer(rows, packing)
            total = total + normalised(rows) if int(number) in self.kept else total
        return functional.pad(packing.pad(total), (0, 0, 0, inputs.shape[1] - packing.longest))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        size = self.projection.in_features
        total = features[..., :size] * self.has_sum
        if self.tuned:
            total = total + self._sum_of_tuned(features[..., -size:], lengths)
        if self.training and self.noise:
            frames = total.detach()[frame_mask(lengths, total.shape[1])[..., 0]][::_SAMPLED]
            total = total + self.noise * frames.var(dim=0, correction=0).mean().sqrt() * normal_like(total)
        total = total * self.dropout(torch.full_like(total[:, :1], len(self.kept) ** -0.5))  # drops whole channels
        projected: Tensor = self.dropout(self.projection(total))
        return projected.view(len(features), -1, self.width)
