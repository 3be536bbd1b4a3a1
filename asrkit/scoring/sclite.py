"""Transcripts as `sclite -D` reads them: with optional `(words)`, `{ choices / of words }` and the empty word `@`."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.scoring.sclite_search import ARC, EMPTY, GAP, JOIN, OPTIONAL_GAP, SUBSTITUTION, cheapest_alignment

Split = Callable[[str], list[str]]
_Arc = tuple[int, int, int, float]  # an ARC's fields

_EMPTY_GAP = 0.001
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)  # sclite folds no other letters
_OUTSIDE_CHOICE, _INSIDE_CHOICE = re.compile(r"\{|\S+"), re.compile(r"[{/}]|[^\s{/}]+")
_TAGS = re.compile(r"(?<!\\);.*")


class ScliteAligner:
    """`split` cuts a word into what is counted."""

    def __init__(self, split: Split) -> None:
        self._split, self._numbers = split, {"@": EMPTY}
        self._written: list[str] = []
        self._parts = cache(self._new_parts)

    def _number(self, token: str) -> int:
        if token not in self._numbers:
            self._numbers[token] = len(self._written)
            self._written.append(token)
        return self._numbers[token]

    def _new_parts(self, word: str) -> list[tuple[int, float]]:
        """Each token's number, and the cost of leaving it unmatched."""
        word = _TAGS.sub("", word).replace("\\", "").translate(_LOWER_CASE)
        word = word.removesuffix("*") or word
        is_optional = len(word) > 2 and word[0] + word[-1] == "()"
        tokens = self._split(word[1:-1] if is_optional else word) or [""]
        gap = OPTIONAL_GAP if is_optional else GAP
        return [(self._number(token), _EMPTY_GAP if token == "@" else gap) for token in tokens]

    def _network(self, words: Sequence[str]) -> list[_Arc]:
        """Arc 0 is the start, and the last is the end."""
        arcs: list[_Arc] = [(JOIN, 0, 0, 0.0)]
        choices: list[tuple[int, list[int]]] = []  # of each open one: the arc before it, and its branches' last arcs
        text, place, last = " ".join(words), 0, 0
        while match := (_INSIDE_CHOICE if choices else _OUTSIDE_CHOICE).search(text, place):
            word, place = match[0], match.end()
            if word == "{":
                choices.append((last, []))
            elif choices and word in "/}":
                before, ends = choices[-1]
                if last == before:
                    raise ValueError("a choice in { } is empty; write @ for no word")
                ends.append(last)
                last = before
                if word == "}":
                    last = choices.pop()[1][0]
                    for end in ends[1:]:
                        arcs.append((JOIN, last, end, 0.0))
                        last = len(arcs) - 1
            else:
                for number, gap in self._parts(word):
                    arcs.append((number, last, last, gap))
                    last = len(arcs) - 1
        if choices:
            raise ValueError("a { is never closed; add its }")
        return arcs

    def align(self, reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str | None, str | None]]:
        """(reference, hypothesis) pairs, with None for a gap. An optional word that is unmatched matches itself."""
        said, heard = self._network(reference), self._network(hypothesis)
        networks = np.array(said, ARC), np.array(heard, ARC)
        pairs: list[tuple[str | None, str | None]] = []
        for row, column in cheapest_alignment(*networks, _cost_bound(said, heard)).tolist():
            left, right = (self._written[arc[0]] if arc[0] >= 0 else None for arc in (said[row], heard[column]))
            if not (row and column) and said[row][3] + heard[column][3] == OPTIONAL_GAP:
                left = right = left or right
            if left is not None or right is not None:
                pairs.append((left, right))
        return pairs


def _first_reading(arcs: Sequence[_Arc]) -> list[int]:
    """Its tokens, backwards."""
    tokens, index = [], len(arcs) - 1
    while index:
        token, index, _, _ = arcs[index]
        if token >= 0:
            tokens.append(token)
    return tokens


def _cost_bound(said: Sequence[_Arc], heard: Sequence[_Arc]) -> float:
    """The cost of some alignment, with room for the empty words and for float32's rounding."""
    edits = Levenshtein.distance(_first_reading(said), _first_reading(heard))
    return SUBSTITUTION * edits + 1 + 10 * _EMPTY_GAP * (len(said) + len(heard))
