"""Which tokens were spoken, and roughly when, from a model's scores."""

import math
import random
import statistics
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from asrkit.alignment.anchors import Cut, pieces
from asrkit.alignment.script import WILDCARD, Reading, Token
from asrkit.alignment.text_graph import NO_LABEL, UNTRANSCRIBED, Frames, TextGraphs
from asrkit.ctc.graph import Integers
from asrkit.ctc.viterbi import Span, spans_of_runs, viterbi
from asrkit.errors import AsrkitError
from asrkit.models.interface import SpeechModel

_TRUSTS = (1.0, 0.6, 0.4, 0.25)  # factors of the model's scores, for each look at a piece
# Letters in common beyond chance, as factors of the root of their number, and as a share of it.
_SURE_LEAD, _LEAST_LEAD, _LEAST_LEAD_SHARE = 0.55, 0.42, 0.03
_FEWEST_SHUFFLED, _SHUFFLED = 6, 1500  # words, or else letters are; and letters in all the shuffles
_WEAK_CONFIDENCE, _FEWEST_LETTERS = 0.4, 25
_LEAST_MATCH = 0.3  # of the text or of the speech; with less of both, what agrees is chance
_PARTING_SECONDS = 1.5  # of silence, between two stretches of untranscribed speech

_Found = dict[int, tuple[Reading, list[Span]]]  # by token, in order


class Spoken(NamedTuple):
    reading: Reading
    spans: list[Span]  # one a label
    confidence: float


class Matched(NamedTuple):
    tokens: dict[int, Spoken]  # those that were spoken, in order
    untranscribed: list[tuple[int, int]]  # first and end frames
    is_match: bool  # if not, no token was spoken


