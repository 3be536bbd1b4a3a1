"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998), with nothing pruned."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.errors import AsrkitError
from asrkit.formats.arpa import Arpa, Ngrams
from asrkit.formats.arpa_lines import NEVER
from asrkit.search.language_model import END, MARKERS, START

Integers = NDArray[np.int64]

FIXED_DISCOUNTS = (0.5, 1.0, 1.5)
_START, _END = MARKERS.index(START), MARKERS.index(END)


class _Counted(NamedTuple):
    """The distinct n-grams of one order, sorted. Prefixes and suffixes are places in the order below."""

    words: NDArray[np.int32]  # (count, order)
    prefixes: Integers
    suffixes: Integers
    occurrences: Integers


class Estimate(NamedTuple):
    arpa: Arpa
    discounts: list[tuple[float, ...]]  # for each order: of n-grams counted once, twice, and more often
    perplexity: float  # of the text that it was estimated from


def _number_words(sentences: Iterable[Sequence[str]], inventory: Iterable[str]) -> tuple[list[str], Integers]:
    known = dict.fromkeys([*MARKERS, *inventory])
    ids = defaultdict(count(len(known)).__next__, zip(known, count()))
    text = chain.from_iterable((START, *sentence, END) for sentence in sentences)
    stream = np.fromiter(map(ids.__getitem__, text), np.int64)
    return list(ids), stream


def _count(stream: Integers, size: int, order: int) -> list[_Counted]:
    none = np.zeros(size, np.int64)
    counted = [_Counted(np.arange(size, dtype=np.int32)[:, None], none, none, np.bincount(stream, minlength=size))]
    ending_here = stream  # the n-gram of the latest order that ends at each place, or -1
    for _ in range(1, order):
        places = np.flatnonzero((ending_here[:-1] >= 0) & (stream[1:] != _START)) + 1
        if not len(places):
            break
        keys, which, occurrences = np.unique(
            ending_here[places - 1] * size + stream[places], return_inverse=True, return_counts=True
        )
        (prefixes, last_words), suffixes = np.divmod(keys, size), np.empty_like(keys)
        suffixes[which] = ending_here[places]
        words = np.column_stack([counted[-1].words[prefixes], last_words.astype(np.int32)])
        counted.append(_Counted(words, prefixes, suffixes, occurrences))
        ending_here = np.full_like(stream, -1)
        ending_here[places] = which
    return counted


def _discounts(counts: Integers) -> tuple[float, ...]:
    """A small set of symbols, such as phones, may have none that is rare. Then there is nothing to estimate from."""
    seen = np.bincount(np.minimum(counts, 5), minlength=5).tolist()
    if not all(seen[1:5]):
        return FIXED_DISCOUNTS
    share = seen[1] / (seen[1] + 2 * seen[2])
    discounts = tuple(times - (times + 1) * share * seen[times + 1] / seen[times] for times in (1, 2, 3))
    return discounts if min(discounts) > 0 else FIXED_DISCOUNTS


def estimate(sentences: Iterable[Sequence[str]], order: int, inventory: Iterable[str] = ()) -> Estimate:
    """No sentence holds <s> or </s>. The inventory's words are known even if unseen."""
    vocabulary, stream = _number_words(sentences, inventory)
    if not (stream > _END).any():
        raise AsrkitError("the text holds no words, so there is nothing to estimate")
    counted = _count(stream, len(vocabulary), order)
    orders: list[Ngrams] = []
    discounts, log_likelihood = [], 0.0
    lower = np.array([1 / (len(vocabulary) - 1)])  # below the unigrams, all but <s> are equally likely
    for ngrams, longer in zip(counted, [*counted[1:], None], strict=True):
        counts = ngrams.occurrences
        if longer:  # count the words that come before it, unless none can
            counts = np.where(ngrams.words[:, 0] == _START, counts, np.bincount(longer.suffixes, minlength=len(counts)))
        counts = np.where(ngrams.words[:, -1] == _START, 0, counts)
        discounts.append(_discounts(counts))
        taken = np.array([0, *discounts[-1]])[np.minimum(counts, 3)]
        totals, freed = (np.bincount(ngrams.prefixes, weights, len(lower)) for weights in (counts, taken))
        backoffs = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        if orders:
            orders[-1].backoffs[:] = np.log10(backoffs)
        lower = (counts - taken) / totals[ngrams.prefixes] + backoffs[ngrams.prefixes] * lower[ngrams.suffixes]
        orders.append(Ngrams(ngrams.words, np.log10(lower, dtype=np.float32), np.zeros(len(lower), np.float32)))
        is_longest = (counts > 0) & ((ngrams.words[:, 0] == _START) | (longer is None))
        log_likelihood += float((counts[is_longest] * np.log(lower[is_longest])).sum())
    orders[0].probabilities[_START] = NEVER
    perplexity = math.exp(-log_likelihood / np.count_nonzero(stream != _START))
    return Estimate(Arpa(vocabulary, orders), discounts, perplexity)
