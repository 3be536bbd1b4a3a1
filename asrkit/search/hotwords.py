"""Phrases to favour. They are matched a word at a time, by an automaton in the form of an n-gram table."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrkit.formats.arpa import Ngrams
from asrkit.kernels import Records
from asrkit.search.beam_words import ORDINARY_WORD
from asrkit.search.ngram_table import NO_NGRAMS, build_table

Phrase = tuple[str, ...]


class Hotwords(NamedTuple):
    ids: dict[str, int]  # of the words of all phrases
    table: Records


def hotword_table(phrases: Iterable[Sequence[str]], bonus_per_letter: float) -> Hotwords:
    """A phrase is worth the bonus for each of its letters.

    The start of a phrase is lent its worth, so that pruning spares it, and backing off takes the loan back.
    """
    if not (whole := dict.fromkeys(map(tuple, phrases))):
        return Hotwords({}, NO_NGRAMS)
    starts = dict.fromkeys(phrase[:end] for phrase in whole for end in range(1, len(phrase)))
    words = dict.fromkeys(word for phrase in whole for word in phrase)
    ids = {word: number for number, word in enumerate(words, start=ORDINARY_WORD + 1)}

    def worth(phrase: Phrase) -> float:
        return bonus_per_letter * sum(map(len, phrase))

    def loan(history: Phrase) -> float:
        return next((worth(history[cut:]) for cut in range(len(history)) if history[cut:] in starts), 0.0)

    rows: dict[int, list[tuple[list[int], float, float]]] = {1: [([ORDINARY_WORD], 0.0, 0.0)]}
    for ngram in dict.fromkeys([*((word,) for word in ids), *starts, *whole]):
        earned = sum(worth(ngram[cut:]) for cut in range(len(ngram)) if ngram[cut:] in whole)
        score, backoff = earned + loan(ngram) - worth(ngram[:-1]), loan(ngram[1:]) - loan(ngram)
        rows.setdefault(len(ngram), []).append(([ids[word] for word in ngram], score, backoff))
    columns = (zip(*rows[order], strict=True) for order in sorted(rows))
    orders = [
        Ngrams(np.array(ngrams, np.int32), np.array(scores, np.float32), np.array(backoffs, np.float32))
        for ngrams, scores, backoffs in columns
    ]
    return Hotwords(ids, build_table(orders))
