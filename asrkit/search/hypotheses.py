"""A search's results. Each is worked out when it is first asked for, so the best alone costs little."""

import heapq
import math
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple, overload

import numpy as np

from asrkit.ctc.viterbi import Span
from asrkit.kernels import Records
from asrkit.search.beam_state import JOIN
from asrkit.search.trace import Nodes, read_path, walk_back
from asrkit.text.units import SpeltWord

Ending = tuple[float, int]  # a finished hypothesis's score and last node

_TRIES_PER_HYPOTHESIS = 8  # several paths through the lattice can spell one text
_NO_NODES = np.empty(0, np.int32)


class Word(NamedTuple):
    word: str
    start: int  # frames
    end: int  # exclusive
    confidence: float  # the mean of its tokens' probabilities


class Writing(NamedTuple):
    """How to turn a path's items into words."""

    columns: Records
    pieces: list[str]  # what each column writes
    listed_words: Sequence[str] | None  # a closed vocabulary's
    separator: str


class Hypothesis:
    """`score` is `acoustic_score` + lm_weight * `lm_score` + the bonuses, less the cost of unknown words. In nats."""

    def __init__(self, writing: Writing, trace: Records, nodes: Nodes, score: float) -> None:
        items, spans = np.empty(len(nodes), np.int32), np.empty((len(nodes), 3))
        size, lm_score, gain = read_path(trace, nodes, writing.columns, items, spans)
        self.score, self.acoustic_score, self.lm_score = score, score - gain, lm_score
        self._writing, self._items, self._spans = writing, items[:size].tolist(), spans[:size]
        if writing.listed_words is None:
            pieces = writing.pieces
            written = "".join([pieces[item] if item >= 0 else "\0" for item in self._items])
            self._texts = unicodedata.normalize("NFC", written).split("\0")[:-1]
        else:
            self._texts = [writing.listed_words[-2 - item] for item in self._items if item < 0]
        self.text = writing.separator.join(self._texts)

    @cached_property
    def tokens_and_words(self) -> tuple[list[Span], list[SpeltWord]]:
        """Every token's frames, and which of them write each word."""
        spans: list[Span] = []
        words: list[SpeltWord] = []
        written: list[int] = []
        for item, (start, end, total) in zip(self._items, self._spans.tolist(), strict=True):
            if item < 0:
                words.append(SpeltWord(self._texts[len(words)], written[0], written[-1]))
                written = []
            else:
                if self._writing.pieces[item]:
                    written.append(len(spans))
                spans.append(Span(int(start), int(end), total / (end - start)))
        return spans, words

    @cached_property
    def words(self) -> list[Word]:
        spans, words = self.tokens_and_words
        probabilities = [math.exp(span.score) for span in spans]
        return [
            Word(text, spans[first].start, spans[last].end, sum(probabilities[first : last + 1]) / (last + 1 - first))
            for text, first, last in words
        ]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hypothesis):
            return NotImplemented
        return (self.text, self.score, self.words) == (other.text, other.score, other.words)

    def __repr__(self) -> str:
        return f"Hypothesis(text={self.text!r}, score={self.score:.3f})"


def _ranked(writing: Writing, trace: Records, ends: list[Ending], most: int) -> Iterator[Hypothesis]:
    """Paths through the lattice, best first. Each but the first leaves an earlier one at one of its joins."""
    seen: set[str] = set()
    tie_breaks, scratch = count(), np.empty(len(trace), np.int32)
    waiting = [(-score, next(tie_breaks), node, _NO_NODES) for score, node in ends]
    heapq.heapify(waiting)
    for _ in range(most * _TRIES_PER_HYPOTHESIS):
        if not waiting or len(seen) == most:
            return
        cost, _, node, later = heapq.heappop(waiting)
        earlier = scratch[walk_back(trace, node, scratch) :]
        nodes = np.concatenate([earlier, later])
        hypothesis = Hypothesis(writing, trace, nodes, -cost)
        if hypothesis.text not in seen:
            seen.add(hypothesis.text)
            yield hypothesis
        places = np.flatnonzero(trace["frame"][earlier] == JOIN)
        if len(places) > most:
            places = places[np.argsort(-trace["score"][earlier[places]], kind="stable")[:most]]
        for place, (_, _, other, loss, _) in zip(places.tolist(), trace[earlier[places]].tolist(), strict=True):
            heapq.heappush(waiting, (cost - loss, next(tie_breaks), other, nodes[place + 1 :]))


class Hypotheses(Sequence[Hypothesis]):
    """Distinct texts, best first."""

    def __init__(self, writing: Writing, trace: Records, ends: list[Ending], most: int) -> None:
        self._found: list[Hypothesis] = []
        self._remaining = _ranked(writing, trace, ends, most)

    def _first(self, wanted: int | None) -> list[Hypothesis]:
        self._found += islice(self._remaining, None if wanted is None else max(0, wanted - len(self._found)))
        return self._found

    @overload
    def __getitem__(self, index: int) -> Hypothesis: ...

    @overload
    def __getitem__(self, index: slice) -> list[Hypothesis]: ...

    def __getitem__(self, index: int | slice) -> Hypothesis | list[Hypothesis]:
        if not isinstance(index, slice):
            return self._first(index + 1 if index >= 0 else None)[index]
        is_forward = min(index.start or 0, index.stop or 0, index.step or 0) >= 0
        return self._first(index.stop if is_forward else None)[index]

    def __reduce__(self) -> tuple[type, tuple[list[Hypothesis]]]:
        return list, (list(self),)

    def __len__(self) -> int:
        return len(self._first(None))

    def __bool__(self) -> bool:
        return bool(self._first(1))

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))
