"""`forced_align`: the best standard CTC path that spells given targets."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asrkit.ctc.chain_viterbi import best_chain_path
from asrkit.ctc.graph import Integers
from asrkit.ctc.topology import check_labels, frames_needed
from asrkit.ctc.viterbi import Span, spans_of_runs


@dataclass
class Alignment:
    path: Integers  # (frames,) token ids, blanks included
    score: float  # the sum of the path's log-probabilities
    _places: Integers = field(repr=False)
    _frame_scores: NDArray[np.float64] = field(repr=False)

    @cached_property
    def spans(self) -> list[Span]:
        """One a target. For a sentence they take longer than the search, so they wait until they are wanted."""
        return spans_of_runs(self._places, self._frame_scores)


def _as_array(values: Any) -> NDArray[Any]:
    if not hasattr(values, "detach"):
        return np.asarray(values)
    widened = values.float() if values.itemsize == 2 else values  # NumPy has no bfloat16
    return np.asarray(widened.numpy(force=True))


def forced_align(log_probs: ArrayLike, targets: ArrayLike, blank: int = 0) -> Alignment:
    """The likeliest CTC path through log_probs (frames, vocabulary) that spells targets (labels,)."""
    scores, labels = _as_array(log_probs), _as_array(targets)
    if scores.ndim != 2 or labels.ndim != 1:
        raise ValueError(f"expected shapes (frames, vocabulary) and (labels,), not {scores.shape} and {labels.shape}")
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError("targets must be whole numbers")
    scores = np.ascontiguousarray(scores, np.float64 if scores.itemsize == 8 else np.float32)
    labels = np.ascontiguousarray(labels, np.int64)
    found, frame_scores = np.empty((2, len(scores)), np.int64), np.empty(len(scores))
    if (score := best_chain_path(scores, labels, int(blank), found, frame_scores)) > -np.inf:
        return Alignment(found[0], score, found[1], frame_scores)
    check_labels(labels, scores.shape[1], blank)
    if len(scores) < (needed := frames_needed(labels)):
        raise ValueError(f"{len(labels)} labels need {needed} frames, but there are {len(scores)}")
    raise ValueError("log_probs hold NaN, or every path that spells the targets has probability zero")
