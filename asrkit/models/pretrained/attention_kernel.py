"""Self-attention over packed rows on the CPU, in float32. torch's spends most of its time outside the products."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32 as f32
from numpy.typing import NDArray

from asrkit.models.pretrained.int8 import Floats, compiled, inlined

# A tile's sums stay in twelve vector registers.
_ROWS, _COLUMNS = 6, 32 if binding.get_host_cpu_features().get("avx512f") else 16


@intrinsic
def _multiply_tile(typing_context: Any, left: Any, right: Any, out: Any, column: Any) -> Any:
    """out[:_ROWS, column : column + _COLUMNS] = left[:_ROWS, : len(right)] @ right, whose rows are _COLUMNS long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3))
        floats, first_lane = ir.VectorType(ir.FloatType(), _COLUMNS), ir.VectorType(ir.IntType(32), _COLUMNS)(None)

        def item(array: Any, row: Any, column: Any) -> Any:
            row_start = builder.mul(row, builder.extract_value(array.shape, 1))
            return builder.gep(array.data, [builder.add(row_start, column)])

        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(_ROWS)]
        with cgutils.for_range(builder, builder.extract_value(b.shape, 0)) as loop:
            across = builder.load(builder.bitcast(item(b, loop.index, cgutils.intp_t(0)), floats.as_pointer()), align=4)
            for row, total in enumerate(sums):
                value = builder.load(item(a, cgutils.intp_t(row), loop.index))
                lane = builder.insert_element(floats(None), value, cgutils.int32_t(0))
                product = builder.fmul(builder.shuffle_vector(lane, lane, first_lane), across, flags=["fast"])
                builder.store(builder.fadd(builder.load(total), product, flags=["fast"]), total)
        for row, total in enumerate(sums):
            place = builder.bitcast(item(c, cgutils.intp_t(row), arguments[3]), floats.as_pointer())
            builder.store(builder.load(total), place, align=4)

    return numba.void(left, right, out, column), generate


@inlined
def _exponentiate(scores: Floats, bits: NDArray[np.int32]) -> f32:
    """Replace scores by exp(score - the greatest), within 1e-5, and give their sum. `bits` is the same memory."""
    best = np.int32(-(1 << 31))
    for index in range(len(bits)):  # flipping a negative float's lower bits puts it in an integer's order
        best = max(best, np.int32(bits[index] ^ ((bits[index] >> 31) & 0x7FFFFFFF)))
    greatest, total = np.int32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(f32), f32(0)
    for index in range(len(scores)):
        power = max((scores[index] - greatest) * f32(math.log2(math.e)), f32(-60))
        whole = np.int32(power - f32(0.5))
        x = (power - f32(whole)) * f32(math.log(2))
        series = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))))
        scores[index] = series * np.int32((whole + 127) << 23).view(f32)
        total += scores[index]
    return total


@compiled
def attend(projected: Floats, bias: Floats, out: Floats) -> None:
    """One utterance: from `projected` (frames, 3, heads, size) to `out` (frames, heads, size).

    `bias` (heads, frames or more, frames or more) is added to the scores, unless it is empty.
    """
    frames, _, heads, size = projected.shape
    frame_tiles, size_tiles = -(-frames // _COLUMNS), -(-size // _COLUMNS)
    keys, values = np.zeros((frame_tiles, size, _COLUMNS), f32), np.zeros((size_tiles, frames, _COLUMNS), f32)
    queries, scores = np.zeros((_ROWS, size), f32), np.zeros((_ROWS, frame_tiles * _COLUMNS), f32)
    mixed, totals, bits = np.empty((_ROWS, size_tiles * _COLUMNS), f32), np.empty(_ROWS, f32), scores.view(np.int32)
    for head in range(heads):
        for frame in range(frames):
            for index in range(size):
                keys[frame // _COLUMNS, index, frame % _COLUMNS] = projected[frame, 1, head, index]
            for tile in range(size_tiles):
                part = projected[frame, 2, head, tile * _COLUMNS : (tile + 1) * _COLUMNS]
                for index in range(len(part)):
                    values[tile, frame, index] = part[index]
        for first in range(0, frames, _ROWS):
            rows = min(_ROWS, frames - first)
            for row in range(rows):
                for index in range(size):
                    queries[row, index] = projected[first + row, 0, head, index]
            for tile in range(frame_tiles):
                _multiply_tile(queries, keys[tile], scores, tile * _COLUMNS)
            for row in range(rows):
                if len(bias):
                    for frame in range(frames):
                        scores[row, frame] += bias[head, first + row, frame]
                scores[row, frames:] = f32(-1e30)
                totals[row] = _exponentiate(scores[row], bits[row])
            for tile in range(size_tiles):
                _multiply_tile(scores, values[tile], mixed, tile * _COLUMNS)
            for row in range(rows):
                share = f32(1) / totals[row]
                for index in range(size):
                    out[first + row, head, index] = mixed[row, index] * share