class Matcher:
    """With `is_complete`, the text is taken to be all that was said, and no more."""

    def __init__(self, model: SpeechModel, is_complete: bool) -> None:
        self._graphs = TextGraphs(model, is_complete)
        self._is_complete, self._frame_shift = is_complete, model.frame_shift

    def _onsets(self, frames: Frames) -> Integers:
        """Where the labels of the best path start."""
        return np.flatnonzero(np.diff(frames.label, prepend=-1) * self._graphs.letters[frames.label])

    def _pieces(self, frames: Frames, tokens: Sequence[Token]) -> Iterator[tuple[Cut, Cut]]:
        onsets, letters = self._onsets(frames), self._graphs.letters.tolist()
        spellings = [
            [label for reading in token.readings[:1] for label in reading.labels if label == WILDCARD or letters[label]]
            for token in tokens
        ]
        written, starts = np.fromiter(chain(*spellings), np.int64), np.cumsum([0, *map(len, spellings)])
        return pieces(frames.label[onsets], onsets, written, starts, len(frames.label))

    def _lead(self, labels: Integers, tokens: Sequence[Token]) -> tuple[float, int]:
        """How many more letters the labels share with the text than with its words shuffled, and out of how many."""
        heard = [letter for label in labels.tolist() for letter in self._graphs.spellings[label]]
        words = list(map(self._graphs.spelling, tokens))
        written, shuffler = list(chain(*words)), random.Random(0)
        parts = words if len(words) >= _FEWEST_SHUFFLED else [[letter] for letter in written]
        controls = (
            list(chain(*shuffler.sample(parts, len(parts)))) for _ in range(1 + _SHUFFLED // (len(written) + 100))
        )
        by_chance = statistics.fmean(LCSseq.similarity(heard, control) for control in controls)
        return LCSseq.similarity(heard, written) - by_chance, min(len(heard), len(written))

    def _was_misheard(self, frames: Frames, tokens: Sequence[Token], found: _Found) -> bool:
        """Whether the missing words are more like what was heard in their place than chance would have them.

        If so, they were spoken, and the model is poor at this voice, noise or language.
        """
        onsets, leads = self._onsets(frames), [(0.0, 0)]
        marks = [(-1, 0, 0), *((index, spans[0].start, spans[-1].end) for index, (_, spans) in found.items())]
        for (before, _, first), (after, end, _) in pairwise([*marks, (len(tokens), len(frames.label), 0)]):
            if missing := tokens[before + 1 : after]:
                leads.append(self._lead(frames.label[onsets[slice(*np.searchsorted(onsets, [first, end]))]], missing))
        lead, letters = map(sum, zip(*leads, strict=True))
        return bool(lead > max(_SURE_LEAD * math.sqrt(letters), _LEAST_LEAD_SHARE * letters))

    def _is_chance(self, frames: Frames, tokens: Sequence[Token], spoken: dict[int, Spoken]) -> bool:
        """A model that is unsure of everything lets any text through, so a weak match must beat chance."""
        confidences = [item.confidence for item in spoken.values() if WILDCARD not in item.reading.labels]
        if self._is_complete or not confidences or np.mean(confidences) >= _WEAK_CONFIDENCE:
            return False
        onsets, first, last = self._onsets(frames), min(spoken), max(spoken)
        inside = onsets[(spoken[first].spans[0].start <= onsets) & (onsets < spoken[last].spans[-1].end)]
        # A side that is far longer holds the other in any order, so then only the part that was aligned counts.
        is_lopsided = (2 * len(inside) < len(onsets)) != (2 * (last + 1 - first) < len(tokens))
        onsets, tokens = (inside, tokens[first : last + 1]) if is_lopsided else (onsets, tokens)
        lead, letters = self._lead(frames.label[onsets], tokens)
        return letters >= _FEWEST_LETTERS and lead <= max(_LEAST_LEAD * math.sqrt(letters), _LEAST_LEAD_SHARE * letters)

    def _match_piece(self, frames: Frames, tokens: Sequence[Token], after_sentence: bool) -> tuple[Integers, _Found]:
        """Each frame's position on the best path, and the tokens on it."""
        graph, owners = self._graphs.graph(tokens, after_sentence)
        for trust in _TRUSTS:
            score, states = viterbi(*self._graphs.regrets(frames, graph, trust))
            if score == -np.inf:
                raise AsrkitError("the audio is too short for the text, or for a part of it")
            positions = graph.positions[states[1:-1]]
            scores = self._graphs.path_scores(frames, graph.tokens[states[1:-1]])
            found: _Found = {}
            for span in spans_of_runs(np.maximum(positions, NO_LABEL), scores):
                index, reading = owners[positions[span.start]]
                found.setdefault(index, (reading, []))[1].append(span)
            if len(found) == len(tokens) or self._is_complete or not self._was_misheard(frames, tokens, found):
                break
        for index, (reading, (span, *_)) in list(found.items()):
            if reading.labels == (WILDCARD,) and not (self._is_complete or self._holds_a_label(frames, span)):
                positions[span.start : span.end] = NO_LABEL
                del found[index]
        return positions, found

    def _holds_a_label(self, frames: Frames, span: Span) -> bool:
        """A whole one: a wildcard that has only the edge of a neighbour's spike was not spoken."""
        labels = np.pad(frames.label, 1, constant_values=-1)[span.start : span.end + 2]
        whole_runs = labels[np.flatnonzero(np.diff(labels))[:-1] + 1]
        return bool(self._graphs.letters[whole_runs].any())

    def _spoken(self, frames: Frames, positions: Integers, found: _Found) -> Iterator[tuple[int, Spoken]]:
        """A label that was heard inside a token counts against it, and one beside it half as much."""
        onsets = self._onsets(frames)
        edges = [0, *chain(*((spans[0].start, spans[-1].end) for _, spans in found.values())), len(positions)]
        strays = np.diff(np.searchsorted(onsets[positions[onsets] == NO_LABEL], edges)).tolist()
        for rank, (index, (reading, spans)) in enumerate(found.items()):
            before, inside, after = strays[2 * rank : 2 * rank + 3]
            right = sum(math.exp(span.score) for span in spans)
            yield index, Spoken(reading, spans, right / (len(spans) + inside + (before + after) / 2))

    def _stretches(self, frames: Integers, is_word: NDArray[np.bool_]) -> list[tuple[int, int]]:
        """The frames in groups, which a word or a long silence parts."""
        is_parted = (np.diff(frames) * self._frame_shift > _PARTING_SECONDS) | (np.diff(is_word.cumsum()[frames]) > 0)
        return [(int(run[0]), int(run[-1]) + 1) for run in np.split(frames, np.flatnonzero(is_parted) + 1) if len(run)]

    def match(self, log_probs: NDArray[Any], tokens: Sequence[Token]) -> Matched:
        """For scores (frames, outputs). An AsrkitError says why a complete text cannot be aligned."""
        frames, positions = self._graphs.frames(log_probs), np.full(len(log_probs), NO_LABEL)
        found: _Found = {}
        for first, last in self._pieces(frames, tokens):
            if first.frame < last.frame or self._is_complete:
                after_sentence = not first.token or tokens[first.token - 1].ends_sentence
                piece = frames.cut(first.frame, last.frame), tokens[first.token : last.token], after_sentence
                positions[first.frame : last.frame], in_piece = self._match_piece(*piece)
                for index, (reading, spans) in in_piece.items():
                    moved = [Span(first.frame + start, first.frame + end, score) for start, end, score in spans]
                    found[first.token + index] = reading, moved

        heard = np.flatnonzero(self._graphs.letters[frames.label])
        extra = heard[positions[heard] == UNTRANSCRIBED]
        wanted = [index in found for index, token in enumerate(tokens) if token.should_be_spoken]
        spoken = dict(self._spoken(frames, positions, found))
        is_little = sum(wanted) < _LEAST_MATCH * len(wanted) and len(extra) >= (1 - _LEAST_MATCH) * len(heard)
        if is_little or self._is_chance(frames, tokens, spoken):
            return Matched({}, self._stretches(heard, np.zeros(len(positions), np.bool_)), False)
        return Matched(spoken, self._stretches(extra, positions >= 0), True)
