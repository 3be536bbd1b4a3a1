"""From the frames of a CTC path to token and word times."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np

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


def in_milliseconds(intervals: Sequence[Interval], seconds: float, shortest_gap: float = 0.0) -> Iterator[Interval]:
    """Rounded, within the recording, and never overlapping or empty, which Praat would refuse."""
    times = np.array([interval[1:3] for interval in intervals]).reshape(-1, 2)
    touching = times[1:, 0] - times[:-1, 1] < shortest_gap
    times[1:, 0][touching] = times[:-1, 1][touching] = (times[1:, 0] + times[:-1, 1])[touching] / 2
    least = (np.arange(times.size) + 1) // 2  # a millisecond for each interval so far
    slack = np.maximum.accumulate(np.round(times.ravel() * 1000) - least)
    times = (slack.clip(0, max(0, int(seconds * 1000) - len(intervals))) + least) / 1000
    for interval, (start, end) in zip(intervals, times.reshape(-1, 2).tolist(), strict=True):
        yield Interval(interval.label, start, end, interval.confidence)
