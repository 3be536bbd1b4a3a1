"""The standard topology's forward-backward with rescaling, and the dense passes around it.

The kernels that call each other share this file, because Numba's cache misses changes in another one.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

# Added to every forward cell. It exceeds what underflow can take, so the forward sum is an upper bound.
FLOOR = 1e-290
# How far the backward sum, a lower bound, may fall short of it before logarithms are needed.
TOLERANCE = 1e-10
LANES = 8  # rows are padded to whole SIMD registers

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in a float64's low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10

# Reordering sums lets loops vectorise. The other fast-math flags would break -inf and NaN.
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "nsz", "contract"})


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
    normalisers: Doubles  # (utterances, padded frames) logsumexp of each frame of logits


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _exp(x: float) -> float:
    """e^x to float64 precision, and 0 below e^-708. Unlike libm's, it vectorises."""
    clamped = -708.0 if x < -708.0 else (709.0 if x > 709.0 else x)
    shifted = clamped * 1.4426950408889634 + _ROUNDER
    octaves = shifted - _ROUNDER
    remainder = clamped - octaves * _LN2_HIGH - octaves * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * remainder + coefficient
    power_of_two = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708.0 else series * power_of_two


@_kernel
def row_width(label_count: int) -> int:
    """Room for the labels and one more, in whole SIMD registers."""
    return (label_count // LANES + 1) * LANES


@_kernel
def _fill_normalisers(batch: Batch, n: int, normalisers: Doubles) -> None:
    rows = batch.rows
    for frame in range(batch.frame_counts[n]):
        row = np.uint64(n * batch.utterance_step + frame * batch.frame_step)
        # float64 has the range to shift by any ordinary logit, which saves a pass to find the largest.
        shift, total = np.float64(rows[row, batch.blank]), 0.0
        for column in range(rows.shape[1]):
            total += _exp(rows[row, column] - shift)
        if not total < 1e300:
            shift = np.float64(rows[row].max())
            total = np.exp(rows[row] - shift).sum()
        normalisers[frame] = shift + math.log(total)


@_kernel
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


@_kernel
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
    scales, blank_emissions = np.empty(frames), emissions[:, width - 1].copy()
    emissions[:, width - 1] = 0.0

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
    blanks[:] = 0.0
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
        for j in range(width):
            kept[j] = backward[j] * kept[j] + 1e-30
    for frame in range(frames):
        for j in range(width):
            occupancy[frame, j] = forward[frame, j]
    backward_over_forward = blanks[0] + emitted[0]  # the true sum lies between the two
    log_likelihood = log_scale + math.log(pending_scale) + math.log(ending)
    return log_likelihood, abs(backward_over_forward - 1.0) < TOLERANCE


@_kernel
def fill_posteriors(batch: Batch, utterances: Integers, result: Posteriors) -> None:
    """Run the rescaled forward-backward for the given utterances of the batch."""
    scratch = np.empty((2, batch.frame_counts.max() * result.occupancies.shape[2]))
    for n in utterances:
        labels = batch.labels[batch.label_offsets[n] : batch.label_offsets[n + 1]]
        frames, width = batch.frame_counts[n], row_width(len(labels))
        emissions = scratch[0][: frames * width].reshape(frames, width)
        forward = scratch[1][: frames * width].reshape(frames, width)
        shift = _fill_emissions(batch, n, labels, emissions)
        if batch.from_logits:
            _fill_normalisers(batch, n, result.normalisers[n])
            shift -= result.normalisers[n, :frames].sum()
        total, result.accurate[n] = _rescaled_forward_backward(emissions, labels, forward, result.occupancies[n])
        result.log_likelihoods[n] = total + shift


@_kernel
def fill_gradient(
    batch: Batch, utterances: Integers, posteriors: Posteriors, weights: Doubles, gradient: Floats
) -> None:
    """Write the gradient of sum(weights * losses) to the given utterances' rows, padding included."""
    rows, occupancies = batch.rows, posteriors.occupancies
    for n in utterances:
        labels, weight = batch.labels[batch.label_offsets[n] : batch.label_offsets[n + 1]], weights[n]
        frames = 0 if posteriors.log_likelihoods[n] == -np.inf else batch.frame_counts[n]
        for frame in range(occupancies.shape[1]):
            row = np.uint64(n * batch.utterance_step + frame * batch.frame_step)
            if batch.from_logits and frame < frames:
                normaliser = posteriors.normalisers[n, frame]
                for column in range(rows.shape[1]):
                    gradient[row, column] = weight * _exp(rows[row, column] - normaliser)
            else:
                for column in range(rows.shape[1]):
                    gradient[row, column] = 0.0
            if frame < frames:
                on_labels = 0.0
                for j in range(len(labels)):
                    on_labels += occupancies[n, frame, j]
                    gradient[row, np.uint64(labels[j])] -= weight * occupancies[n, frame, j]
                gradient[row, batch.blank] -= weight * (1.0 - on_labels)
