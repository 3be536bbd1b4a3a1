"""An n-gram language model, ready to be queried."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.formats.arpa import Arpa, Ngrams, read_arpa
from asrkit.formats.lines import split_words
from asrkit.kernels import Records
from asrkit.search.model_cache import cached
from asrkit.search.ngram_table import ROOT, build_table, follow_all

MARKERS = UNKNOWN, START, END = "<unk>", "<s>", "</s>"
LN10 = math.log(10)
_MISSING_UNKNOWN = -100.0  # KenLM's log10 probability for it


class Perplexity(NamedTuple):
    perplexity: float  # over the words that the model knows, and each sentence's end
    words: int
    unknown_words: int


@dataclass(frozen=True, eq=False)
class LanguageModel:
    order: int
    vocabulary: list[str]  # a word's id is its place here
    unigrams: NDArray[np.float32]  # log10
    table: Records  # log10
    start_state: int
    unknown: int
    end: int  # -1 if the model has no </s>
    name: str = "the language model"

    @classmethod
    def of(cls, arpa: Arpa) -> LanguageModel:
        vocabulary = [word.lower() if word.lower() in MARKERS else word for word in arpa.vocabulary]
        orders, unigrams = list(arpa.orders), arpa.orders[0].probabilities
        if UNKNOWN not in vocabulary:
            score = np.full(1, _MISSING_UNKNOWN, np.float32)
            orders.insert(0, Ngrams(np.full((1, 1), len(vocabulary), np.int32), score, np.zeros_like(score)))
            vocabulary, unigrams = [*vocabulary, UNKNOWN], np.append(unigrams, score)
        table = build_table(orders)
        unknown, start, end = (vocabulary.index(marker) if marker in vocabulary else -1 for marker in MARKERS)
        start_state = follow_all(table, ROOT, np.array([start] * (start >= 0), np.int32), np.empty(1))
        return cls(len(arpa.orders), vocabulary, unigrams.copy(), table, start_state, unknown, end)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary) if word not in (START, END)}

    def _scores(self, words: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        ids = np.array([self.ids.get(word, self.unknown) for word in words] + [self.end] * (self.end >= 0), np.int32)
        scores = np.empty(len(ids))
        follow_all(self.table, self.start_state, ids, scores)
        return LN10 * scores, ids

    def score(self, sentence: str) -> float:
        """Its natural log-probability, from <s> to </s>. Words are matched exactly."""
        return float(self._scores(split_words(sentence))[0].sum())

    def perplexity(self, sentences: Iterable[Sequence[str]]) -> Perplexity:
        total, scored, words, unknown = 0.0, 0, 0, 0
        for sentence in sentences:
            scores, ids = self._scores(sentence)
            known = scores[ids != self.unknown]
            total, scored = total + float(known.sum()), scored + len(known)
            words, unknown = words + len(sentence), unknown + len(ids) - len(known)
        return Perplexity(math.exp(-total / max(scored, 1)), words, unknown)


def load_lm(path: str | PathLike[str]) -> LanguageModel:
    """Read an ARPA file, gzipped or not. A large one is parsed once, and after that mapped from the cache."""
    file = Path(path)
    fields = cached(file, lambda: vars(LanguageModel.of(read_arpa(file))))
    return LanguageModel(**{**fields, "name": str(path)})
