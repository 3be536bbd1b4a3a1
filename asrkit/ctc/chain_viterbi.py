"""Viterbi on the standard CTC chain: vectorised, pruned without loss, and in far less than quadratic memory.

A path's regret is how far it lies below each frame's best score, summed. Regret only grows, so a state whose regret is
over a budget cannot lie on a path that ends within it. A search that ends within its budget has therefore found the
best path, and one that loses every state tries again with a larger budget.

Only some frames' columns are kept. The way back from a known state recomputes the few states that can reach it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.graph import Integers
from asrkit.kernels import helper_with, kernel_with

Floats = NDArray[np.float64]
Scores = NDArray[np.floating[Any]]

_CELLS_KEPT_WHOLE = 100_000  # frames times labels
_FIRST_BUDGET = 0.05  # nats a frame, about what a good model's right transcript takes
_MOST_ATTEMPTS = 6  # before nothing is pruned
# A column is (2, places). Place i + 1 has label i and the blank before it, and place 0 is empty.
_BLANK, _LABEL = 0, 1

_FAST_MATH = {"nnan", "nsz", "reassoc"}
_kernel, _helper = kernel_with(fastmath=_FAST_MATH), helper_with(fastmath=_FAST_MATH)


@helper_with(fastmath={"reassoc"})
def _is_unusable(scores: Scores) -> bool:
    flat, total = scores.ravel(), scores.dtype.type(0)
    for index in range(len(flat)):  # this form vectorises
        total += flat[index]
    return not total < np.inf


@_helper
def _sweep(
    scores: Scores, blank: int, labels: Integers, skips: Floats, floors: Floats, columns: Floats, low: int, high: int
) -> tuple[int, int, int]:
    """Advance columns[0], which lives in low:high, through a ring of columns. Returns the frames done and the range."""
    one, slot, emitted = np.uint64(1), 0, np.empty(len(labels), scores.dtype)
    for frame in range(len(scores)):
        before, slot = slot, slot + 1 if slot + 1 < len(columns) else 0
        columns[before, _LABEL, low - 1] = columns[before, _LABEL, high] = columns[before, _BLANK, high] = -np.inf
        high = min(high + 1, len(labels))
        for place in range(np.uint64(low), np.uint64(high)):  # unsigned, or every index is tested for wrapping around
            emitted[place] = scores[frame, np.uint64(labels[place])]
        of_blank = scores[frame, blank]
        for place in range(np.uint64(low), np.uint64(high)):
            in_blank, earlier = columns[before, _BLANK, place], columns[before, _LABEL, place - one]
            entering = max(in_blank, earlier + skips[place])
            columns[slot, _LABEL, place] = max(columns[before, _LABEL, place], entering) + emitted[place]
            columns[slot, _BLANK, place] = max(in_blank, earlier) + of_blank
        while low < high and max(columns[slot, _BLANK, low], columns[slot, _LABEL, low]) < floors[frame]:
            low += 1
        while low < high and max(columns[slot, _BLANK, high - 1], columns[slot, _LABEL, high - 1]) < floors[frame]:
            high -= 1
        if low == high:
            return frame, low, high
    return len(scores), low, high


@_helper
def _kept_columns(
    scores: Scores,
    blank: int,
    labels: Integers,
    skips: Floats,
    floors: Floats,
    kept: Floats,
    ranges: Integers,
    step: int,
) -> int:
    """Fill in the column before every `step` frames, from the first. Returns the frames that had a live state."""
    ring = np.empty((2, 2, kept.shape[2]))
    for block in range(len(kept) - 1):
        low, high, frames = ranges[block, 0], ranges[block, 1], slice(block * step, (block + 1) * step)
        low = max(low, len(labels) - 2 - (len(scores) - block * step))  # any lower cannot reach the end
        if low >= high:
            return block * step
        _copy(kept[block], ring[0], low, high, 0)
        done, low, high = _sweep(scores[frames], blank, labels, skips, floors[frames], ring, low, high)
        if low == high:
            return int(block * step + done)
        _copy(ring[done % 2], kept[block + 1], low, high, 0)
        ranges[block + 1, 0], ranges[block + 1, 1] = low, high
    return len(scores) if ranges[-1, 1] >= len(labels) - 1 else len(scores) - 1


@_helper
def _copy(source: Floats, target: Floats, low: int, high: int, shift: int) -> None:
    for place in range(low, high):
        target[_BLANK, place - shift], target[_LABEL, place - shift] = source[_BLANK, place], source[_LABEL, place]


@_helper
def _search(
    scores: Scores, blank: int, labels: Integers, skips: Floats, kept: Floats, ranges: Integers, step: int
) -> bool:
    """Keep columns under ever larger budgets, until one reaches the end."""
    frames, bests, floors, total = len(scores), np.empty(len(scores)), np.empty(len(scores)), 0.0
    for frame in range(frames):
        best = scores[frame, 0]
        for column in range(scores.shape[1]):
            best = max(best, scores[frame, column])
        total += best
        bests[frame] = total
    budget = 50 + _FIRST_BUDGET * frames
    for attempt in range(_MOST_ATTEMPTS + 1):
        for frame in range(frames):
            floors[frame] = bests[frame] - budget if attempt < _MOST_ATTEMPTS else -np.inf
        reached = _kept_columns(scores, blank, labels, skips, floors, kept, ranges, step)
        if reached == frames:
            high, last = ranges[-1, 1], len(labels) - 1
            in_blank = kept[-1, _BLANK, last] if high > last else -np.inf
            if max(in_blank, kept[-1, _LABEL, last - 1] if ranges[-1, 0] < last else -np.inf) >= floors[-1]:
                return True
        budget *= max(4, 2 * frames / (reached + 1))
    return False


@_helper
def _best_states(scores: Scores, targets: Integers, blank: int, states: Integers) -> float:
    """Fill in each frame's state, 2i for the blank before target i and 2i + 1 for the target, and return the score."""
    frames, last = len(scores), len(targets) + 1
    labels, skips = np.empty(last + 1, np.int64), np.empty(last + 1)
    labels[0], skips[0], labels[last], skips[last] = blank, 0.0, blank, 0.0  # the last place has only its blank
    for place in range(1, last):
        labels[place] = targets[place - 1]
        skips[place] = -np.inf if labels[place] == labels[place - 1] else 0.0
    is_small = frames * last <= _CELLS_KEPT_WHOLE
    step = frames if is_small else min(frames, int((frames * last) ** (1 / 3)) + 1)  # balances the two memories
    blocks, unpruned = -(-frames // step), np.empty(step)
    for frame in range(step):
        unpruned[frame] = -np.inf
    kept, ranges = np.empty((blocks + 1, 2, last + 2)), np.empty((blocks + 1, 2), np.int64)
    kept[0, _BLANK, 1], kept[0, _LABEL, 1], ranges[0, 0], ranges[0, 1] = 0.0, -np.inf, 1, 2
    if not (is_small or _search(scores, blank, labels, skips, kept, ranges, step)):
        return -np.inf

    columns = np.empty((step + 1, 2, min(step + 1, last) + 4))
    place, kind, total = last, _BLANK, -np.inf
    for block in range(blocks - 1, -1, -1):
        first, end = block * step, min(frames, (block + 1) * step)
        shift = max(0, place - step - 2)
        low, high = max(ranges[block, 0], shift + 1), min(ranges[block, 1], place + 1)
        _copy(kept[block], columns[0], low, high, shift)
        near = slice(shift, place + 1)
        for row in range(len(columns)):
            columns[row, _LABEL, low - shift - 1] = -np.inf
        high = _sweep(
            scores[first:end], blank, labels[near], skips[near], unpruned, columns, low - shift, high - shift
        )[2]
        if end == frames:
            column = columns[end - first]
            total = column[_BLANK, place - shift] if high > place - shift else -np.inf
            if high >= place - shift and column[_LABEL, place - shift - 1] > total:
                place, kind, total = place - 1, _LABEL, column[_LABEL, place - shift - 1]
            if total == -np.inf:
                return total
        for frame in range(end - 1, first - 1, -1):
            states[frame] = 2 * (place - 1) + kind
            row, at = frame - first, place - shift
            in_blank, earlier = columns[row, _BLANK, at], columns[row, _LABEL, at - 1]
            earlier += skips[place] if kind == _LABEL else 0.0
            if kind == _BLANK or columns[row, _LABEL, at] < max(in_blank, earlier):
                place, kind = (place - 1, _LABEL) if earlier > in_blank else (place, _BLANK)
    return total


@_kernel
def best_chain_path(scores: Scores, targets: Integers, blank: int, found: Integers, frame_scores: Floats) -> float:
    """Fill in (2, frames) tokens and places among the targets, which are -1 for a blank, and each frame's score.

    Returns the path's score. That is -inf if there is none, or if a score is NaN or a target is no label.
    """
    usable = 0 <= blank < scores.shape[1] and len(targets) <= len(scores) and not _is_unusable(scores)
    for target in targets:
        usable &= 0 <= target < scores.shape[1] and target != blank
    if not (usable and len(scores)):
        return 0.0 if usable else -np.inf
    total = _best_states(scores, targets, blank, found[1])
    if total > -np.inf:
        for frame in range(len(scores)):
            place, kind = divmod(found[1, frame], 2)
            found[0, frame], found[1, frame] = (targets[place], place) if kind == _LABEL else (blank, -1)
            frame_scores[frame] = scores[frame, found[0, frame]]
    return float(total)
