"""Pieces that front ends and encoders share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import Activation


class Maxout(nn.Module):
    """The larger of each two channels."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, values: Tensor) -> Tensor:
        return torch.maximum(*values.chunk(2, self.dim))


def activation(kind: Activation, channels: int, dim: int) -> tuple[nn.Module, int]:
    """The function of `channels` along `dim`, and how many channels it leaves."""
    if kind == "maxout":
        return Maxout(dim), channels // 2
    # torch keeps PReLU's slopes along dimension 1, so a dense layer has one for all of its units.
    return nn.PReLU(channels if dim == 1 else 1, init=0.1) if kind == "prelu" else nn.ReLU(), channels


def keep_variance(layer: nn.Conv2d | nn.Linear, kind: Activation) -> None:
    """Without normalisation or residual connections, torch's smaller weights let the signal die out in a deep stack."""
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear" if kind == "maxout" else "relu")


def start_from_own_frame(convolution: nn.Conv2d) -> None:
    """Move all of a (frames, bands) kernel's weight to its middle frame, for the reason that DepthwiseConv gives."""
    frames = convolution.kernel_size[0]
    convolution.weight.data.mul_(frames**0.5 * (torch.arange(frames) == frames // 2)[:, None])


class DepthwiseConv(nn.Conv2d):
    """Over time. As a channels-last image one pixel wide, (utterances, frames, width) needs no transposing."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__(width, width, (1, kernel), padding=(0, kernel // 2), groups=width)
        # Each frame starts out seeing only itself. From random kernels CTC can settle on emitting tokens
        # before or after their sounds, and on a small corpus it never recovers.
        nn.init.dirac_(self.weight, groups=width).data.mul_(0.5)

    def normalised(self, hidden: Tensor, norm: nn.BatchNorm2d) -> Tensor:
        """`hidden` is zero past each length."""
        # oneDNN is twice as quick down a column as along a row.
        image, kernels = hidden[:, :, None].permute(0, 3, 1, 2), self.weight.view(self.groups, 1, -1, 1)
        mixed: Tensor = norm(functional.conv2d(image, kernels, self.bias, padding="same", groups=self.groups))
        return mixed.permute(0, 2, 3, 1).squeeze(2)
