"""The weighted graphs that forward-backward and Viterbi walk."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

JUNCTION = -1  # the token of a state that takes no frame. Only Viterbi accepts these, and they come last.


class Graph(NamedTuple):
    """States that each emit one token a frame. Weights are natural logarithms; -inf forbids."""

    tokens: Integers  # (states,) the column of the scores that the state emits
    positions: Integers  # (states,) the place in the transcript that it spells; -1 for a blank
    initial: NDArray[np.float64]  # (states,)
    final: NDArray[np.float64]  # (states,)
    first_arc: Integers  # (states + 1,) the arcs into state s are first_arc[s]:first_arc[s + 1]
    sources: Integers  # (arcs,)
    weights: NDArray[np.float64]  # (arcs,)


def unweighted_graph(
    tokens: Integers,
    positions: Integers,
    initial: NDArray[np.bool_],
    final: NDArray[np.bool_],
    arc_counts: Integers,
    sources: Integers,
) -> Graph:
    first_arc = np.concatenate([[0], arc_counts.cumsum()])
    starts, ends = np.where(initial, 0.0, -np.inf), np.where(final, 0.0, -np.inf)
    return Graph(tokens, positions, starts, ends, first_arc, sources, np.zeros(len(sources)))


def chain_graph(tokens: Integers, positions: Integers) -> Graph:
    """States in a row. A path stays or advances, and may skip a blank unless its neighbours are equal."""
    states, is_blank = np.arange(len(tokens)), positions < 0
    sources = states[:, None] - np.arange(3)  # stay, advance, skip
    allowed = sources >= 0
    allowed[2:, 2] = is_blank[1:-1] & (tokens[2:] != tokens[:-2])
    initial, final = states <= is_blank[0], states[::-1] <= is_blank[-1]
    return unweighted_graph(tokens, positions, initial, final, allowed.sum(axis=1), sources[allowed])
