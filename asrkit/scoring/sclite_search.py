"""The cheapest alignment of two networks of words, with sclite's costs, its float32 sums and its way with ties."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import helper_with, kernel_with

# An arc comes after those that lead to it. A JOIN ends a choice between two arcs, of which the first wins a tie.
# Arcs point back by distance, so that a word's arcs are the same bytes wherever it stands.
ARC = np.dtype([("token", np.int32), ("first", np.int32), ("second", np.int32), ("gap", np.float32)])
EMPTY, JOIN = -1, -2  # in place of a token
SUBSTITUTION, GAP, OPTIONAL_GAP = 4.0, 3.0, 2.0

Arcs = NDArray[Any]
Costs = NDArray[np.float32]
Moves = NDArray[np.uint8]
_DIAGONAL, _INSERTION, _DELETION = 0, 1, 2  # or, at a join, 1 for its second arc
_kernel, _helper = kernel_with(), helper_with()


@_helper
def _words_after(arcs: Arcs) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """After each arc, the fewest words that cost a whole gap and the most words; and how far back any arc looks."""
    fewest, most, reach = np.full(len(arcs), len(arcs)), np.zeros(len(arcs), np.int64), 1
    fewest[-1] = 0
    for index in range(len(arcs) - 1, 0, -1):
        arc = arcs[index]
        for earlier in index - arc.first, index - arc.second:
            fewest[earlier] = min(fewest[earlier], fewest[index] + (arc.gap == GAP))
            most[earlier] = max(most[earlier], most[index] + (arc.token >= 0))
            reach = max(reach, index - earlier)
    return fewest, most, reach


@_helper
def _fill(here: Costs, moves: Moves, above: Costs, said: Any, heard: Arcs, start: int, stop: int) -> None:
    """Some columns of a word's row. Unsigned indices and plain comparisons spare the checks for signs and NaN."""
    token, gap, match = said.token, said.gap, np.float32(said.token == EMPTY)
    if start == 0:
        here[0], moves[0], start = above[0] + gap, _DELETION, 1
    cost = here[start - 1]
    for column in range(np.uint32(start), np.uint32(stop)):
        arc = heard[column]
        first = np.uint32(column - arc.first)
        if arc.token == JOIN:
            second = np.uint32(column - arc.second)
            cost, moves[column] = min(here[first], here[second]), here[second] < here[first]
        else:
            if arc.first != 1:
                cost = here[first]
            diagonal = above[first] + (match if token == arc.token else np.float32(SUBSTITUTION))
            deletion, insertion = above[column] + gap, cost + arc.gap
            cost = diagonal if diagonal < deletion else deletion
            cost = cost if cost < insertion else insertion
            moves[column] = (diagonal > cost) << (insertion > cost)
        here[column] = cost


@_helper
def _best_moves(said: Arcs, heard: Arcs, bound: float) -> tuple[Moves, NDArray[np.int64]]:
    """Four cells a byte, and the byte where each row's column 0 would lie. A row has only the band of cells from
    which the end can be reached within the bound."""
    fewest_said, most_said, depth = _words_after(said)
    fewest_heard, most_heard, reach = _words_after(heard)
    infinity, depth, rows, columns = np.float32(np.inf), depth + 1, len(said), len(heard)
    costs, nothing = np.full((depth, columns), infinity), np.full(columns, infinity)  # the latest rows, in a ring
    starts, stops, origins = np.zeros(rows, np.int64), np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    moves, packed, used = np.zeros(columns + 3, np.uint8), np.zeros(columns, np.uint8), 0

    def is_hopeless(row: int, column: int) -> bool:
        gaps = max(0, fewest_said[row] - most_heard[column], fewest_heard[column] - most_said[row])
        return bool(costs[row % depth, column] + GAP * gaps > bound)

    for row in range(rows):
        arc, here = said[row], costs[row % depth]
        first, second = row - arc.first, row - arc.second
        above, other = costs[first % depth] if row else nothing, costs[second % depth]
        if row >= depth:
            here[starts[row - depth] : stops[row - depth]] = infinity
        start, stop = min(starts[first], starts[second]), max(stops[first], stops[second])
        if row == 0:
            here[0], stop = 0, columns
            _fill(here, moves, above, arc, heard, 1, stop)
        elif arc.token == JOIN:
            for column in range(start, stop):
                here[column], moves[column] = min(above[column], other[column]), other[column] < above[column]
        else:
            done = start
            while done < min(stop + reach, columns):  # insertions may carry the band further right
                filled, done = done, min(stop + reach, columns)
                _fill(here, moves, above, arc, heard, filled, done)
                for column in range(max(stop, filled), done):
                    stop = stop if is_hopeless(row, column) else column + 1
            here[stop:done] = infinity
        while start < stop and is_hopeless(row, start):
            here[start], start = infinity, start + 1
        while start < stop and is_hopeless(row, stop - 1):
            here[stop - 1], stop = infinity, stop - 1
        starts[row], stops[row] = (start, stop) if start < stop else (columns, 0)

        if used + columns > len(packed):
            packed = np.concatenate((packed, np.empty_like(packed)))
        cells, size = moves[start // 4 * 4 :], max(0, (stop + 3) // 4 - start // 4)
        room, origins[row], used = packed[used:], used - start // 4, used + size
        for at in range(size):
            room[at] = cells[4 * at] | cells[4 * at + 1] << 2 | cells[4 * at + 2] << 4 | cells[4 * at + 3] << 6
    return packed, origins


@_kernel
def find_errors(said: Arcs, heard: Arcs, bound: float, errors: NDArray[np.int32]) -> tuple[int, int]:
    """Fill the end of errors (arcs, 2) with the tokens that differ, EMPTY for a gap. Some alignment must cost no more
    than the bound. Returns where they start, and the number of reference tokens."""
    moves, origins = _best_moves(said, heard, bound)
    row, column, start, tokens = len(said) - 1, len(heard) - 1, len(errors), 0
    while row or column:
        move = moves[origins[row] + column // 4] >> 2 * (column % 4) & 3
        left, right = said[row], heard[column]
        if row and left.token == JOIN:
            row -= left.second if move else left.first
        elif column and right.token == JOIN:
            column -= right.second if move else right.first
        else:
            written, recognised = EMPTY, EMPTY
            if move != _INSERTION:
                written, row = left.token, row - left.first
            if move != _DELETION:
                recognised, column = right.token, column - right.first
            if move != _DIAGONAL and (left.gap if move == _DELETION else right.gap) == OPTIONAL_GAP:
                written = recognised = max(written, recognised)  # an optional word that is unmatched matches itself
            tokens += written != EMPTY
            if written != recognised:
                start -= 1
                errors[start, 0], errors[start, 1] = written, recognised
    return start, tokens
