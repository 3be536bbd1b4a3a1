"""The standard topology's forward-backward with rescaling, and the dense passes around it.

The kernels that call each other share this file, because Numba's cache misses changes in another one.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import helper_with, kernel_with

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

# Added to every forward cell. It exceeds what underflow can take, so the forward sum is an upper bound.
FLOOR = 1e-290
# How far the backward sum, a lower bound, may fall short of it before logarithms are needed.
TOLERANCE = 1e-10
LANES = 8  # rows are padded to whole SIMD registers

_BLOCK_SCORES = 4096  # the dense passes take whole rows, about this many scores at a time

# Reordering sums lets loops vectorise. The other fast-math flags would break -inf and NaN.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "nsz", "contract"}}
_kernel, _helper = kernel_with(**_OPTIONS), helper_with(**_OPTIONS)


class Batch(NamedTuple):
    """Frame t of utterance n is row `n * utterance_step + t * frame_step`, for either memory order."""

    rows: Floats  # (utterances * padded frames, vocabulary)
    utterance_step: int
    frame_step: int
    frame_counts: Integers  # (utterances,)
    labels: Integers  # all transcripts, end to end
    label_offsets: Integers  # (utterances + 1,)
    blank: int
    from_logits: bool


class Posteriors(NamedTuple):
    """What the gradient needs."""

    log_likelihoods: Doubles  # (utterances,)
    accurate: NDArray[np.bool_]  # (utterances,) whether rescaling was enough
    occupancies: Floats  # (utterances, padded frames, row_width) of each label; the blank has the rest
    totals: Doubles  # (rows,) from logits, see fill_totals
    normalisers: Doubles  # (rows,)


def _exp(x: float) -> float:
    """e^x in x's own precision, and 0 where that would be denormal. Unlike libm's, it vectorises."""
    raise NotImplementedError("only kernels can call this")


@numba.extending.overload(_exp, jit_options={"fastmath": {"contract"}})
def _compile_exp(x: Any) -> Any:
    real: Any = np.float32 if x.bitwidth == 32 else np.float64
    integer: Any = np.int32 if x.bitwidth == 32 else np.int64
    terms, lowest, highest = (8, real(-87), real(88)) if x.bitwidth == 32 else (14, real(-708), real(709))
    taylor = [real(1 / math.factorial(power)) for power in range(terms)]
    pairs = tuple(zip(taylor[-2::-2], taylor[::-2], strict=True))  # even and odd, highest first
    mantissa_bits, exponent_bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    rounder = real(1.5 * 2.0**mantissa_bits)  # adding this leaves the nearest integer in the low bits
    log2_e, ln2_high, ln2_low = real(1 / math.log(2)), real(0.693359375), real(-2.1219444005469057e-4)

    def exp(x: Any) -> Any:
        clamped = lowest if x < lowest else (highest if x > highest else x)
        shifted = clamped * log2_e + rounder
        octaves = shifted - rounder
        remainder = clamped - octaves * ln2_high - octaves * ln2_low
        even, odd = pairs[0]  # two short chains of multiplications run side by side
        for even_term, odd_term in pairs[1:]:
            even, odd = even * (remainder * remainder) + even_term, odd * (remainder * remainder) + odd_term
        power_of_two = integer((real(shifted).view(integer) + exponent_bias) << mantissa_bits).view(real)
        return real(0) if x < lowest else (even + odd * remainder) * power_of_two

    return exp


@_helper
def _fill_exp(rows: Floats, out_rows: Floats) -> None:
    values, out = rows.ravel(), out_rows.ravel()
    for index in range(len(values)):
        out[index] = _exp(values[index])


@_helper
def _fill_zeros(rows: Floats) -> None:
    out = rows.ravel()
    for index in range(len(out)):
        out[index] = 0.0


@_helper
def row_width(label_count: int) -> int:
    """Room for the labels and one more, in whole SIMD registers."""
    return (label_count // LANES + 1) * LANES


@_helper
def _is_in_range(total: float) -> bool:
    """Whether a row's exponentials can be summed without first subtracting its largest, as nearly all can."""
    return 1e-20 < total < 1e30


