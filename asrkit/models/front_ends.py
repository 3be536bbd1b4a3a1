"""Front ends lower the frame rate: (utterances, frames, features) to (utterances, frames / stride, width).

Their input is zero past each length.
"""

from fractions import Fraction

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import FeatureConfig, ModelConfig
from asrkit.models.layers import activation, keep_variance, start_from_own_frame
from asrkit.models.noise import Dropout
from asrkit.models.padding import masked, strided_length


class FrontEnd(nn.Module):
    width: int
    stride: int | Fraction  # input frames an output frame
    centre: float = 0.0  # the input frame on which the first output is centred


def _as_maps(features: Tensor, orders: int) -> Tensor:
    """(utterances, delta orders, frames, bands). Channels stay last in memory, where convolutions are quickest."""
    by_order: Tensor = features.unflatten(2, (orders, -1))
    # With one channel, `contiguous` would leave strides that torch reads as channels first.
    return by_order.transpose(2, 3).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)


def _as_frames(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(2)


class StackFrontEnd(FrontEnd):
    """Neighbouring frames side by side, with no weights."""

    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        self.stride: int = config.stride
        self.context, self.window = config.context, config.stride + 2 * config.context
        self.width = features.dimension * self.window
        self.centre = (config.stride - 1) / 2

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        padded = functional.pad(features, (0, 0, self.context, self.context + -features.shape[1] % self.stride))
        return padded.unfold(1, self.window, self.stride).mT.flatten(2)


class ConvFrontEnd(FrontEnd):
    """Two convolutions over time and frequency, with deltas as channels. Sharing weights across frequency
    makes it less sensitive to the speaker than a dense layer is."""

    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        second_stride = 2 if config.stride > 3 else 1
        self.stride, self.first_stride = config.stride, config.stride // second_stride
        self.first = nn.Conv2d(features.deltas + 1, config.channels, 5, (self.first_stride, 2), padding=2)
        self.second = nn.Conv2d(config.channels, config.channels, 3, (second_stride, 2), padding=1)
        self.projection = nn.Linear(config.channels * strided_length(features.static_dimension, 4), config.width)
        self.width = config.width

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        maps = self.first(_as_maps(features, self.first.in_channels)).relu_()
        maps = masked(maps, strided_length(lengths, self.first_stride), dim=2)
        projected: Tensor = self.projection(_as_frames(self.second(maps).relu_()))
        return projected


class DeepConvFrontEnd(FrontEnd):
    """The convolutions of Zhang et al. (2017). Zero padding keeps every frame and band, and only the first
    layer is pooled, over frequency."""

    KERNEL, POOL = (5, 3), (1, 3)  # frames, bands
    NARROW_LAYERS = 4  # later ones have twice the filters

    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        self.stride: int = config.stride
        self.orders = maps = features.deltas + 1
        self.layers = nn.ModuleList()
        for index in range(config.conv_layers):
            filters = config.channels * (1 if index < self.NARROW_LAYERS else 2)
            convolution = nn.Conv2d(maps, filters, self.KERNEL, (1 if index else config.stride, 1), padding=(2, 1))
            keep_variance(convolution, config.activation)
            if index:
                start_from_own_frame(convolution)
            function, maps = activation(config.activation, filters, dim=1)
            pool = nn.Identity() if index else nn.MaxPool2d(self.POOL, ceil_mode=True)
            dropout = config.dropout if config.conv_dropout is None else config.conv_dropout
            self.layers.append(nn.Sequential(convolution, function, pool, Dropout(dropout)))
        self.width = maps * strided_length(features.static_dimension, self.POOL[1])

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        maps, lengths = _as_maps(features, self.orders), strided_length(lengths, self.stride)
        for layer in self.layers:
            maps = masked(layer(maps), lengths, dim=2)
        return _as_frames(maps)
