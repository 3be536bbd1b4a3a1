"""The blank-free paths through a passage: three parts a phone, a choice of pronunciations, and optional pauses."""

from typing import NamedTuple

import numpy as np

from asrkit.alignment.graphs import START, Arcs, GraphBuilder, charged
from asrkit.alignment.passages import Passage
from asrkit.alignment.sounds import ONSET, PAUSE, SoundModel
from asrkit.ctc.graph import Graph, Integers

# In nats.
_SKIP_COST, _STOP_SKIP_COST = 8.0, 4.0  # of leaving out a phone's first or last part; a stop is often not released
_PAUSE_COST, _ONSET_COST, _STAY_COST = 8.0, 1.0, 0.2
_NO_MARGIN_COST = 2.0  # of speech from the very first frame, or to the very last
_SHORTEST_PAUSE = 4  # frames
_PAUSE_REACH = 0.35  # how far a pause may cover what the model marked as a word, as a share of the word's reach


class Place(NamedTuple):
    """What a position of the graph is, and the frames where it is expected."""

    stretch: int | None  # None for a pause between two
    phone: str | None  # None for a pause
    earliest: float
    latest: float


class PhoneGraph(NamedTuple):
    graph: Graph  # each state's token is its own number
    parts: Integers  # the distinct ones
    part_of_state: Integers  # among those
    places: list[Place]


class _Builder(GraphBuilder):
    def __init__(self, sounds: SoundModel) -> None:
        super().__init__()
        self.sounds = sounds
        self.places: list[Place] = []

    def state(self, part: int, arcs: Arcs, loop: float | None) -> Arcs:
        return [(self.add(part, len(self.places) - 1, arcs, loop), 0.0)]

    def pause(self, place: Place, arcs: Arcs, frames: int) -> Arcs:
        self.places.append(place)
        for _ in range(frames - 1):
            arcs = self.state(PAUSE, arcs, None)
        return self.state(PAUSE, arcs, 0.0)

    def phone(self, place: Place, arcs: Arcs, paused: Arcs, opens_word: bool) -> Arcs:
        """It follows `arcs` directly, or else the pause `paused`. Its first or last part may be left out."""
        assert place.phone
        self.places.append(place)
        first, is_stop = self.sounds.first_part[place.phone], place.phone in self.sounds.stops
        skip = _STOP_SKIP_COST if is_stop else _SKIP_COST
        # A closure cannot be told from a pause before it, so there the stop starts at its release.
        arcs, to_release = (arcs, paused + charged(arcs, 2 * _SKIP_COST)) if is_stop else (arcs + paused, [])
        if opens_word and place.phone in self.sounds.vowels:
            arcs = arcs + self.state(ONSET, charged(arcs, _ONSET_COST), _STAY_COST)
        middle = self.state(first + 1, self.state(first, arcs, _STAY_COST) + charged(arcs, skip), _STAY_COST)
        return self.state(first + 2, middle + to_release, _STAY_COST) + charged(middle, skip)


def phone_graph(passage: Passage, sounds: SoundModel) -> PhoneGraph:
    builder = _Builder(sounds)

    def place(stretch: int | None, phone: str | None, earliest: float, latest: float) -> Place:
        return Place(stretch, phone, passage.frame_at(earliest), passage.frame_at(latest))

    arcs: Arcs = [(START, 0.0)]
    pause_from = -np.inf
    for index, stretch in enumerate(passage.stretches):
        window = stretch.start - stretch.reach, stretch.end + stretch.reach
        for rank, variants in enumerate(stretch.words):
            gap = (
                place(index, None, *window)
                if rank
                else place(None, None, pause_from, stretch.start + _PAUSE_REACH * stretch.reach)
            )
            if index or rank:
                paused = builder.pause(gap, charged(arcs, _PAUSE_COST), _SHORTEST_PAUSE)
            else:
                paused, arcs = builder.pause(gap, arcs, 1), charged(arcs, _NO_MARGIN_COST)
            ends: Arcs = []
            for phones in variants:
                last = builder.phone(place(index, phones[0], *window), arcs, paused, True)
                for phone in phones[1:]:
                    last = builder.phone(place(index, phone, *window), last, [], False)
                ends += last
            arcs = ends
        pause_from = stretch.end - _PAUSE_REACH * stretch.reach
    graph = builder.graph(
        builder.pause(place(None, None, pause_from, np.inf), arcs, 1) + charged(arcs, _NO_MARGIN_COST)
    )
    parts, part_of_state = np.unique(graph.tokens, return_inverse=True)
    return PhoneGraph(graph._replace(tokens=np.arange(len(graph.tokens))), parts, part_of_state, builder.places)
