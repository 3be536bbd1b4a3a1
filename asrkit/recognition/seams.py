"""Joining the scores of windows that overlap.

Two windows may time one label a few frames apart, so a cut at a fixed frame would lose or double it. Instead their
labels are matched, and each window is cut at its own frame for a label that both have.
"""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from asrkit.features.store import Matrix
from asrkit.models.interface import SpeechModel
from asrkit.search.best_path import best_path

_MOST_DISAGREEMENT = 0.35  # seconds between the two windows' times for one label


class Scores(NamedTuple):
    first: int  # the frame of the recording
    log_probs: Matrix
    continues: bool = False  # the speech before it, with no pause between

    @property
    def end(self) -> int:
        return self.first + len(self.log_probs)


def _cuts(left: Matrix, right: Matrix, model: SpeechModel) -> tuple[int, int]:
    """Where each version of the overlap starts a shared label: in a long match, and near the middle."""
    one, other = best_path(left, model.topology), best_path(right, model.topology)
    middle, options = len(left) // 2, []
    for start, other_start, size in SequenceMatcher(None, one.labels, other.labels, False).get_matching_blocks():
        for span, other_span in zip(one.spans[start : start + size], other.spans[other_start:], strict=False):
            if other_span.start and abs(span.start - other_span.start) * model.frame_shift <= _MOST_DISAGREEMENT:
                options.append((-min(size, 2), abs(span.start - middle), span.start, other_span.start))
    return min(options)[2:] if options else (middle, middle)


def _with_length(log_probs: Matrix, frames: int) -> Matrix:
    """Repeat its last frame, or drop the last frames that only repeat the one before. Neither changes its labels."""
    if frames >= len(log_probs):
        return np.pad(log_probs, ((0, frames - len(log_probs)), (0, 0)), mode="edge")
    repeats = 1 + np.flatnonzero(np.diff(log_probs.argmax(axis=1)) == 0)
    return np.delete(log_probs, repeats[frames - len(log_probs) :], axis=0)[:frames]


def joined(windows: Iterable[Scores], model: SpeechModel) -> Iterator[Scores]:
    """Pieces that do not overlap. Only a window's neighbours may overlap it."""
    held = None
    for window in windows:
        if held and (shared := min(held.end, window.end) - window.first) > 0:
            before = window.first - held.first
            left_cut, cut = _cuts(held.log_probs[before : before + shared], window.log_probs[:shared], model)
            held = held._replace(log_probs=_with_length(held.log_probs[: before + left_cut], before + cut))
            window = window._replace(first=window.first + cut, log_probs=window.log_probs[cut:])
        if held:
            yield held
        held = window
    if held:
        yield held
