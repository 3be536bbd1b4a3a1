"""The cheapest alignment of two networks of words, with sclite's costs, its float32 sums and its way with ties."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

# An arc comes after those that lead to it. A JOIN ends a choice between two arcs, of which the first wins a tie.
ARC = np.dtype([("token", np.int32), ("first", np.int32), ("second", np.int32), ("gap", np.float32)])
EMPTY, JOIN = -1, -2  # in place of a token
SUBSTITUTION, GAP, OPTIONAL_GAP = 4.0, 3.0, 2.0

Arcs = NDArray[Any]
_DIAGONAL, _INSERTION, _DELETION = 0, 1, 2  # or, at a join, 1 for its second arc
_kernel = numba.njit(cache=True, nogil=True)


@_kernel
def _words_after(arcs: Arcs) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """After each arc, the fewest words that cost a whole gap and the most words; and how far back any arc looks."""
    fewest, most, reach = np.full(len(arcs), len(arcs)), np.full(len(arcs), 0), 1
    fewest[-1] = 0
    for index in range(len(arcs) - 1, 0, -1):
        arc = arcs[index]
        for earlier in arc.first, arc.second:
            fewest[earlier] = min(fewest[earlier], fewest[index] + (arc.gap == GAP))
            most[earlier] = max(most[earlier], most[index] + (arc.token >= 0))
            reach = max(reach, index - earlier)
    return fewest, most, reach


@_kernel
def _best_moves(said: Arcs, heard: Arcs, bound: float) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Two bits a cell, and where each row's column 0 would lie among them. A row has only the band of cells from
    which the end can be reached within the bound."""
    fewest_said, most_said, depth = _words_after(said)
    fewest_heard, most_heard, reach = _words_after(heard)
    infinity, depth = np.float32(np.inf), depth + 1
    costs = np.full((depth, len(heard)), infinity)  # the latest rows, in a ring
    starts, ends, origins = np.full(len(said), 0), np.full(len(said), 0), np.full(len(said), 0)
    moves, used = np.zeros(len(heard), np.uint8), 0

    def is_hopeless(row: int, column: int, cost: np.float32) -> bool:
        gaps = max(0, fewest_said[row] - most_heard[column], fewest_heard[column] - most_said[row])
        return bool(cost + GAP * gaps > bound)

    for row in range(len(said)):
        token, first, second, gap = said[row].token, said[row].first, said[row].second, said[row].gap
        here, above, other = costs[row % depth], costs[first % depth], costs[second % depth]
        if row >= depth:
            here[starts[row - depth] : ends[row - depth]] = infinity
        if used + len(heard) > 4 * len(moves):
            moves = np.concatenate((moves, np.zeros_like(moves)))
        start, end = min(starts[first], starts[second]), max(ends[first], ends[second]) + reach
        origins[row], column, cost = used - start, start, infinity
        while column < min(end, len(heard)):
            arc = heard[column]
            if row and token == JOIN:
                cost, move = min(above[column], other[column]), int(other[column] < above[column])
            elif column == 0:
                cost, move = above[0] + gap if row else np.float32(0), _DELETION
            elif arc.token == JOIN:
                cost, move = min(here[arc.first], here[arc.second]), int(here[arc.second] < here[arc.first])
            else:
                earlier = np.uint32(arc.first)
                mismatch = SUBSTITUTION if token != arc.token else 1.0 if token == EMPTY else 0.0
                diagonal, deletion = above[earlier] + np.float32(mismatch), above[column] + gap
                insertion = here[earlier] + arc.gap
                if row == 0:
                    diagonal = deletion = infinity
                cost = min(min(diagonal, deletion), insertion)
                move = (diagonal > cost) * (_INSERTION + (insertion > cost))
            here[np.uint32(column)] = cost
            moves[np.uint64(used >> 2)] |= move << 2 * (used & 3)
            if column + reach >= end and not is_hopeless(row, column, cost):
                end = column + reach + 1
            column, used = column + 1, used + 1
        while start < column and is_hopeless(row, start, here[start]):
            here[start], start = infinity, start + 1
        while start < column and is_hopeless(row, column - 1, here[column - 1]):
            here[column - 1], column = infinity, column - 1
        starts[row], ends[row] = (start, column) if start < column else (len(heard), 0)
    return moves, origins


@_kernel
def cheapest_alignment(said: Arcs, heard: Arcs, bound: float) -> NDArray[np.int64]:
    """(steps, 2): the arcs that are paired, with 0 for a gap. Some alignment must cost no more than the bound."""
    moves, origins = _best_moves(said, heard, bound)
    steps, step = np.full((len(said) + len(heard), 2), 0), len(said) + len(heard)
    row, column = len(said) - 1, len(heard) - 1
    while row or column:
        cell = origins[row] + column
        move = moves[cell >> 2] >> 2 * (cell & 3) & 3
        if row and said[row].token == JOIN:
            row = said[row].second if move else said[row].first
        elif column and heard[column].token == JOIN:
            column = heard[column].second if move else heard[column].first
        else:
            step -= 1
            if move != _INSERTION:
                steps[step, 0], row = row, said[row].first
            if move != _DELETION:
                steps[step, 1], column = column, heard[column].first
    return steps[step:]
