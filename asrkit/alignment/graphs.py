"""Building a graph a state at a time."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from asrkit.ctc.graph import JUNCTION, Graph, Integers

Arcs = list[tuple[int, float]]  # sources, each with the weight of coming from it
START = -1  # the source of a path's first state


def charged(arcs: Arcs, cost: float) -> Arcs:
    return [(source, weight - cost) for source, weight in arcs]


class GraphBuilder:
    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._positions: list[int] = []
        self._arcs: list[Arcs] = []

    def add(self, token: int, position: int, arcs: Arcs, loop: float | None = 0.0) -> int:
        """A state, which may stay at a cost of `loop` unless that is None. A junction's sources must come before it."""
        state = len(self._tokens)
        self._tokens.append(token)
        self._positions.append(position)
        self._arcs.append(arcs if loop is None else [(state, -loop), *arcs])
        return state

    def junction(self, arcs: Arcs) -> Arcs:
        """One source in place of many."""
        return [(self.add(JUNCTION, -1, arcs, None), 0.0)] if len(arcs) > 1 else arcs

    def graph(self, final: Iterable[tuple[int, float]]) -> Graph:
        """States keep their order, but that junctions go last."""
        tokens = np.array(self._tokens)
        order = np.argsort(tokens == JUNCTION, kind="stable")
        place: Integers = order.argsort()
        ordered = [self._arcs[state] for state in order.tolist()]
        arcs = np.fromiter(chain.from_iterable(chain.from_iterable(ordered)), np.float64).reshape(-1, 2)
        sources, weights = arcs[:, 0].astype(np.int64), arcs[:, 1]
        targets, is_start = np.repeat(np.arange(len(order)), list(map(len, ordered))), sources == START
        initial, ends = np.full((2, len(order)), -np.inf)
        np.maximum.at(initial, targets[is_start], weights[is_start])
        for state, weight in final:
            if state != START:
                ends[place[state]] = weight
        first_arc = np.searchsorted(targets[~is_start], np.arange(len(order) + 1))
        positions = np.array(self._positions)[order]
        return Graph(tokens[order], positions, initial, ends, first_arc, place[sources[~is_start]], weights[~is_start])
