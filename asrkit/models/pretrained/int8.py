"""The two passes around a matrix product in 8 bits. Each row has its own scale, so no frame affects another.

A few channels of these networks are far larger than the rest, and would take up all 256 levels. So channels are
centred and scaled first (Xiao et al., 2023), then mixed by a Hadamard matrix (Ashkboos et al., 2024). The weights
undo both.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy import float32 as f32
from numpy.typing import NDArray

from asrkit.kernels import kernel_with

Floats = NDArray[np.float32]

LINEAR, GELU, SILU = range(3)
BLOCK = 256  # values that are mixed together; any left over at the end of a row are not

compiled = kernel_with(fastmath=True, error_model="numpy")
inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")


@inlined
def _sigmoid(x: f32) -> f32:
    """By a Padé approximant of tanh, within 5e-5. A call to exp would keep the loop from being vectorised."""
    half = min(max(f32(0.5) * x, f32(-4.97)), f32(4.97))
    square = half * half
    above = half * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
    below = f32(270270) + square * (f32(124740) + square * (f32(6300) + square * f32(56)))
    return f32(0.5) + above / below


@inlined
def _condition(source: Floats, activation: int, centres: Floats, factors: Floats, out: Floats) -> None:
    if activation == GELU:
        for index in range(len(source)):
            x = source[index]
            out[index] = (x * _sigmoid(x * (f32(1.5957691) + f32(0.0713548) * x * x)) - centres[index]) * factors[index]
    elif activation == SILU:
        for index in range(len(source)):
            out[index] = (source[index] * _sigmoid(source[index]) - centres[index]) * factors[index]
    else:
        for index in range(len(source)):
            out[index] = (source[index] - centres[index]) * factors[index]


@intrinsic
def _mix_block(typing_context: Any, values: Any, start: Any) -> Any:
    """The Walsh-Hadamard transform of values[start : start + BLOCK], in place. Numba cannot vectorise its shuffles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floats, indices = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)
        first = builder.gep(context.make_array(values)(context, builder, arguments[0]).data, [arguments[1]])
        place = builder.bitcast(first, floats.as_pointer())
        block = builder.load(place, align=4)
        for bit in (1 << power for power in range(BLOCK.bit_length() - 1)):
            partners = builder.shuffle_vector(block, block, indices([index ^ bit for index in range(BLOCK)]))
            signs = floats([-1.0 if index & bit else 1.0 for index in range(BLOCK)])
            block = builder.fadd(builder.fmul(block, signs, flags=["fast"]), partners, flags=["fast"])
        builder.store(block, place, align=4)

    return numba.void(values, start), generate


@inlined
def _extremes(bits: NDArray[np.int32]) -> tuple[f32, f32]:
    """The least and the greatest of zero and some floats. Numba vectorises this only when they are read as integers."""
    positive, negative = np.int32(0), np.uint32(1 << 31)
    for index in range(len(bits)):
        positive, negative = max(positive, bits[index]), max(negative, np.uint32(bits[index]))
    return np.uint32(negative).view(f32), np.int32(positive).view(f32)


@compiled
def quantise(
    rows: Floats, stride: int, activation: int, channels: Floats, lowest: int, codes: NDArray[np.uint8], ranges: Floats
) -> None:
    """Row r of codes stands for as many rows as it holds, from r * stride on, as ranges[r, 0] * code + ranges[r, 1].

    `channels` holds their centres and factors. Codes run from `lowest`, 0 or -128, to 255 above it.
    """
    width, centres, factors, ready = rows.shape[1], channels[0], channels[1], 0
    window = codes.shape[1] // width
    recent, lows, highs = np.empty((window, width), f32), np.empty(window, f32), np.empty(window, f32)
    bits = recent.view(np.int32)
    for row in range(len(codes)):
        for source in range(max(ready, row * stride), row * stride + window):
            mixed = recent[source % window]
            _condition(rows[source], activation, centres, factors, mixed)
            for start in range(0, width - BLOCK + 1, BLOCK):
                _mix_block(mixed, start)
            lows[source % window], highs[source % window] = _extremes(bits[source % window])
        ready, low, high = row * stride + window, lows[0], highs[0]
        for tap in range(1, window):  # an array's own min and max take a second to compile
            low, high = min(low, lows[tap]), max(high, highs[tap])
        scale = max(high - low, f32(1e-20)) / f32(255)
        inverse = f32(1) / scale
        for tap in range(window):
            mixed, out = recent[(row * stride + tap) % window], codes[row, tap * width : (tap + 1) * width]
            for index in range(width):
                out[index] = np.int32((mixed[index] - low) * inverse + f32(0.5)) + np.int32(lowest)
        ranges[row, 0], ranges[row, 1] = scale, low - scale * f32(lowest)


@compiled
def rescale(products: NDArray[Any], ranges: Floats, columns: Floats, residual: Floats, out: Floats) -> None:
    """From products of codes to the layer's output, which may take their place in memory.

    `columns` holds the weights' scales, their sums and the bias. An empty `residual` adds nothing.
    """
    scales, sums, bias = columns[0], columns[1], columns[2]
    scaled, nothing = np.empty(len(bias), f32), np.zeros(len(bias), f32)
    for row in range(len(products)):
        scale, offset, product, output = ranges[row, 0], ranges[row, 1], products[row], out[row]
        added = residual[row] if len(residual) else nothing
        for index in range(len(bias)):
            scaled[index] = f32(product[index]) * scale * scales[index] + offset * sums[index]
        for index in range(len(bias)):
            output[index] = scaled[index] + bias[index] + added[index]
