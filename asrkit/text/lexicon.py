"""Pronunciation lexicons: a word and its phones on each line."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from asrkit.console import warn
from asrkit.errors import name_some, raise_problems
from asrkit.formats.lines import read_lines, split_words, straight_apostrophes, write_lines
from asrkit.records import Lexicon
from asrkit.text.inventory import curly_apostrophes, one_apostrophe

_NUMBER = re.compile(r"-?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_MOST_NUMBERS = 4  # a pronunciation's probability, then three about silence, in Kaldi's and MFA's lexicons
_COMMENT = re.compile(r";;|##|#\s|#$")
_APOSTROPHES = (straight_apostrophes, curly_apostrophes)


class _Entry(NamedTuple):
    line: int
    word: str
    fields: list[str]


def without_variant_number(word: str) -> str:
    """Sphinx and CMUdict write a second pronunciation as WORD(2)."""
    return re.sub(r"(?<=.)\(\d+\)$", "", word) if word.endswith(")") else word


def _entries(path: Path) -> list[_Entry]:
    lines = [(number, line) for number, line in read_lines(path) if not _COMMENT.match(line)]
    if all("\t" in line for _, line in lines):  # then a space is part of the word, as in WikiPron's lexicons
        phrases = {number: head for number, line in lines if " " in (head := line.partition("\t")[0].strip())}
        if 0 < len(phrases) < len(lines) / 2:
            warn(f"{path}: left out entries of several words, which match no word: {name_some(phrases.values())}")
            lines = [(number, line) for number, line in lines if number not in phrases]
    rows = ((number, split_words(line)) for number, line in lines)
    return [_Entry(number, fields[0], fields[1:]) for number, fields in rows]


def _without_comments(entries: list[_Entry]) -> list[_Entry]:
    """CMUdict has `# place, danish` after some words. A # with phones after it is a phone."""
    if not (marked := [entry.fields for entry in entries if "#" in entry.fields]):
        return entries
    phones = {"#"} | {field for entry in entries for field in takewhile("#".__ne__, entry.fields)}
    for fields in marked:
        if not phones.issuperset(fields):
            del fields[fields.index("#") :]
    return entries


def _leading_numbers(fields: Sequence[str]) -> list[str]:
    """None if they start with a whole number that is no probability, such as the tone 55."""
    if not fields or (fields[0].isdecimal() and fields[0] not in ("0", "1")):
        return []
    return list(takewhile(_NUMBER.fullmatch, fields[:_MOST_NUMBERS]))


def _number_columns(entries: Sequence[_Entry]) -> int:
    """A 1 may be a probability or a tone, so the whole file decides."""
    rows = [_leading_numbers(entry.fields) for entry in entries]
    fractions = {column for row in rows for column, number in enumerate(row) if not number.isdecimal()}
    columns = max(fractions, default=-1) + 1 or min(map(len, rows), default=0)
    return _MOST_NUMBERS if columns == _MOST_NUMBERS or fractions - {0} else min(columns, 1)


def read_lexicon(path: Path, bare_words: bool = False) -> Lexicon:
    """With `bare_words`, a word may come with no phones."""
    lexicon: Lexicon = {}
    problems, entries = [], _without_comments(_entries(path))
    columns = _number_columns(entries)
    uniform = one_apostrophe(entry.word for entry in entries)
    for number, word, fields in entries:
        phones = fields[len(_leading_numbers(fields[:columns])) :]
        if not (phones or bare_words):
            problems.append(f"{path}, line {number}: {word} has no phones after it; add them, or remove the line")
        pronunciations = lexicon.setdefault(uniform(without_variant_number(word)), [])
        if phones and phones not in pronunciations:
            pronunciations.append(phones)
    raise_problems(problems)
    return lexicon


def write_lexicon(path: Path, lexicon: Lexicon) -> None:
    write_lines(path, (" ".join([word, *phones]) for word in sorted(lexicon) for phones in lexicon[word]))


def pronunciations(word: str, lexicon: Lexicon) -> list[list[str]]:
    """Of the word as written, or else in lower or upper case, with either apostrophe."""
    if word in lexicon:
        return lexicon[word]
    forms = (mend(form) for form in (word, word.lower(), word.upper()) for mend in _APOSTROPHES)
    return next((lexicon[form] for form in forms if form in lexicon), [])


def pronounce(word: str, lexicon: Lexicon) -> list[str]:
    """Its first pronunciation. Empty if it has none."""
    return next(iter(pronunciations(word, lexicon)), [])
