"""The best path through a graph, and the frames that it gives to each label."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.graph import JUNCTION, Graph
from asrkit.kernels import inlined, kernel_with


class Span(NamedTuple):
    """The frames of one label."""

    start: int
    end: int  # exclusive
    score: float  # the label's mean log-probability over them


@inlined
def _best_arc(graph: Graph, state: int, scores: NDArray[np.float64]) -> tuple[float, int]:
    first, best, choice = graph.first_arc[state], -np.inf, 0
    for arc in range(first, graph.first_arc[state + 1]):
        arriving = scores[graph.sources[arc]] + graph.weights[arc]
        if arriving > best:
            best, choice = arriving, arc - first
    return best, choice


@kernel_with()
def viterbi(scores: NDArray[np.floating[Any]], graph: Graph) -> tuple[float, NDArray[np.int64]]:
    """The best path's score and states, for scores (frames >= 1, tokens). Only a junction has over 256 arcs in."""
    frames, states = len(scores), len(graph.tokens)
    emitting = states
    while graph.tokens[emitting - 1] == JUNCTION:
        emitting -= 1
    choices = np.empty((frames, emitting), dtype=np.uint8)
    junction_choices = np.empty((frames, states - emitting), dtype=np.int32)
    before, now = np.full(states, -np.inf), np.full(states, -np.inf)
    for state in range(emitting):
        before[state] = graph.initial[state] + scores[0, graph.tokens[state]]
    for frame in range(1, frames):
        for state in range(emitting, states):
            before[state], junction_choices[frame, state - emitting] = _best_arc(graph, state, before)
        for state in range(emitting):
            best, choices[frame, state] = _best_arc(graph, state, before)
            now[state] = best + scores[frame, graph.tokens[state]]
        before, now = now, before
    path, total = np.zeros(frames, np.int64), -np.inf
    for state in range(emitting):
        ending = before[state] + graph.final[state]
        if not (ending <= total or np.isnan(total)):  # as with argmax, the first NaN wins
            path[-1], total = state, ending
    for frame in range(frames - 1, 0, -1):
        source = graph.sources[graph.first_arc[path[frame]] + choices[frame, path[frame]]]
        while source >= emitting:
            source = graph.sources[graph.first_arc[source] + junction_choices[frame, source - emitting]]
        path[frame - 1] = source
    return total, path


def spans_of_runs(runs: NDArray[np.int64], frame_scores: NDArray[Any]) -> list[Span]:
    """A span for each run of equal values, other than runs of -1."""
    bounds = np.flatnonzero(np.diff(runs, prepend=-2, append=-2)).tolist()
    totals = np.concatenate([[0.0], np.cumsum(frame_scores, dtype=np.float64)]).tolist()
    return [
        Span(start, end, (totals[end] - totals[start]) / (end - start))
        for start, end in pairwise(bounds)
        if runs[start] != -1
    ]
