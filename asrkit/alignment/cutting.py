"""Cutting an aligned recording into utterances that are fit to train on."""

import statistics
from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple

from asrkit.alignment.result import AlignedText
from asrkit.alignment.script import SENTENCE_END

LONGEST_SECONDS = 15.0
_SHORTEST_SECONDS, _MARGIN = 1.0, 0.2
_DOUBTFUL = 0.3  # of the recording's usual confidence
_FEWEST_SURELY_MISSING = 3  # fewer words may have been said, and missed
# In seconds of lost speech: what a cut costs with no pause, and what it gains in a clear one or after a sentence.
_CUT_COST, _PAUSE_WORTH, _SENTENCE_WORTH, _CLEAR_PAUSE = 3.0, 2.5, 1.0, 0.2


class Excerpt(NamedTuple):
    start: float
    end: float
    words: list[str]
    is_sure: bool


def excerpts(aligned: AlignedText) -> list[Excerpt]:
    """They cover the spoken words, are cut in pauses where they can be, and put as little as they can in doubt."""
    places = [index for index, word in enumerate(aligned.words) if word.status == "aligned"]
    if not (words := aligned.word_intervals):
        return []
    gaps, usual = aligned.untranscribed, statistics.median(word.confidence or 0.0 for word in words)
    # Each of these is for the join before a word, or after the last.
    unspoken = [bisect_left(aligned.unspoken, place) for place in [0, *places, len(aligned.words)]]
    missing = [after - before for before, after in pairwise(unspoken)]
    gaps_before = [0, *(bisect_left(gaps, (word.start,)) for word in words), len(gaps)]
    between = [gaps[before:after] for before, after in pairwise(gaps_before)]
    is_doubtful = [
        (word.confidence or 0.0) <= _DOUBTFUL * usual
        or any(0 < missing[join] < _FEWEST_SURELY_MISSING for join in (index, index + 1))
        for index, word in enumerate(words)
    ]
    doubts = list(accumulate(is_doubtful, initial=0))

    def is_sure(first: int, end: int) -> bool:
        seconds = words[end - 1].end - words[first].start
        return doubts[first] == doubts[end] and seconds <= LONGEST_SECONDS - 2 * _MARGIN

    best = [(0.0, 0)]  # for each number of words, the cost and where the last excerpt starts
    for end, last in enumerate(words, start=1):
        pause = words[end].start - last.end if end < len(words) else _CLEAR_PAUSE
        price = _CUT_COST - _PAUSE_WORTH * min(1.0, pause / _CLEAR_PAUSE)
        price -= _SENTENCE_WORTH * bool(SENTENCE_END.search(last.label))
        options = []
        for first in reversed(range(end)):
            seconds = last.end - words[first].start
            lost = max(0.0, _SHORTEST_SECONDS - seconds) if is_sure(first, end) else seconds
            options.append((best[first][0] + price + lost + (seconds / LONGEST_SECONDS) ** 2, first))
            if missing[first] or between[first] or seconds > LONGEST_SECONDS:
                break
        best.append(min(options))

    found, end = [], len(words)
    while end:
        first = best[end][1]
        # A margin takes at most half of the way to any other speech.
        before = [word.end for word in words[max(0, first - 1) : first]] + [gap.end for gap in between[first]]
        after = [word.start for word in words[end : end + 1]] + [gap.start for gap in between[end]]
        start = max(0.0, words[first].start - _MARGIN, *((time + words[first].start) / 2 for time in before))
        stop = min(aligned.duration, words[end - 1].end + _MARGIN, *((time + words[end - 1].end) / 2 for time in after))
        written = [word.word for word in aligned.words[places[first] : places[end - 1] + 1]]
        found.append(Excerpt(round(start, 3), round(stop, 3), written, is_sure(first, end)))
        end = first
    return found[::-1]
