"""The matrix product that does nearly all of a network's work, in floating point or in 8 bits."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.devices import has_exact_int8
from asrkit.models.pretrained import int8

Activation = Literal["linear", "gelu", "silu"]
Weights = dict[str, Tensor]

_FUNCTIONS = {"linear": lambda rows: rows, "gelu": functional.gelu, "silu": functional.silu}
_KERNEL_CODES = {"linear": int8.LINEAR, "gelu": int8.GELU, "silu": int8.SILU}
_NO_RESIDUAL = np.empty((0, 0), np.float32)
_FLOOR, _TINY = 0.1, 1e-12  # a channel that the examples leave quiet may be loud in other speech


def unset(*shape: int) -> nn.Parameter:
    """It takes no memory until weights are loaded in its place."""
    return nn.Parameter(torch.empty(shape))


class Dense(nn.Module):
    """activation(rows) @ weight.T + bias + residual, for float32 rows (frames, inputs).

    With a `window` it is a convolution: an output sees that many rows, and the next starts `stride` rows on.
    """

    def __init__(
        self, inputs: int, outputs: int, activation: Activation = "linear", window: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        self.activation, self.window, self.stride = activation, window, stride
        self.weight, self.bias = unset(outputs, window * inputs), unset(outputs)

    def forward(self, rows: Tensor, residual: Tensor | None = None) -> Tensor:
        rows = _FUNCTIONS[self.activation](rows).to(self.weight.dtype)
        windows = rows.unfold(0, self.window, self.stride).mT.flatten(1) if self.window * self.stride > 1 else rows
        output = functional.linear(windows, self.weight, self.bias)
        return output.float() if residual is None else residual + output


def _mixed(weights: Tensor) -> Tensor:
    """(outputs, window, inputs) to (window * inputs, outputs), for inputs that the int8 kernel has mixed."""
    hadamard, whole = torch.ones(1, 1), weights.shape[2] // int8.BLOCK * int8.BLOCK
    while len(hadamard) < int8.BLOCK:
        hadamard = torch.kron(torch.tensor([[0.5, 0.5], [0.5, -0.5]]), hadamard)
    by_input = weights.permute(1, 2, 0)
    blocks = hadamard @ by_input[:, :whole].unflatten(1, (whole // int8.BLOCK, int8.BLOCK))
    return torch.cat([blocks.flatten(1, 2), by_input[:, whole:]], dim=1).flatten(0, 1)


class Int8Dense(nn.Module):
    """A Dense for inference on the CPU."""

    channels: Tensor  # (2, inputs): their centres and factors
    codes: Tensor  # (window * inputs, outputs)
    columns: Tensor  # (3, outputs): the weights' scales, their sums, and the bias

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        self.activation, self.window, self.stride = _KERNEL_CODES[dense.activation], dense.window, dense.stride
        outputs, inputs = dense.weight.shape
        self.register_buffer("channels", torch.empty(2, inputs // dense.window))
        self.register_buffer("codes", torch.empty(inputs, outputs, dtype=torch.int8))
        self.register_buffer("columns", torch.empty(3, outputs))
        self.is_signed = has_exact_int8()

    def fit(self, dense: Dense, examples: Tensor) -> None:
        """The example inputs only set how channels are scaled. Nothing is clipped to their range."""
        inputs, weights = _FUNCTIONS[dense.activation](examples), dense.weight.unflatten(1, (self.window, -1))
        # Between convolutions a quiet frame is near zero, and centring would cost it its fine steps.
        centres = inputs.mean(dim=0) * (self.window == 1)
        deviations, sizes = inputs.std(dim=0), torch.linalg.vector_norm(weights, dim=(0, 1))
        spreads = (deviations**2 + _FLOOR * deviations.mean() ** 2 + _TINY).sqrt()
        signs = torch.randint(2, sizes.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
        factors = signs * ((sizes + _FLOOR * sizes.median() + _TINY) / spreads).sqrt()
        factors[len(factors) // int8.BLOCK * int8.BLOCK :] *= int8.BLOCK**0.5  # as mixing enlarges the others
        mixed = _mixed(weights / factors)
        # AVX2 adds pairs of products in 16 bits, which leaves the weights 7.
        scales = torch.maximum(mixed.amax(dim=0), -mixed.amin(dim=0)).clamp(min=_TINY) / (127 if self.is_signed else 63)
        self.codes.copy_(mixed.div_(scales).round_())
        self.channels.copy_(torch.stack([centres, factors]))
        bias = dense.bias + dense.weight @ centres.repeat(self.window)
        self.columns.copy_(torch.stack([scales, mixed.sum(dim=0) * scales, bias]))

    def _multiply(self, codes: Tensor) -> Tensor:
        """torch's own product reads the weights where they are mapped, but is a plain loop without AVX-512 VNNI."""
        if self.is_signed:
            return torch._int_mm(codes.view(torch.int8), self.codes)
        # oneDNN needs its own copy. Keeping every layer's would double the memory, and take longer to fault in.
        outputs = self.codes.shape[1]
        weights = self.codes.to_mkldnn(), torch.ones(outputs), torch.zeros(outputs, dtype=torch.int64)
        as_floats = None, 1.0, 0, torch.float32, "none", (), ""
        products: Tensor = torch.ops.onednn.qlinear_pointwise(codes, 1.0, 0, *weights, *as_floats)
        return products

    def forward(self, rows: Tensor, residual: Tensor | None = None) -> Tensor:
        count = (len(rows) - self.window) // self.stride + 1
        codes, ranges = np.empty((count, len(self.codes)), np.uint8), np.empty((count, 2), np.float32)
        inputs, lowest = np.ascontiguousarray(rows.numpy()), -128 if self.is_signed else 0
        int8.quantise(inputs, self.stride, self.activation, self.channels.numpy(), lowest, codes, ranges)
        products = self._multiply(torch.from_numpy(codes)).numpy()
        added, output = _NO_RESIDUAL if residual is None else residual.numpy(), products.view(np.float32)
        int8.rescale(products, ranges, self.columns.numpy(), np.ascontiguousarray(added), output)
        return torch.from_numpy(output)
