"""Encoders are stacks of layers that keep the frame rate: each maps (hidden, lengths) to hidden."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import ModelConfig
from asrkit.models.padding import frame_mask


class ConvBlock(nn.Module):
    """A depthwise convolution over time, then a feed-forward layer. Nearly all of its work is two matrix
    products, so it is quick on any device, and its cost is linear in length."""

    EXPANSION = 2

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.over_time = nn.Conv2d(width, width, (1, config.kernel), padding=(0, config.kernel // 2), groups=width)
        # Each frame starts out seeing only itself. From random kernels CTC can settle on emitting tokens
        # before or after their sounds, and on a small corpus it never recovers.
        nn.init.dirac_(self.over_time.weight, groups=width).data.mul_(0.5)
        # On small corpora this learns much faster than LayerNorm. Outside training its statistics are fixed.
        self.norm = nn.BatchNorm2d(width)
        self.expand = nn.Linear(width, self.EXPANSION * width)
        self.contract = nn.Linear(self.EXPANSION * width, width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        masked = hidden * frame_mask(lengths, hidden.shape[1])
        # As a channels-last image one pixel high, (utterances, frames, width) needs no transposing.
        mixed = self.norm(self.over_time(masked[:, None].permute(0, 3, 1, 2))).permute(0, 2, 3, 1)[:, 0]
        update: Tensor = self.dropout(self.contract(functional.silu(self.expand(mixed))))
        return hidden + update


class BiLstmLayer(nn.Module):
    """Two one-way LSTMs. Reversing each utterance within its length keeps padding out without packing,
    which would turn off the CPU's fused kernel."""

    def __init__(self, input_width: int, config: ModelConfig) -> None:
        super().__init__()
        self.forwards = nn.LSTM(input_width, config.width, batch_first=True)
        self.backwards = nn.LSTM(input_width, config.width, batch_first=True)
        self.norm = nn.LayerNorm(2 * config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        frames = torch.arange(hidden.shape[1], device=hidden.device)
        mirrored = torch.where(frames < lengths[:, None], lengths[:, None] - 1 - frames, frames)[..., None]
        backwards = self.backwards(hidden.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        output: Tensor = self.dropout(self.norm(torch.cat([self.forwards(hidden)[0], backwards], dim=2)))
        return output + hidden if output.shape == hidden.shape else output


class Encoder(nn.Module):
    def __init__(self, input_width: int, config: ModelConfig) -> None:
        super().__init__()
        self.entry: nn.Module = nn.Identity()
        if config.encoder == "bilstm":
            self.width = 2 * config.width
            input_widths = [input_width] + [self.width] * (config.layers - 1)
            self.layers = nn.ModuleList(BiLstmLayer(width, config) for width in input_widths)
        else:
            self.width = config.width
            if input_width != self.width:
                self.entry = nn.Linear(input_width, self.width)
            self.layers = nn.ModuleList(ConvBlock(config) for _ in range(config.layers))

    def forward(self, hidden: Tensor, lengths: Tensor) -> list[Tensor]:
        """Every layer's output, the last one last."""
        outputs = [self.entry(hidden)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1], lengths))
        return outputs[1:]
