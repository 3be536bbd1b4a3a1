"""The best path through a graph, and the frames that it gives to each label."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from asrkit.ctc.graph import JUNCTION, Graph
from asrkit.ctc.topology import Topology, check_labels

MOST_TRELLIS_CELLS = 4_000_000_000  # frames times states, at one byte each


class Span(NamedTuple):
    """The frames of one label."""

    start: int
    end: int  # exclusive
    score: float  # the label's mean log-probability over them


class Alignment(NamedTuple):
    path: NDArray[np.int64]  # (frames,) token ids, blanks included
    score: float  # the sum of the path's log-probabilities
    spans: list[Span]  # one a label


@numba.njit(cache=True, nogil=True, inline="always")
def _best_arc(graph: Graph, state: int, scores: NDArray[np.float64]) -> tuple[float, int]:
    first, best, choice = graph.first_arc[state], -np.inf, 0
    for arc in range(first, graph.first_arc[state + 1]):
        arriving = scores[graph.sources[arc]] + graph.weights[arc]
        if arriving > best:
            best, choice = arriving, arc - first
    return best, choice


@numba.njit(cache=True, nogil=True)
def viterbi(scores: NDArray[np.floating[Any]], graph: Graph) -> tuple[float, NDArray[np.int64]]:
    """The best path's score and states, for scores (frames >= 1, tokens). Only a junction has over 256 arcs in."""
    frames, states = len(scores), len(graph.tokens)
    emitting = states - np.count_nonzero(graph.tokens == JUNCTION)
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
    endings = (before + graph.final)[:emitting]
    path = np.full(frames, endings.argmax())
    for frame in range(frames - 1, 0, -1):
        source = graph.sources[graph.first_arc[path[frame]] + choices[frame, path[frame]]]
        while source >= emitting:
            source = graph.sources[graph.first_arc[source] + junction_choices[frame, source - emitting]]
        path[frame - 1] = source
    return endings.max(), path


def spans_of_runs(runs: NDArray[np.int64], frame_scores: NDArray[Any]) -> list[Span]:
    """A span for each run of equal values, other than runs of -1."""
    bounds = np.flatnonzero(np.diff(runs, prepend=-2, append=-2)).tolist()
    totals = np.concatenate([[0.0], np.cumsum(frame_scores, dtype=np.float64)]).tolist()
    return [
        Span(start, end, (totals[end] - totals[start]) / (end - start))
        for start, end in pairwise(bounds)
        if runs[start] != -1
    ]


def align_labels(scores: NDArray[Any], labels: NDArray[np.int64], topology: Topology) -> Alignment:
    """The best path through scores (frames, outputs) that spells the labels. ValueError says why there is none."""
    if len(scores) < (needed := topology.frames_needed(labels)):
        raise ValueError(f"{len(labels)} labels need {needed} frames, but there are {len(scores)}")
    if len(scores) == 0:
        return Alignment(np.empty(0, dtype=np.int64), 0.0, [])
    graph = topology.graph(labels)
    if len(scores) * len(graph.tokens) > MOST_TRELLIS_CELLS:
        raise ValueError(f"{len(scores)} frames by {len(labels)} labels is too large a trellis; cut it into segments")
    scores = np.ascontiguousarray(scores, dtype=np.float64 if scores.dtype == np.float64 else np.float32)
    score, states = viterbi(scores, graph)
    if not score > -np.inf or np.isnan(scores).any():
        raise ValueError("log_probs hold NaN, or every path that spells the targets has probability zero")
    path = graph.tokens[states]
    return Alignment(path, score, spans_of_runs(graph.positions[states], scores[np.arange(len(path)), path]))


_standard_topology = lru_cache(maxsize=8)(Topology)


def forced_align(log_probs: ArrayLike, targets: ArrayLike, blank: int = 0) -> Alignment:
    """The likeliest CTC path through log_probs (frames, vocabulary) that spells targets (labels,)."""
    scores, labels = (
        np.asarray(array.detach().cpu() if hasattr(array, "detach") else array) for array in (log_probs, targets)
    )
    if scores.ndim != 2 or labels.ndim != 1:
        raise ValueError(f"expected shapes (frames, vocabulary) and (labels,), not {scores.shape} and {labels.shape}")
    labels = labels.astype(np.int64)
    check_labels(labels, scores.shape[1], blank)
    return align_labels(scores, labels, _standard_topology(scores.shape[1], int(blank)))
