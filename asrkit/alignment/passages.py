"""Runs of words that are refined together, each with its audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from asrkit.alignment.prior import RATE
from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.models.interface import Samples
from asrkit.recognition.recordings import Recording
from asrkit.records import Interval
from asrkit.text.cmudict import Pronunciation

_CORE_SECONDS = 5.0
_LONGEST_STRETCH = 30.0  # seconds; a longer one is no word, and would take much memory
_MARGIN = 0.3  # seconds of audio beyond any word's reach, where there is nothing else


@dataclass(eq=False)
class Stretch:
    """A spoken token, or an edge of untranscribed speech. Times are seconds of the recording."""

    start: float  # of the frames that the model marked
    end: float
    reach: float  # how far its true edges may lie beyond those
    words: tuple[tuple[Pronunciation, ...], ...]  # each one's pronunciations
    rough: list[Interval]  # the phones of their first ones
    refined: list[Interval] = field(default_factory=list)


class Passage(NamedTuple):
    stretches: Sequence[Stretch]
    core: range  # those that it times. Any others only keep their own sounds from the first and the last of these.
    first_frame: int
    frames_per_second: float  # of the recording's own clock

    def frame_at(self, seconds: float) -> float:
        return seconds * self.frames_per_second - self.first_frame


def _runs(stretches: Sequence[Stretch]) -> Iterator[range]:
    """Neighbours that may touch."""
    first = 0
    for index, (one, other) in enumerate(zip(stretches, [*stretches[1:], None], strict=False), start=1):
        if other is None or other.start - one.end > one.reach + other.reach + _MARGIN:
            yield range(first, index)
            first = index


def _cores(stretches: Sequence[Stretch], run: range) -> Iterator[range]:
    first, last_end = run.start, stretches[run[-1]].end
    for index in run[1:]:
        start = stretches[index].start
        if start - stretches[first].start >= _CORE_SECONDS and last_end - start >= _CORE_SECONDS / 2:
            yield range(first, index)
            first = index
    yield range(first, run.stop)


def passages(stretches: Sequence[Stretch], recording: Recording) -> Iterator[tuple[Passage, Samples]]:
    """The audio is read once, from its start, since an MP3 cannot be entered at an exact sample."""
    stretches = [stretch for stretch in stretches if stretch.end - stretch.start <= _LONGEST_STRETCH]
    recording = replace(recording)  # reading part of it would change its length
    blocks, held, held_from = recording.blocks(RATE), np.empty(0, np.float32), 0
    hop, per_second = RATE // FRAMES_PER_SECOND, FRAMES_PER_SECOND / recording.stretch
    for run in _runs(stretches):
        for core in _cores(stretches, run):
            low, high = max(run.start, core.start - 1), min(run.stop, core.stop + 1)
            first, last = stretches[low], stretches[high - 1]
            start = first.start - first.reach - _MARGIN if low == run.start else first.rough[0].start
            end = last.end + last.reach + _MARGIN if high == run.stop else last.rough[-1].end
            first_frame, end_frame = max(held_from // hop, int(start * per_second)), int(end * per_second) + 1
            while True:
                passed = min(len(held), first_frame * hop - held_from)
                held, held_from = held[passed:], held_from + passed
                if held_from + len(held) >= end_frame * hop or (block := next(blocks, None)) is None:
                    break
                held = np.concatenate([held, block])
            if len(samples := held[: max(0, end_frame * hop - held_from)].copy()):
                yield (
                    Passage(stretches[low:high], range(core.start - low, core.stop - low), first_frame, per_second),
                    samples,
                )
