"""The alignments that framewise and Viterbi training learn from.

An alignment is kept as the times at which a graph's states begin, in seconds, with the end of the last. That way it
holds at any frame rate, and for an utterance that augmentation has stretched.
"""

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.graph import Graph, Integers
from asrkit.ctc.viterbi import viterbi

Bounds = NDArray[np.float64]  # (states + 1,)


def uniform_bounds(graph: Graph, seconds: float) -> Bounds:
    return np.linspace(0, seconds, len(graph.tokens) + 1)


def bounds_of_times(graph: Graph, times: NDArray[np.float64], seconds: float) -> Bounds:
    """From each label's start and end. Its states share its time, and a gap goes to a blank if there is one."""
    spelt = np.flatnonzero(graph.positions >= 0)
    starts, ends = np.zeros(len(graph.tokens)), np.full(len(graph.tokens), seconds)
    if len(spelt):
        cuts = np.linspace(times[:, 0], times[:, 1], len(spelt) // len(times) + 1, axis=1)
        starts[spelt], ends[spelt] = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    is_blank = graph.positions < 0
    inner = np.where(is_blank[:-1], starts[1:], np.where(is_blank[1:], ends[:-1], (ends[:-1] + starts[1:]) / 2))
    return np.maximum.accumulate(np.concatenate([[0.0], inner, [seconds]]))


def bounds_of_path(graph: Graph, states: Integers, frame_offset: float, frame_shift: float) -> Bounds:
    return frame_offset + frame_shift * np.searchsorted(states, np.arange(len(graph.tokens) + 1)).astype(np.float64)


def nearest_path(graph: Graph, bounds: Bounds, centres: NDArray[np.float64]) -> Integers:
    """The state at each frame's centre, moved as little as gives every label its frames."""
    distances = np.maximum(bounds[:-1] - centres[:, None], centres[:, None] - bounds[1:]).clip(min=0)
    unused = np.diff(bounds) < 1e-6
    states: Integers = viterbi(-distances - 1e-3 * unused, graph._replace(tokens=np.arange(len(graph.tokens))))[1]
    return states