@_kernel
def fill_totals(rows: Floats, totals: Doubles, normalisers: Doubles) -> None:
    """Each row's sum of exponentials as it comes, and the true logarithm of that sum."""
    vocabulary = rows.shape[1]
    exponentials = np.empty((_BLOCK_SCORES // vocabulary + 1, vocabulary), dtype=rows.dtype)
    for first in range(0, len(rows), len(exponentials)):
        block = rows[first : first + len(exponentials)]
        _fill_exp(block, exponentials)
        for row in range(len(block)):
            total = 0.0
            for column in range(vocabulary):
                total += exponentials[row, column]
            totals[first + row] = total
    for row in range(len(rows)):
        if _is_in_range(totals[row]):
            normalisers[row] = math.log(totals[row])
        else:
            peak, total = -np.inf, 0.0
            for column in range(vocabulary):
                peak = rows[row, column] if rows[row, column] > peak else peak
            for column in range(vocabulary):
                total += math.exp(rows[row, column] - peak)
            normalisers[row] = peak + math.log(total)


@_helper
def _fill_emissions(batch: Batch, n: int, labels: Integers, emissions: Doubles) -> float:
    """Write probabilities: the labels', zeros, and last the blank's. Return the log of the factor omitted."""
    rows, shift = batch.rows, 0.0
    frames, width = emissions.shape
    peaks = np.empty(frames)
    for frame in range(frames):
        row = np.uint64(n * batch.utterance_step + frame * batch.frame_step)
        blank = np.float64(rows[row, batch.blank])
        peak = blank if blank > -1e300 else -1e300
        for j in range(len(labels)):
            score = emissions[frame, j] = rows[row, np.uint64(labels[j])]
            peak = score if score > peak else peak
        for j in range(len(labels), width - 1):
            emissions[frame, j] = -np.inf
        emissions[frame, width - 1], peaks[frame] = blank, peak
    for frame in range(frames):
        peak = peaks[frame]
        for j in range(width):
            emissions[frame, j] = _exp(emissions[frame, j] - peak)
        shift += peak
    return shift


@_helper
def _rescaled_forward_backward(
    emissions: Doubles, labels: Integers, forward: Doubles, occupancy: Floats
) -> tuple[float, bool]:
    """Fill occupancy; return the log-likelihood and whether it is accurate. Blank j comes before label j.

    LLVM vectorises a loop only if it can cheaply rule out overlap: hence short loops and separate arrays.
    """
    frames, width = emissions.shape
    count = len(labels)
    can_skip = np.zeros(width + 1)
    for j in range(1, count):
        can_skip[j] = labels[j] != labels[j - 1]
    scales, blank_emissions = np.empty(frames), np.empty(frames)
    for frame in range(frames):
        blank_emissions[frame], emissions[frame, width - 1] = emissions[frame, width - 1], 0.0

    blanks, before, after = np.zeros(width + 1), np.zeros(width + 1), np.zeros(width + 1)  # label j at j + 1
    blanks[0], total = 1.0, 1.0
    log_scale, pending_scale = 0.0, 1.0
    for frame in range(frames):
        pending_scale *= total
        if not 1e-10 < pending_scale < 1e10:  # one logarithm serves many frames
            log_scale, pending_scale = log_scale + math.log(pending_scale), 1.0
        scale = scales[frame] = 1.0 / total
        emission, kept, blank_emission = emissions[frame], forward[frame], blank_emissions[frame] * scale
        total = 0.0
        for j in range(width):
            label = (before[j + 1] + blanks[j] + can_skip[j] * before[j]) * (emission[j] * scale) + FLOOR
            blank = (blanks[j] + before[j]) * blank_emission + FLOOR
            kept[j], after[j + 1], blanks[j] = label, label, blank
            total += label + blank
        before, after = after, before
    ending = blanks[count] + before[count]

    # With the forward pass's scales and a start of 1 / ending, forward * backward is the occupancy itself.
    # The small constants here only keep slow denormal numbers out.
    backward, emitted = np.empty(width), np.zeros(width + 1)  # label j at j, without and with its emission
    blanks = np.zeros(width + 1)
    blanks[count] = 1.0 / ending
    for frame in range(frames - 1, -1, -1):
        scale = scales[frame]
        emission, kept, blank_emission = emissions[frame], forward[frame], blank_emissions[frame] * scale
        for j in range(width):
            backward[j] = emitted[j] + blanks[j + 1] + can_skip[j + 1] * emitted[j + 1]
        for j in range(width):
            blanks[j] = (blanks[j] + emitted[j]) * blank_emission + FLOOR
        for j in range(width):
            emitted[j] = backward[j] * (emission[j] * scale) + FLOOR
        occupied = occupancy[frame]
        for j in range(width):
            occupied[j] = backward[j] * kept[j] + 1e-30
    backward_over_forward = blanks[0] + emitted[0]  # the true sum lies between the two
    log_likelihood = log_scale + math.log(pending_scale) + math.log(ending)
    return log_likelihood, abs(backward_over_forward - 1.0) < TOLERANCE


@_kernel
def fill_posteriors(batch: Batch, first: int, end: int, result: Posteriors) -> None:
    """Run the rescaled forward-backward for utterances first:end, on their scores as they are."""
    cells = result.occupancies.shape[1] * result.occupancies.shape[2]
    for_emissions, for_forward = np.empty(cells), np.empty(cells)
    for n in range(first, end):
        labels = batch.labels[batch.label_offsets[n] : batch.label_offsets[n + 1]]
        frames, width = batch.frame_counts[n], row_width(len(labels))
        emissions = for_emissions[: frames * width].reshape(frames, width)
        forward = for_forward[: frames * width].reshape(frames, width)
        shift = _fill_emissions(batch, n, labels, emissions)
        total, result.accurate[n] = _rescaled_forward_backward(emissions, labels, forward, result.occupancies[n])
        result.log_likelihoods[n] = total + shift


@_kernel
def subtract_normalisers(batch: Batch, result: Posteriors) -> None:
    """Every path crosses every frame once, so a log_softmax only shifts the log-likelihood."""
    for n in range(len(batch.frame_counts)):
        for frame in range(batch.frame_counts[n]):
            result.log_likelihoods[n] -= result.normalisers[n * batch.utterance_step + frame * batch.frame_step]


@_kernel
def fill_gradient(
    batch: Batch, first: int, end: int, posteriors: Posteriors, weights: Doubles, gradient: Floats
) -> None:
    """Write rows first:end of the gradient of sum(weights * losses)."""
    rows, labels, offsets, occupancies = batch.rows, batch.labels, batch.label_offsets, posteriors.occupancies
    utterances, padded_frames, _ = occupancies.shape
    real, block_rows = gradient.dtype.type, _BLOCK_SCORES // rows.shape[1] + 1
    for start in range(first, end, block_rows):
        stop = min(start + block_rows, end)
        if batch.from_logits:
            _fill_exp(rows[start:stop], gradient[start:stop])
        else:
            _fill_zeros(gradient[start:stop])
        for row in range(np.uint64(start), np.uint64(stop)):
            if batch.frame_step == 1:
                n, frame = divmod(np.uint32(row), np.uint32(padded_frames))
            else:
                frame, n = divmod(np.uint32(row), np.uint32(utterances))
            if frame >= batch.frame_counts[n] or posteriors.log_likelihoods[n] == -np.inf:
                for column in range(rows.shape[1]):
                    gradient[row, column] = 0.0
                continue
            weight = real(weights[n])
            if batch.from_logits and _is_in_range(posteriors.totals[row]):
                scale = real(weight / posteriors.totals[row])
                for column in range(rows.shape[1]):
                    gradient[row, column] *= scale
            elif batch.from_logits:
                for column in range(rows.shape[1]):
                    gradient[row, column] = weight * _exp(rows[row, column] - posteriors.normalisers[row])
            on_labels, offset = real(0), np.uint64(offsets[n])
            for j in range(np.uint64(offsets[n + 1]) - offset):
                on_labels += occupancies[n, frame, j]
                gradient[row, np.uint64(labels[offset + j])] -= weight * occupancies[n, frame, j]
            gradient[row, batch.blank] -= weight * (1.0 - on_labels)
