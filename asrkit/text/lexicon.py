"""Pronunciation lexicons: a word and its phones on each line."""

import re
from pathlib import Path

from asrkit.errors import raise_problems
from asrkit.formats.lines import read_lines, split_words, straight_apostrophes, write_lines
from asrkit.records import Lexicon

_PROBABILITY = re.compile(r"\d*\.\d+|\d+\.")  # Kaldi's lexiconp.txt and MFA put these before the phones
_COMMENT = re.compile(r"^(;;|##|#\s).*|\s#\s.*")


def without_variant_number(word: str) -> str:
    """Sphinx and CMUdict write a second pronunciation as WORD(2)."""
    return re.sub(r"(?<=.)\(\d+\)$", "", word) if word.endswith(")") else word


def read_lexicon(path: Path, bare_words: bool = False) -> Lexicon:
    """With `bare_words`, a word may come with no phones."""
    lexicon: Lexicon = {}
    problems = []
    for number, line in read_lines(path):
        if not (fields := split_words(_COMMENT.sub("", line))):
            continue
        word, *phones = fields
        while phones and (_PROBABILITY.fullmatch(phones[0]) or phones[0] == "1"):
            del phones[0]
        if not (phones or bare_words):
            problems.append(f"{path}, line {number}: {word} has no phones after it")
        pronunciations = lexicon.setdefault(straight_apostrophes(without_variant_number(word)), [])
        if phones and phones not in pronunciations:
            pronunciations.append(phones)
    raise_problems(problems)
    return lexicon


def write_lexicon(path: Path, lexicon: Lexicon) -> None:
    write_lines(path, (" ".join([word, *phones]) for word in sorted(lexicon) for phones in lexicon[word]))


def pronunciations(word: str, lexicon: Lexicon) -> list[list[str]]:
    """Of the word as written, or else in lower or upper case."""
    plain = straight_apostrophes(word)
    return next((lexicon[form] for form in (plain, plain.lower(), plain.upper()) if form in lexicon), [])


def pronounce(word: str, lexicon: Lexicon) -> list[str]:
    """Its first pronunciation. Empty if it has none."""
    return next(iter(pronunciations(word, lexicon)), [])
