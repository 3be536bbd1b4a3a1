"""From scores to timed words, by best path or by prefix search."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from asrkit.ctc.viterbi import Span
from asrkit.features.store import Matrix
from asrkit.models.interface import SpeechModel
from asrkit.recognition.seams import Scores
from asrkit.recognition.timing import timed_words
from asrkit.records import Interval
from asrkit.search.best_path import best_path
from asrkit.text.units import SpeltWord
lazy from asrkit.search.decoder import BeamDecoder

_PASSAGE_SECONDS = 60  # speech with no silence is searched about this much at a time


class Ranked(NamedTuple):
    text: str
    score: float
    acoustic_score: float
    lm_score: float


class Decoded(NamedTuple):
    words: list[Interval]
    ranked: list[Ranked]  # best first


def _best_words(log_probs: Matrix, model: SpeechModel) -> tuple[list[SpeltWord], list[Span], float]:
    """The best path's words, its tokens' frames, and its score."""
    labels, spans, score = best_path(log_probs, model.topology)
    return model.units.group([model.units.tokens[label] for label in labels]), spans, score


def decode_scores(
    log_probs: Matrix, model: SpeechModel, seconds: float, decoder: BeamDecoder | None, n_best: int = 1
) -> Decoded:
    """With no decoder, by best path."""
    if decoder is None:
        words, spans, score = _best_words(log_probs, model)
        ranked = [Ranked(" ".join(word.text for word in words), score, score, 0.0)]
    elif hypotheses := decoder.decode(log_probs)[:n_best]:
        spans, words = hypotheses[0].tokens_and_words
        ranked = [Ranked(found.text, found.score, found.acoustic_score, found.lm_score) for found in hypotheses]
    else:  # too few frames for any path
        return Decoded([], [Ranked("", -float("inf"), -float("inf"), 0.0)])
    return Decoded(timed_words(words, spans, model, seconds), ranked)


def _longest_late_pause(log_probs: Matrix, model: SpeechModel) -> int:
    """The frame in the middle of the widest gap between words, in the later half."""
    words, spans, _ = _best_words(log_probs, model)
    ends, starts = [0, *(spans[word.last].end for word in words)], [spans[word.first].start for word in words]
    gaps = [(start - end, (start + end) // 2) for end, start in zip(ends, starts, strict=False)]
    return max((gap for gap in gaps if 2 * gap[1] > len(log_probs)), default=(0, len(log_probs)))[1]


def _passages(pieces: Iterable[Scores], model: SpeechModel) -> Iterator[Scores]:
    """Stretches of bounded length that split no word."""
    held = None
    for piece in pieces:
        if held and not (piece.continues and piece.first == held.end):
            yield held
            held = None
        held = Scores(held.first, np.concatenate([held.log_probs, piece.log_probs])) if held else piece
        if len(held.log_probs) * model.frame_shift > _PASSAGE_SECONDS:
            cut = _longest_late_pause(held.log_probs, model)
            yield Scores(held.first, held.log_probs[:cut])
            held = Scores(held.first + cut, held.log_probs[cut:])
    if held:
        yield held


def decode_pieces(
    pieces: Iterable[Scores], model: SpeechModel, decoder: BeamDecoder | None
) -> Iterator[list[Interval]]:
    """The words of each passage, on the recording's clock."""
    for passage in _passages(pieces, model):
        start, seconds = passage.first * model.frame_shift, len(passage.log_probs) * model.frame_shift
        words = decode_scores(passage.log_probs, model, seconds, decoder).words
        yield [word._replace(start=start + word.start, end=start + word.end) for word in words]
