"""Front ends lower the frame rate: (utterances, frames, features) to (utterances, frames / stride, width).

Their input is zero past each length. `centre` is the input frame on which the first output is centred.
"""

from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import FeatureConfig, ModelConfig
from asrkit.models.padding import frame_mask, strided_length


class StackFrontEnd(nn.Module):
    """Neighbouring frames side by side, with no weights."""

    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        self.stride = config.stride
        self.width = features.dimension * config.stride
        self.centre = (config.stride - 1) / 2

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        padded = functional.pad(features, (0, 0, 0, -features.shape[1] % self.stride))
        return padded.reshape(len(features), -1, self.width)


class ConvFrontEnd(nn.Module):
    """Two convolutions over time and frequency, with deltas as channels. Sharing weights across frequency
    makes it less sensitive to the speaker than a dense layer is."""

    def __init__(self, features: FeatureConfig, config: ModelConfig) -> None:
        super().__init__()
        second_stride = 2 if config.stride > 3 else 1
        self.first_stride = config.stride // second_stride
        self.first = nn.Conv2d(features.deltas + 1, config.channels, 5, (self.first_stride, 2), padding=2)
        self.second = nn.Conv2d(config.channels, config.channels, 3, (second_stride, 2), padding=1)
        self.projection = nn.Linear(config.channels * strided_length(features.static_dimension, 4), config.width)
        self.width = config.width
        self.centre = 0.0

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        # Channels stay last in memory throughout, which is the order that the convolutions are quickest in.
        maps = features.unflatten(2, (self.first.in_channels, -1)).transpose(2, 3).contiguous().permute(0, 3, 1, 2)
        maps = self.first(maps).relu_()
        maps = maps * frame_mask(strided_length(lengths, self.first_stride), maps.shape[2])[:, None]
        maps = self.second(maps).relu_()
        projected: Tensor = self.projection(maps.permute(0, 2, 3, 1).flatten(2))
        return projected
