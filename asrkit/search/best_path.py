"""Best-path decoding: the likeliest token of each frame, with repeats merged and blanks dropped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.viterbi import Span, spans_of_runs


def best_path(log_probs: NDArray[np.floating[Any]], blank: int) -> tuple[list[int], list[Span]]:
    """The labels and their frames, for log_probs (frames, tokens)."""
    path = log_probs.argmax(axis=1)
    spans = spans_of_runs(path, blank, log_probs[np.arange(len(path)), path])
    return [int(path[span.start]) for span in spans], spans
