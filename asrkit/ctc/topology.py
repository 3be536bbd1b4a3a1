"""A topology says which frame-by-frame paths spell a transcript. It is data: a weighted graph."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Graph(NamedTuple):
    """States that each emit one token a frame. Weights are natural logarithms; -inf forbids."""

    tokens: NDArray[np.int64]  # (states,) the column of the scores that the state emits
    positions: NDArray[np.int64]  # (states,) the place in the transcript that it spells; -1 for a blank
    initial: NDArray[np.float64]  # (states,)
    final: NDArray[np.float64]  # (states,)
    first_arc: NDArray[np.int64]  # (states + 1,) the arcs into state s are first_arc[s]:first_arc[s + 1]
    sources: NDArray[np.int64]  # (arcs,)
    weights: NDArray[np.float64]  # (arcs,)


def standard_graph(labels: ArrayLike, blank: int) -> Graph:
    """A blank before, between and after the labels. It can be skipped unless its neighbours are equal."""
    labels = np.asarray(labels, dtype=np.int64)
    states = np.arange(2 * len(labels) + 1)
    tokens = np.full(len(states), blank, dtype=np.int64)
    tokens[1::2] = labels
    sources = states[:, None] - np.arange(3)  # stay, advance, skip
    allowed = sources >= 0
    allowed[2:, 2] = tokens[2:] != tokens[:-2]
    return Graph(
        tokens=tokens,
        positions=np.where(states % 2 == 1, states // 2, -1),
        initial=np.where(states < 2, 0.0, -np.inf),
        final=np.where(states >= len(states) - 2, 0.0, -np.inf),
        first_arc=np.concatenate([[0], allowed.sum(axis=1).cumsum()]),
        sources=sources[allowed],
        weights=np.zeros(allowed.sum()),
    )


def frames_needed(labels: ArrayLike) -> int:
    """The shortest path through the standard graph: a frame a label, and a blank between equal ones."""
    labels = np.asarray(labels)
    return len(labels) + int(np.count_nonzero(labels[1:] == labels[:-1]))


def check_labels(labels: NDArray[np.int64], vocabulary: int, blank: int) -> None:
    """The kernels index without bounds checks, so every public entry calls this first."""
    if not 0 <= blank < vocabulary:
        raise ValueError(f"blank is {blank}, but the scores have columns 0 to {vocabulary - 1}")
    wrong = labels[(labels < 0) | (labels >= vocabulary) | (labels == blank)]
    if len(wrong):
        raise ValueError(f"targets hold {wrong[0]}; each must be from 0 to {vocabulary - 1} and not the blank, {blank}")
