"""The times of an utterance's tokens, from a CTM file's phones or words."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.models.acoustic import AcousticModel
from asrkit.records import Interval, Transcripts
from asrkit.text.units import SILENT_TOKENS, Units
from asrkit.training.examples import Example

MOST_OVERSHOOT = 0.5  # seconds past an utterance's end; more means another clock or another unit
_MOST_VARIATION = 0.4  # the share of an utterance's phones that other pronunciations may change
_OTHER_LABELS = "the alignment has other labels; `align --plain` writes the model's own"


def _token_times(intervals: Sequence[Interval], words: list[str], units: Units) -> list[tuple[float, float]] | None:
    """A word's tokens share its time evenly, and a space takes the gap. None if the labels are not the utterance's."""
    tokens, labels = units.spell(words), [interval.label for interval in intervals]
    sounded = [index for index, token in enumerate(tokens) if token not in SILENT_TOKENS]
    if labels == [tokens[index] for index in sounded]:
        places = [range(index, index + 1) for index in sounded]
    elif labels == words:
        places = [range(word.first, word.last + 1) for word in units.group(tokens)]
    else:
        return None
    times: list[tuple[float, float]] = []
    for place, interval in zip(places, intervals, strict=True):
        times += [(times[-1][1] if times else interval.start, interval.start)] * (place.start - len(times))
        times += pairwise(np.linspace(interval.start, interval.end, len(place) + 1).tolist())
    return times


def with_given_variants(transcripts: Transcripts, given: Mapping[str, Sequence[Interval]], units: Units) -> Transcripts:
    """An alignment may have chosen other pronunciations than the lexicon's first."""

    def spoken(key: str, phones: list[str]) -> list[str]:
        labels = [interval.label for interval in sorted(given.get(key, ()), key=lambda interval: interval.start)]
        is_variant = Levenshtein.normalized_distance(labels, phones) <= _MOST_VARIATION
        return labels if is_variant and units.ids.keys() >= set(labels) else phones

    return {key: spoken(key, phones) for key, phones in transcripts.items()}


def with_given_times(
    examples: Sequence[Example], transcripts: Transcripts, given: Mapping[str, Sequence[Interval]], model: AcousticModel
) -> tuple[list[Example], dict[str, str]]:
    """The examples that the alignment covers, and why it does not cover each other one."""
    timed, unusable = [], {}
    for example in examples:
        intervals = sorted(given.get(example.id, ()), key=lambda interval: interval.start)
        times = _token_times(intervals, transcripts[example.id], model.units)
        seconds = example.frames / model.input_rate
        if times is None:
            unusable[example.id] = _OTHER_LABELS if intervals else "not in the alignment"
        elif not all(0 <= interval.start <= interval.end for interval in intervals):
            unusable[example.id] = "the alignment has a time that is negative or not a number"
        elif intervals and intervals[-1].end > seconds + MOST_OVERSHOOT:
            unusable[example.id] = f"the alignment runs to {intervals[-1].end:g} s, but it lasts {seconds:g} s"
        else:
            timed.append(example._replace(times=np.array(times)))
    return timed, unusable
