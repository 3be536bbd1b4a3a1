"""Best-path decoding: the labels that the likeliest single path spells."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.topology import Topology
from asrkit.ctc.viterbi import Span, spans_of_runs, viterbi


class BestPath(NamedTuple):
    labels: list[int]
    spans: list[Span]  # one a label
    score: float


def best_path(log_probs: NDArray[np.floating[Any]], topology: Topology) -> BestPath:
    """For log_probs (frames, outputs). Frames too few for any path spell nothing."""
    if topology.favours_no_path or len(log_probs) == 0:
        path = log_probs.argmax(axis=1)
    else:
        score, states = viterbi(log_probs, topology.loop_graph)
        if score == -np.inf:
            return BestPath([], [], score)
        path = topology.loop_graph.tokens[states]
    labels, frame_scores = topology.label_of_column[path], log_probs[np.arange(len(path)), path]
    starts_label = path == topology.columns[labels, 0]
    starts_label[1:] &= path[1:] != path[:-1]
    spans = spans_of_runs(np.where(labels == topology.blank, -1, starts_label.cumsum()), frame_scores)
    score = float(frame_scores.sum(dtype=np.float64)) - topology.label_penalty * len(spans)
    return BestPath([int(labels[span.start]) for span in spans], spans, score)
