"""Forward-backward over any graph, in logarithms: slower than rescaling, and accurate for all scores."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.graph import Graph
from asrkit.kernels import helper_with, kernel_with


@helper_with()
def _log_add(a: float, b: float) -> float:
    if a < b:
        a, b = b, a
    if b == -np.inf or a - b > 40.0:  # e^-40 is below float64's precision
        return a
    return a + math.log1p(math.exp(b - a))


@kernel_with()
def forward_backward(scores: NDArray[np.floating[Any]], graph: Graph) -> tuple[float, NDArray[np.float64]]:
    """Sum over paths through scores (frames >= 1, tokens).

    Returns the log of the sum, and each state's occupancy (frames, states): all zero if there is no path.
    """
    frames, states = len(scores), len(graph.tokens)
    forward = np.empty((frames, states))
    for state in range(states):
        forward[0, state] = graph.initial[state] + scores[0, graph.tokens[state]]
    for frame in range(1, frames):
        for state in range(states):
            arriving = -np.inf
            for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
                arriving = _log_add(arriving, forward[frame - 1, graph.sources[arc]] + graph.weights[arc])
            forward[frame, state] = arriving + scores[frame, graph.tokens[state]]
    total = -np.inf
    for state in range(states):
        total = _log_add(total, forward[frames - 1, state] + graph.final[state])

    occupancy = np.zeros((frames, states))
    if total == -np.inf:
        return total, occupancy
    backward, earlier = graph.final.copy(), np.empty(states)
    for frame in range(frames - 1, -1, -1):
        earlier[:] = -np.inf
        for state in range(states):
            log_occupancy = forward[frame, state] + backward[state] - total
            if log_occupancy < -60.0:  # all paths through this cell together are negligible
                continue
            occupancy[frame, state] = math.exp(log_occupancy)
            leaving = backward[state] + scores[frame, graph.tokens[state]]
            for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
                source = graph.sources[arc]
                earlier[source] = _log_add(earlier[source], leaving + graph.weights[arc])
        backward, earlier = earlier, backward
    return total, occupancy


@kernel_with()
def add_token_occupancy(scores: NDArray[np.floating[Any]], graph: Graph, out: NDArray[np.floating[Any]]) -> float:
    """Add each state's occupancy to its token's column of `out`, and return the log of the sum over paths."""
    total, occupancy = forward_backward(scores, graph)
    for frame in range(len(scores)):
        for state in range(len(graph.tokens)):
            out[frame, graph.tokens[state]] += occupancy[frame, state]
    return float(total)
