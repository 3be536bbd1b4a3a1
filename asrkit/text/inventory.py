"""A language's own units, such as t͡ʃ, ng or the tone 55, and the markers of noise in its transcripts."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, permutations
from pathlib import Path
from unicodedata import combining, normalize

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, split_characters, straight_apostrophes
from asrkit.records import SPACE

_BRACKETED = r"[<\[({]\w[^<>\[\](){}]*[>\])}]"
_SYMBOL = re.compile(rf"{_BRACKETED}(?=,?(?:\s|$)),?|\S+")
_HEADING = re.compile(r"#+\s.*[^\W\d]{3}")  # "# vowels", where a lone # is a symbol
_BOOKKEEPING = re.compile(rf"<eps>|<blk>|<blank>|{SPACE}|#\d+")  # in Kaldi's tables and a model's tokens.txt
_MOST_REORDERED_MARKS = 4
_composed, _decomposed = partial(normalize, "NFC"), partial(normalize, "NFD")


def curly_apostrophes(text: str) -> str:
    return text.replace("'", "’")


def _symbols_on(line: str) -> list[str]:
    fields = [" ".join(field.split()) for field in _SYMBOL.findall(_composed(line))]
    has_commas = len(fields) > 1 and all(field[1:].endswith(",") for field in fields[:-1])
    return [field.removesuffix(",") or field for field in fields] if has_commas else fields


def read_symbol_list(path: Path) -> list[str]:
    """One or more a line, or Kaldi's `symbol id` table. A marker in brackets may hold spaces, as in [door slams]."""
    rows = [_symbols_on(line) for _, line in read_lines(path) if not _HEADING.match(line)]
    is_numbered = len(rows) > 1 and all(len(row) == 2 and row[1].isdecimal() for row in rows)
    if is_numbered and not all(row[0].isdecimal() for row in rows):
        rows = [row[:1] for row in rows]
    if not (symbols := [symbol for symbol in dict.fromkeys(chain(*rows)) if not _BOOKKEEPING.fullmatch(symbol)]):
        raise AsrkitError(f"{path} lists no symbols; write one on each line")
    return symbols


class Inventory:
    """Cuts words into units. Either apostrophe stands for the other, unless both are units."""

    def __init__(self, units: Sequence[str] = ()) -> None:
        self.units = list(dict.fromkeys(map(_composed, units)))
        self._units = set(self.units)
        self._by_straight_form = {straight_apostrophes(unit): unit for unit in self.units}
        self.tells_apostrophes_apart = len(self._by_straight_form) < len(self.units)
        self._longest = max((len(_decomposed(unit)) for unit in self.units), default=0)

    def __reduce__(self) -> tuple[type[Inventory], tuple[list[str]]]:
        return Inventory, (self.units,)  # a copy starts with no cache

    def _count_unknown(self, pieces: Sequence[str]) -> int:
        return sum(piece not in self._units for piece in pieces)

    def _cover(self, characters: Sequence[str]) -> list[str]:
        """With the fewest characters left over, and then the longest units first. á may be cut into a and its tone."""
        text, whole = "", {}
        for character in characters:
            whole[len(text)] = character
            text += _decomposed(character)
        best = {len(text): (0, 0, "")}  # start -> characters left over from there on, -(its piece's end), the piece
        for start in reversed(range(len(text))):
            choices = []
            for end in range(start + 1, start + self._longest + 1):
                piece = _composed(text[start:end])
                unit = piece if piece in self._units else self._by_straight_form.get(straight_apostrophes(piece))
                if unit and end in best:
                    choices.append((best[end][0], -end, unit))
            if start in whole:
                end = start + len(_decomposed(whole[start]))
                choices.append((best[end][0] + 1, -end, whole[start]))
            if choices:
                best[start] = min(choices)
        pieces, start = [], 0
        while start < len(text):
            pieces.append(best[start][2])
            start = -best[start][1]
        return pieces

    def _in_coverable_order(self, letter: str) -> str:
        """Marks above and below a letter have no order, so Unicode's may part a̰ from its tone, or á from its creak."""
        base, *marks = list(_decomposed(letter))
        if 1 < len(marks) <= _MOST_REORDERED_MARKS:
            for order in (base + "".join(order) for order in permutations(marks)):
                if _composed(order) == letter and not self._count_unknown(self._cover(order)):
                    return order
        return letter

    def _split(self, word: str) -> list[str]:
        pieces = self._cover(word := _composed(word))
        if not self._count_unknown(pieces):
            return pieces
        starts = [index for index, character in enumerate(word) if not (index and combining(character))]
        letters = (word[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
        reordered = "".join(map(self._in_coverable_order, letters))
        return pieces if reordered == word else min(pieces, self._cover(reordered), key=self._count_unknown)

    @cached_property
    def _remembered(self) -> Callable[[str], list[str]]:
        return lru_cache(2**16)(self._split)

    def split(self, word: str) -> list[str]:
        """A character that no unit covers is a piece by itself, as each is if there are no units."""
        return list(self._remembered(word) if self.units else word)

    def unknown(self, word: str) -> list[str]:
        """Its pieces that are no units."""
        return [piece for piece in self.split(word) if piece not in self._units]

    def uniform_apostrophes(self, texts: Iterable[str]) -> Callable[[str], str]:
        return str if self.tells_apostrophes_apart else one_apostrophe(texts)

    def spell(self, words: Sequence[str]) -> list[str]:
        """Their pieces, with SPACE between two words."""
        if not self.units:
            return split_characters(" ".join(words))
        return [piece for word in words for piece in (SPACE, *self._remembered(word))][1:]


NO_INVENTORY = Inventory()


def one_apostrophe(texts: Iterable[str]) -> Callable[[str], str]:
    """What writes every apostrophe as these texts do: straight, unless they have only ’, which may be a letter."""
    is_curly = False
    for text in texts:
        if "'" in text:
            return straight_apostrophes
        is_curly |= "’" in text
    return curly_apostrophes if is_curly else str


class NoiseMarkers:
    """One in brackets goes even where it touches a word, as it does in a script without spaces."""

    def __init__(self, markers: Sequence[str] = ()) -> None:
        self.markers = list(markers)
        patterns = (
            re.escape(marker) if re.fullmatch(_BRACKETED, marker) else rf"(?<!\S){re.escape(marker)}(?!\S)"
            for marker in sorted(markers, key=len, reverse=True)
        )
        self._pattern = re.compile("|".join(patterns))

    def removed_from(self, words: list[str]) -> list[str]:
        if not self.markers:
            return words
        text, found = self._pattern.subn("", " ".join(words))
        return _composed(text).split() if found else words


NO_NOISE = NoiseMarkers()


def read_inventory(path: Path | None) -> Inventory:
    return Inventory(read_symbol_list(path)) if path else NO_INVENTORY


def read_noise_markers(path: Path | None) -> NoiseMarkers:
    return NoiseMarkers(read_symbol_list(path)) if path else NO_NOISE
