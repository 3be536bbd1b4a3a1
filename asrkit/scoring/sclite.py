"""Transcripts as `sclite -D` reads them: with optional `(words)`, `{ choices / of words }` and the empty word `@`."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.scoring.sclite_search import ARC, EMPTY, GAP, JOIN, OPTIONAL_GAP, SUBSTITUTION, Arcs, find_errors

Split = Callable[[str], list[str]]

_PACKED_ARC = struct.Struct("iiif")
_START = _PACKED_ARC.pack(JOIN, 0, 0, 0.0)
_CELLS_SEARCHED_WHOLE = 10_000  # finding a bound would take longer
_EMPTY_GAP = 0.001
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)  # sclite folds no other letters
_OUTSIDE_CHOICE, _INSIDE_CHOICE = re.compile(r"\{|\S+"), re.compile(r"[{/}]|[^\s{/}]+")
_TAGS = re.compile(r"(?<!\\);.*")


class ScliteAligner:
    """`split` cuts a word into what is counted."""

    def __init__(self, split: Split) -> None:
        self._split, self._numbers = split, {"@": EMPTY}
        self._written: dict[int, str | None] = {EMPTY: None}
        self._arcs_of = cache(self._new_arcs)

    def _number(self, token: str) -> int:
        if token not in self._numbers:
            number = self._numbers[token] = len(self._numbers)
            self._written[number] = token
        return self._numbers[token]

    def _new_arcs(self, word: str) -> bytes:
        """One for each of its tokens, with the cost of leaving it unmatched."""
        word = _TAGS.sub("", word).replace("\\", "").translate(_LOWER_CASE)
        word = word.removesuffix("*") or word
        is_optional = len(word) > 2 and word[0] + word[-1] == "()"
        tokens = self._split(word[1:-1] if is_optional else word) or [""]
        gap = OPTIONAL_GAP if is_optional else GAP
        arcs = ((self._number(token), 1, 1, _EMPTY_GAP if token == "@" else gap) for token in tokens)
        return b"".join(_PACKED_ARC.pack(*arc) for arc in arcs)

    def _with_choices(self, text: str) -> bytearray:
        packed, place, last = bytearray(_START), 0, 0
        choices: list[tuple[int, list[int]]] = []  # of each open one: the arc before it, and its branches' last arcs

        def add(token: int, first: int, second: int, gap: float) -> int:
            index = len(packed) // ARC.itemsize
            packed.extend(_PACKED_ARC.pack(token, index - first, index - second, gap))
            return index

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
                        last = add(JOIN, last, end, 0.0)
            else:
                for token, _, _, gap in _PACKED_ARC.iter_unpack(self._arcs_of(word)):
                    last = add(token, last, last, gap)
        if choices:
            raise ValueError("a { is never closed; add its }")
        return packed

    def _network(self, words: Sequence[str]) -> Arcs:
        """Arc 0 is the start, and the last is the end."""
        text = " ".join(words)
        packed = self._with_choices(text) if "{" in text else bytearray().join([_START, *map(self._arcs_of, words)])
        return np.frombuffer(packed, ARC)

    def errors(
        self, reference: Sequence[str], hypothesis: Sequence[str]
    ) -> tuple[int, list[tuple[str | None, str | None]]]:
        """The number of reference tokens, and the (reference, hypothesis) errors, with None for a gap."""
        said, heard, written = self._network(reference), self._network(hypothesis), self._written
        bound = math.inf if len(said) * len(heard) <= _CELLS_SEARCHED_WHOLE else _cost_bound(said, heard)
        errors = np.empty((len(said) + len(heard), 2), np.int32)
        start, tokens = find_errors(said, heard, bound, errors)
        return tokens, [(written[left], written[right]) for left, right in errors[start:].tolist()]


def _first_reading(arcs: Arcs) -> list[int]:
    """Its tokens, backwards."""
    tokens, distances = arcs["token"].tolist(), arcs["first"].tolist()
    reading, index = [], len(arcs) - 1
    while index:
        if tokens[index] >= 0:
            reading.append(tokens[index])
        index -= distances[index]
    return reading


def _cost_bound(said: Arcs, heard: Arcs) -> float:
    """The cost of some alignment, with room for the empty words and for float32's rounding."""
    edits = Levenshtein.distance(_first_reading(said), _first_reading(heard))
    return SUBSTITUTION * edits + 1 + 10 * _EMPTY_GAP * (len(said) + len(heard))
