"""Prefix beam search. It ranks labellings by the sum over their paths, and unpruned it is exact."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.topology import Topology

MARGIN = 15.0  # nats below the best prefix, past which a prefix is dropped whatever the beam


class Hypothesis(NamedTuple):
    labels: list[int]
    score: float  # the natural log of the summed probability of the paths that were kept


@numba.njit(cache=True, nogil=True)
def _log_sum(values: NDArray[np.float64]) -> float:
    total = -np.inf
    for value in values:
        total = np.logaddexp(total, value)
    return total


@numba.njit(cache=True, nogil=True)
def _search(
    log_probs: NDArray[np.float32],
    columns: NDArray[np.int64],
    blank: int,
    required: int,
    has_blanks: bool,
    label_penalty: float,
    beam: int,
    margin: float,
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Returns the surviving prefixes, their scores, and the prefix tree's parents and labels."""
    vocabulary, steps = columns.shape
    last_exit = required if has_blanks else required - 1
    parents, labels, places = [-1], [blank], [0]  # for each prefix; its place in the beam, or -1
    children = {-1: 0}  # parent * vocabulary + label -> prefix
    prefixes = np.zeros(1, dtype=np.int64)
    sums = np.full((1, steps), -np.inf)  # of the paths that end in each state of the prefix's last label
    sums[0, -1] = 0.0

    for time in range(len(log_probs)):
        frame = log_probs[time][columns.reshape(-1)].reshape(vocabulary, steps)
        first_states = frame[:, 0] - label_penalty
        # Row p holds prefix p extended by each label; the blank's column holds the prefix itself.
        candidates, stays = np.empty((len(prefixes), vocabulary)), np.full(sums.shape, -np.inf)
        for place, prefix in enumerate(prefixes):
            label, own = labels[prefix], sums[place]
            leaving = _log_sum(own[required - 1 : last_exit + 1]) if prefix else own[-1]
            for token in range(vocabulary):
                candidates[place, token] = leaving + first_states[token]
            if prefix:
                # Going from a label's first state to that same state is staying, not a repeat.
                candidates[place, label] = _log_sum(own[max(1, required - 1) : last_exit + 1]) + first_states[label]
                for step in range(steps):
                    stays[place, step] = _log_sum(own[max(0, step - 1) : step + 1]) + frame[label, step]
            elif steps > required:
                stays[place, -1] = own[-1] + frame[blank, -1]
        for place, prefix in enumerate(prefixes):
            if prefix and places[parents[prefix]] >= 0:  # its parent's extension is this same prefix
                extension = places[parents[prefix]], labels[prefix]
                stays[place, 0] = np.logaddexp(stays[place, 0], candidates[extension])
                candidates[extension] = -np.inf
            if len(log_probs) - time < required:  # too late for a label in these states to end
                stays[place, : required - len(log_probs) + time] = -np.inf
        if len(log_probs) - time < required:
            candidates[:] = -np.inf
        for place in range(len(prefixes)):
            candidates[place, blank] = _log_sum(stays[place])

        scores = candidates.reshape(-1)
        kept = np.flatnonzero(scores > scores.max() - margin)
        kept = kept[np.argsort(-scores[kept], kind="mergesort")[:beam]]
        for prefix in prefixes:
            places[prefix] = -1
        previous, prefixes, sums = prefixes, np.empty(len(kept), dtype=np.int64), np.full((len(kept), steps), -np.inf)
        for place in range(len(kept)):
            source, token = divmod(int(kept[place]), vocabulary)
            chosen = int(previous[source])
            if token == blank:
                for step in range(steps):
                    sums[place, step] = stays[source, step]
            else:
                sums[place, 0], key = scores[kept[place]], chosen * vocabulary + token
                if key not in children:
                    children[key] = len(parents)
                    parents.append(chosen)
                    labels.append(token)
                    places.append(-1)
                chosen = children[key]
            prefixes[place], places[chosen] = chosen, place
        if len(prefixes) == 0:
            break
    return prefixes, np.array([_log_sum(row) for row in sums]), np.array(parents), np.array(labels)


def prefix_beam_search(
    log_probs: NDArray[np.floating[Any]], topology: Topology, beam: int, margin: float = MARGIN
) -> list[Hypothesis]:
    """At most `beam` labellings of log_probs (frames, outputs), best first; none if the frames fit no path."""
    shape = topology.columns, topology.blank, topology.required, topology.has_blanks, float(topology.label_penalty)
    prefixes, scores, parents, labels = _search(np.ascontiguousarray(log_probs, np.float32), *shape, beam, margin)
    parent_of, label_of = parents.tolist(), labels.tolist()

    def spelling(prefix: int) -> list[int]:
        backwards = []
        while prefix:
            backwards.append(label_of[prefix])
            prefix = parent_of[prefix]
        return backwards[::-1]

    return [Hypothesis(spelling(prefix), score) for prefix, score in zip(prefixes, scores.tolist(), strict=True)]
