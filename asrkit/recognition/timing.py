"""From the frames of a CTC path to token and word times."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from asrkit.ctc.viterbi import Span, forced_align
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel
from asrkit.records import Interval
from asrkit.text.units import SpeltWord

# CTC marks a token with a spike much shorter than its sound. A token takes half of the blanks on each
# side, up to this many seconds, so that pauses stay gaps.
MOST_WIDENING = 0.08


def token_times(spans: Sequence[Span], tokens: Sequence[str], model: AcousticModel, seconds: float) -> list[Interval]:
    starts = [model.frame_offset + span.start * model.frame_shift for span in spans]
    ends = [model.frame_offset + span.end * model.frame_shift for span in spans]
    middles = [0.0, *((end + start) / 2 for end, start in zip(ends, starts[1:], strict=False)), seconds]
    return [
        Interval(
            token,
            max(starts[index] - MOST_WIDENING, middles[index]),
            min(ends[index] + MOST_WIDENING, middles[index + 1]),
            math.exp(spans[index].score),
        )
        for index, token in enumerate(tokens)
    ]


def word_times(words: Iterable[SpeltWord], tokens: Sequence[Interval]) -> list[Interval]:
    """A word's confidence is the mean of its tokens' probabilities."""
    return [
        Interval(
            word.text,
            tokens[word.first].start,
            tokens[word.last].end,
            fmean(token.confidence or 0.0 for token in tokens[word.first : word.last + 1]),
        )
        for word in words
    ]


def align_tokens(log_probs: Matrix, tokens: Sequence[str], model: AcousticModel, seconds: float) -> list[Interval]:
    """A token that the model lacks matches whichever of its own is likeliest, and has confidence 0."""
    units = model.units
    unknown = len(units.tokens)
    labels = [units.ids.get(token, unknown) for token in tokens]
    if unknown in labels:
        log_probs = np.column_stack([log_probs, np.delete(log_probs, units.blank, axis=1).max(axis=1)])
    times = token_times(forced_align(log_probs, labels, units.blank).spans, tokens, model, seconds)
    return [time if time.label in units.ids else time._replace(confidence=0.0) for time in times]
