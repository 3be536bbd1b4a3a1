"""A back-off n-gram model as an automaton in one hash table. A state is the slot of a context, or ROOT for none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from asrkit.formats.arpa import Ngrams
from asrkit.kernels import Records, first_slot, inlined, kernel, prefetch, slot_of

ROOT = -1
# `backoff` is NaN if the n-gram is no context: nothing extends it and backing off from it is free.
# `shorter` is its longest proper suffix that is a context.
NGRAM = np.dtype([("key", "u8"), ("score", "f4"), ("backoff", "f4"), ("shorter", "i4")])
_WORD_BITS = np.uint64(32)
_SLOTS_PER_NGRAM = 1.6
_FULLEST = 0.85
_AHEAD = 16  # n-grams. Building waits mostly on memory, so slots are fetched this long before their turn.
NO_NGRAMS = np.zeros(1, NGRAM)  # for a search that never looks


@inlined
def _key(state: int, word: int) -> np.uint64:
    return np.uint64(state - ROOT + 1) << _WORD_BITS | np.uint64(word)


@inlined
def follow(table: Records, state: int, word: int) -> tuple[float, int]:
    """The word's score after the state, and the next state. Every word has a unigram."""
    total, context = 0.0, np.int64(state)
    while True:
        slot = slot_of(table, _key(context, word))  # type: ignore[arg-type]
        ngram = table[slot]
        if ngram.key != 0:
            return total + ngram.score, ngram.shorter if np.isnan(ngram.backoff) else slot
        total, context = total + table[context].backoff, table[context].shorter


@kernel
def _insert(
    table: Records,
    depths: NDArray[np.int16],
    filled: int,
    states: NDArray[np.int32],
    words: NDArray[np.int32],
    scores: NDArray[np.float32],
    backoffs: NDArray[np.float32],
    is_top: bool,
) -> int:
    """Add n-grams, and any prefix that pruning has removed. Returns the slots filled, or -1 if room runs out.

    `states` has one for each n-gram, and starts as all ROOT.
    """
    for place in range(words.shape[1]):
        for row in range(len(words)):
            ahead, state = min(row + _AHEAD, len(words) - 1), states[row]
            prefetch(table, first_slot(table, _key(states[ahead], words[ahead, place])))
            prefetch(table, states[ahead])
            if place and np.isnan(table[state].backoff):
                table[state].backoff = 0.0
            key = _key(state, words[row, place])
            state = states[row] = slot_of(table, key)
            if table[state].key == 0:
                table[state].key, table[state].score, table[state].backoff = key, np.nan, np.nan
                depths[state] = place + 1
                filled += 1
                if filled > _FULLEST * len(table):
                    return -1
            if place == words.shape[1] - 1:
                table[state].score = scores[row]
                if backoffs[row] != 0 and not is_top:
                    table[state].backoff = backoffs[row]
    return filled


@inlined
def _context_and_word(key: np.uint64) -> tuple[int, int]:
    return np.int64(key >> _WORD_BITS) + ROOT - 1, np.int32(key)  # type: ignore[return-value]


@kernel
def _link(table: Records, slots: NDArray[np.int64]) -> None:
    """Shorter n-grams are linked already. A removed prefix gets the score that backing off gives it."""
    for index in range(len(slots)):
        if index + 2 * _AHEAD < len(slots):
            prefetch(table, _context_and_word(table[slots[index + 2 * _AHEAD]].key)[0])
            context, word = _context_and_word(table[slots[index + _AHEAD]].key)
            prefetch(table, first_slot(table, _key(table[context].shorter, word)))
        ngram = table[slots[index]]
        context, word = _context_and_word(ngram.key)
        if context == ROOT:
            ngram.shorter = ROOT
        else:
            score, ngram.shorter = follow(table, table[context].shorter, word)
            if np.isnan(ngram.score):
                ngram.score = table[context].backoff + score


def build_table(orders: Sequence[Ngrams]) -> Records:
    """`orders` may come in several parts each, shortest first."""
    size, top = int(_SLOTS_PER_NGRAM * sum(len(ngrams.words) for ngrams in orders)) + 8, orders[-1].words.shape[1]
    while True:
        table, depths, filled = np.zeros(size, NGRAM), np.zeros(size, np.int16), 0
        for ngrams in orders:
            if filled >= 0:
                states = np.full(len(ngrams.words), ROOT, np.int32)
                filled = _insert(table, depths, filled, states, *ngrams, ngrams.words.shape[1] == top)
        if filled >= 0:
            break
        size *= 2
    for depth in range(1, top + 1):
        _link(table, np.flatnonzero(depths == depth))
    return table


@kernel
def follow_all(table: Records, state: int, words: NDArray[np.int32], scores: NDArray[np.float64]) -> int:
    """Fill in each word's score, and return the last state."""
    for place in range(len(words)):
        scores[place], state = follow(table, state, words[place])
    return state
