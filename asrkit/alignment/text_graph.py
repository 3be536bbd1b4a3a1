"""The paths through a model's scores that spell a text, with ways around what does not match.

Scores here are regrets: how far a label lies below its frame's best. Speech that the text lacks and text that was not
spoken each cost less for a letter than a wrong letter does, but something to begin and to end. Costs are in nats.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.alignment.graphs import START, Arcs, GraphBuilder, charged
from asrkit.alignment.script import WILDCARD, Reading, Token
from asrkit.ctc.graph import JUNCTION, Graph, Integers
from asrkit.models.interface import SpeechModel
from asrkit.text.units import SILENT_TOKENS

NO_LABEL, UNTRANSCRIBED = -1, -2  # positions, beside those of the text's labels

_MOST_REGRET = 10.0  # for a letter's frame, since models are too sure of themselves
_LETTER_COST = 1.5  # of one that was not spoken, or not transcribed
_WILDCARD_LETTER_COST = 2.0  # more, so that a wildcard does not swallow an introduction
_WILDCARD_COST = 6.0  # of a whole token's, so that a number which was not spoken does not take a neighbour's letter
_EDGE_COST, _SENTENCE_EDGE_COST = 7.0, 4.0  # of each end of a mismatch, inside a sentence and between two
_PIECE_WEIGHT = 1.4  # a word piece's spike is one frame, where a letter's is often two
_LETTERS_A_SECOND = 14.0
_BLOCK_FRAMES = 4096
_PAUSE, _SOUND, _INSIDE_WILDCARD, _ANYTHING = _OWN_COLUMNS = range(4)  # they come before the model's


class Frames(NamedTuple):
    log_probs: NDArray[Any]  # (frames, outputs)
    best: NDArray[np.float32]  # the highest of them
    label: Integers  # the label that has it, or the blank if that is any kind of pause
    pause: NDArray[np.float32]  # the regret of the best pause
    sound: NDArray[np.float32]  # and of the best other label

    def cut(self, first: int, end: int) -> Frames:
        return Frames._make(rows[first:end] for rows in self)


class TextGraphs:
    """With `is_complete`, there is no way around the text."""

    def __init__(self, model: SpeechModel, is_complete: bool) -> None:
        units, topology, self._is_complete = model.units, model.topology, is_complete
        self._topology, self._label_of_column = topology, topology.label_of_column
        is_silent = [token in SILENT_TOKENS or token in units.alphabet.mute for token in units.tokens]
        is_silent[units.blank] = True
        # A label's letters, or else the label itself. A pause has none.
        self.spellings = [
            () if silent else tuple(units.alphabet.piece(token)) if units.kind == "bpe" else (token,)
            for token, silent in zip(units.tokens, is_silent, strict=True)
        ]
        self.letters = np.array(list(map(len, self.spellings)))
        self._columns = (topology.columns + len(_OWN_COLUMNS)).tolist()
        self._weight = _PIECE_WEIGHT if units.kind == "bpe" else 1.0
        if not model.has_spikes:  # it marks every frame of a sound, and would pay for a wrong one many times
            self._weight = min(1.0, model.frame_shift * _LETTERS_A_SECOND)

    def frames(self, log_probs: NDArray[Any]) -> Frames:
        is_pause, blocks = self.letters[self._label_of_column] == 0, []
        for first in range(0, max(1, len(log_probs)), _BLOCK_FRAMES):
            block = log_probs[first : first + _BLOCK_FRAMES].astype(np.float32)
            pause = block[:, is_pause].max(axis=1, initial=-np.inf)
            block[:, is_pause] = -np.inf
            sound, label = block.max(axis=1), self._label_of_column[block.argmax(axis=1)]
            best = np.maximum(pause, sound)
            blocks.append((best, np.where(sound > pause, label, self._topology.blank), pause - best, sound - best))
        return Frames(log_probs, *map(np.concatenate, zip(*blocks, strict=True)))

    def _add_reading(self, builder: GraphBuilder, labels: Sequence[int], position: int, arcs: Arcs) -> Arcs:
        """Its labels take the positions from `position` on. Returns the ways out of it."""
        required, previous = self._topology.required, None
        for place, label in enumerate(labels, start=position):
            arcs = arcs[-1:] if label == previous else arcs  # a blank must part equal labels
            for column in [_SOUND] if label == WILDCARD else self._columns[label][:required]:
                arcs = [(builder.add(column, place, arcs), 0.0)]
            if label == WILDCARD:
                inside = builder.add(_INSIDE_WILDCARD, place, arcs)
                arcs = [*arcs, (builder.add(_SOUND, place, [(inside, 0.0)]), 0.0)]
            if self._topology.has_blanks:
                filler = _PAUSE if label == WILDCARD else self._columns[label][required]
                arcs = [*arcs, (builder.add(filler, NO_LABEL, arcs), 0.0)]
            previous = label
        return arcs

    def graph(self, tokens: Sequence[Token], after_sentence: bool) -> tuple[Graph, list[tuple[int, Reading]]]:
        """And for each position, its token and reading. Paths start and end with a frame outside the audio."""
        builder = GraphBuilder()
        owners: list[tuple[int, Reading]] = []
        arriving: Arcs = [(START, 0.0)]
        skipping: Arcs = []
        for index in range(len(tokens) + 1):
            edge = _SENTENCE_EDGE_COST if after_sentence else _EDGE_COST
            arriving = builder.junction(arriving + charged(skipping, edge))
            waiting = [(builder.add(_PAUSE, NO_LABEL, arriving), 0.0)]
            arriving = arriving if index else []
            if not self._is_complete:
                waiting.append((builder.add(_ANYTHING, UNTRANSCRIBED, charged(waiting + arriving, 2 * edge)), 0.0))
            if index == len(tokens):
                break
            token, ready = tokens[index], builder.junction(waiting + arriving)
            arriving = [] if token.should_be_spoken else ready[:]
            for rank, reading in enumerate(token.readings):
                cost = _WILDCARD_COST * (reading.labels == (WILDCARD,)) + 0.01 * rank
                arriving += self._add_reading(builder, reading.labels, len(owners), charged(ready, cost))
                owners += [(index, reading)] * len(reading.labels)
            if not self._is_complete:
                skipping = builder.junction(skipping + charged(ready, edge))
                fewest = min((len(self._spelling(reading)) for reading in token.readings), default=0)
                skipping = charged(skipping, _LETTER_COST * fewest * token.should_be_spoken)
            after_sentence = token.ends_sentence
        return builder.graph(waiting), owners

    def _spelling(self, reading: Reading) -> list[str]:
        return [
            letter for label in reading.labels for letter in (["?"] if label == WILDCARD else self.spellings[label])
        ]

    def spelling(self, token: Token) -> list[str]:
        """The letters of its first reading."""
        return self._spelling(token.readings[0]) if token.readings else []

    def regrets(self, frames: Frames, graph: Graph, trust: float) -> tuple[NDArray[np.float32], Graph]:
        """Only the columns that the graph needs, and the graph with its tokens renumbered to suit."""
        own = len(_OWN_COLUMNS)
        used = np.union1d(_OWN_COLUMNS, graph.tokens[graph.tokens != JUNCTION])
        columns, letters = used[own:] - own, self.letters[frames.label]
        most, most_of_column = (
            np.float32(_MOST_REGRET) * np.sqrt(np.maximum(1, sizes), dtype=np.float32)
            for sizes in (letters, self.letters[self._label_of_column[columns]])
        )
        weight, regrets = np.float32(trust * self._weight), np.full((len(letters) + 2, len(used)), -np.inf, np.float32)
        regrets[[0, -1], _PAUSE] = regrets[[0, -1], _ANYTHING] = 0
        inner, of_labels = regrets[1:-1], frames.log_probs[:, columns] - frames.best[:, None]
        inner[:, own:] = weight * np.maximum(of_labels, -np.maximum.outer(most, most_of_column))
        inner[:, _PAUSE] = pause = weight * np.maximum(frames.pause, -most)
        if self._topology.kind == "blank_per_symbol":  # a label's own blank may only follow that label
            of_pauses = frames.log_probs[:, self._topology.columns[self.letters == 0].ravel()].max(axis=1)
            inner[:, _PAUSE] = weight * np.maximum(of_pauses - frames.best, -most)
        inner[:, _SOUND] = weight * np.maximum(frames.sound, -2 * most) - self._weight * _WILDCARD_LETTER_COST * letters
        inner[:, _INSIDE_WILDCARD] = np.maximum(pause, -self._weight * _WILDCARD_LETTER_COST * letters)
        inner[:, [_SOUND, _INSIDE_WILDCARD]] -= 1e-3  # so that it takes no more of a pause than it must
        inner[:, _ANYTHING] = np.maximum(pause, -self._weight * _LETTER_COST * letters)
        tokens = np.where(graph.tokens == JUNCTION, JUNCTION, np.searchsorted(used, graph.tokens))
        return regrets, graph._replace(tokens=tokens)

    @staticmethod
    def path_scores(frames: Frames, tokens: Integers) -> NDArray[np.float32]:
        """The log-probability of each frame's token. A wildcard has none to speak of."""
        columns = tokens - len(_OWN_COLUMNS)
        scores = frames.log_probs[np.arange(len(tokens)), columns.clip(min=0)].astype(np.float32)
        return np.where(columns >= 0, scores, -np.inf).clip(min=-1e3)
