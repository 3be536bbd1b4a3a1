"""Prefix beam search. It ranks labellings by the sum over their paths, and unpruned it is exact."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

MARGIN = 15.0  # nats below the best prefix, past which a prefix is dropped whatever the beam


class Hypothesis(NamedTuple):
    labels: list[int]
    score: float  # the natural log of the summed probability of the paths that were kept


@numba.njit(cache=True, nogil=True)
def _search(
    log_probs: NDArray[np.float32], blank: int, beam: int, margin: float
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Returns the surviving prefixes, best first, their scores, and the prefix tree's parents and labels."""
    vocabulary = log_probs.shape[1]
    parents, labels, places = [-1], [-1], [0]  # for each prefix; its place in the beam, or -1
    children = {-1: 0}  # parent * vocabulary + label -> prefix
    prefixes = np.zeros(1, dtype=np.int64)
    in_blank, in_label = np.zeros(1), np.full(1, -np.inf)  # log sums of paths that end in each

    for time in range(len(log_probs)):
        frame = log_probs[time]
        size, totals = len(prefixes), np.logaddexp(in_blank, in_label)
        # Row p holds prefix p extended by each token; the blank's column holds the prefix itself.
        candidates = totals.reshape(size, 1) + frame.reshape(1, vocabulary)
        stay_in_blank, stay_in_label = candidates[:, blank].copy(), np.full(size, -np.inf)
        for place, prefix in enumerate(prefixes):
            if prefix:
                candidates[place, labels[prefix]] = in_blank[place] + frame[labels[prefix]]
                stay_in_label[place] = in_label[place] + frame[labels[prefix]]
        for place, prefix in enumerate(prefixes):
            if prefix and places[parents[prefix]] >= 0:  # its parent's extension is this same prefix
                extension = places[parents[prefix]], labels[prefix]
                stay_in_label[place] = np.logaddexp(stay_in_label[place], candidates[extension])
                candidates[extension] = -np.inf
        candidates[:, blank] = np.logaddexp(stay_in_blank, stay_in_label)

        scores = candidates.reshape(-1)
        kept = np.flatnonzero(scores > scores.max() - margin)
        kept = kept[np.argsort(-scores[kept], kind="mergesort")[:beam]]
        for prefix in prefixes:
            places[prefix] = -1
        previous, prefixes = prefixes, np.empty(len(kept), dtype=np.int64)
        in_blank, in_label = np.full(len(kept), -np.inf), scores[kept]
        for place in range(len(kept)):
            source, token = divmod(int(kept[place]), vocabulary)
            chosen = int(previous[source])
            if token == blank:
                in_blank[place], in_label[place] = stay_in_blank[source], stay_in_label[source]
            else:
                key = chosen * vocabulary + token
                if key not in children:
                    children[key] = len(parents)
                    parents.append(chosen)
                    labels.append(token)
                    places.append(-1)
                chosen = children[key]
            prefixes[place], places[chosen] = chosen, place
    return prefixes, np.logaddexp(in_blank, in_label), np.array(parents), np.array(labels)


def prefix_beam_search(
    log_probs: NDArray[np.floating[Any]], blank: int, beam: int, margin: float = MARGIN
) -> list[Hypothesis]:
    """At most `beam` labellings of log_probs (frames, tokens), best first."""
    prefixes, scores, parents, labels = _search(np.ascontiguousarray(log_probs, np.float32), blank, beam, margin)
    parent_of, label_of = parents.tolist(), labels.tolist()

    def spelling(prefix: int) -> list[int]:
        backwards = []
        while prefix:
            backwards.append(label_of[prefix])
            prefix = parent_of[prefix]
        return backwards[::-1]

    return [Hypothesis(spelling(prefix), score) for prefix, score in zip(prefixes, scores.tolist(), strict=True)]
