"""From the frames of a CTC path to token and word times."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from asrkit.ctc.viterbi import Span
from asrkit.models.interface import SpeechModel
from asrkit.records import Interval
from asrkit.text.units import SpeltWord

# CTC marks a token with a spike much shorter than its sound. A token takes half of the blanks on each
# side, up to this many seconds, so that pauses stay gaps.
MOST_WIDENING = 0.08


def token_times(spans: Sequence[Span], tokens: Sequence[str], model: SpeechModel, seconds: float) -> list[Interval]:
    starts = [model.frame_offset + span.start * model.frame_shift for span in spans]
    ends = [model.frame_offset + span.end * model.frame_shift for span in spans]
    widening = MOST_WIDENING if model.has_spikes else 0.0
    middles = [0.0, *((end + start) / 2 for end, start in zip(ends, starts[1:], strict=False)), seconds]
    return [
        Interval(
            token,
            max(starts[index] - widening, middles[index]),
            min(ends[index] + widening, middles[index + 1]),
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


def timed_words(
    words: Iterable[SpeltWord], spans: Sequence[Span], model: SpeechModel, seconds: float
) -> list[Interval]:
    return word_times(words, token_times(spans, [""] * len(spans), model, seconds))
