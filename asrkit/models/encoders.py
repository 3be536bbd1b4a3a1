"""Encoders are stacks of layers, each of which maps (hidden, lengths) to `width` values a frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import ModelConfig
from asrkit.models.conformer import ConformerBlock
from asrkit.models.layers import DepthwiseConv, activation, keep_variance
from asrkit.models.noise import Dropout
from asrkit.models.padding import masked, reordered, strided_length


class ConvBlock(nn.Module):
    """A depthwise convolution over time, then a feed-forward layer. Nearly all of its work is two matrix
    products, so it is quick on any device, and its cost is linear in length."""

    EXPANSION = 2

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.over_time = DepthwiseConv(width, config.kernel)
        # On small corpora this learns much faster than LayerNorm. Outside training its statistics are fixed.
        self.norm = nn.BatchNorm2d(width)
        self.expand = nn.Linear(width, self.EXPANSION * width)
        self.contract = nn.Linear(self.EXPANSION * width, width)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        mixed = self.over_time.normalised(masked(hidden, lengths), self.norm)
        update: Tensor = self.dropout(self.contract(functional.silu(self.expand(mixed))))
        return hidden + update


class LstmLayer(nn.Module):
    """One LSTM, or one each way. Reversing each utterance within its length keeps padding out without packing,
    which would turn off the CPU's fused kernel."""

    def __init__(self, input_width: int, config: ModelConfig) -> None:
        super().__init__()
        self.forwards = nn.LSTM(input_width, config.width, batch_first=True)
        self.backwards = nn.LSTM(input_width, config.width, batch_first=True) if config.encoder != "lstm" else None
        self.width = config.width * (2 if self.backwards else 1)
        self.norm = nn.LayerNorm(self.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        if self.backwards:
            frames = torch.arange(hidden.shape[1], device=hidden.device)
            mirrored = torch.where(frames < lengths[:, None], lengths[:, None] - 1 - frames, frames)
            backwards = reordered(self.backwards(reordered(hidden, mirrored))[0], mirrored)
            states = torch.cat([self.forwards(hidden)[0], backwards], dim=2)
        else:
            states = self.forwards(hidden)[0]
        output: Tensor = self.dropout(self.norm(states))
        return output + hidden if output.shape == hidden.shape else output


class DenseLayer(nn.Module):
    """It sees one frame, so all of its context comes from the front end."""

    def __init__(self, input_width: int, config: ModelConfig) -> None:
        super().__init__()
        self.linear = nn.Linear(input_width, config.width)
        keep_variance(self.linear, config.activation)
        self.activation, self.width = activation(config.activation, config.width, dim=2)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        output: Tensor = self.dropout(self.activation(self.linear(hidden)))
        return output


Layer = ConvBlock | ConformerBlock | DenseLayer | LstmLayer


def _new_layer(input_width: int, config: ModelConfig, is_last: bool) -> Layer:
    if config.encoder == "conv" or (config.encoder == "conv_bilstm" and not is_last):
        return ConvBlock(config)
    if config.encoder == "conformer":
        return ConformerBlock(config)
    return DenseLayer(input_width, config) if config.encoder == "mlp" else LstmLayer(input_width, config)


class Encoder(nn.Module):
    def __init__(self, input_width: int, config: ModelConfig) -> None:
        super().__init__()
        needs_entry = config.encoder in ("conv", "conv_bilstm", "conformer") and input_width != config.width
        self.entry = nn.Linear(input_width, config.width) if needs_entry else nn.Identity()
        self.layers, self.pool, self.width = nn.ModuleList(), config.pool, config.width if needs_entry else input_width
        for number in range(1, config.layers + 1):
            self.layers.append(layer := _new_layer(self.width, config, number == config.layers))
            self.inner_width, self.width = self.width, layer.width

    def forward(self, hidden: Tensor, lengths: Tensor) -> list[Tensor]:
        """Its input and every layer's output. The last layer reads the means of `pool` frames."""
        outputs = [self.entry(hidden)]
        for layer in self.layers:
            hidden = outputs[-1]
            if self.pool > 1 and layer is self.layers[-1]:
                hidden = functional.pad(masked(hidden, lengths), (0, 0, 0, -hidden.shape[1] % self.pool))
                hidden, lengths = hidden.unflatten(1, (-1, self.pool)).mean(dim=2), strided_length(lengths, self.pool)
            outputs.append(layer(hidden, lengths))
        return outputs
