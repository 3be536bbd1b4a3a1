"""A transcript as the aligner sees it: for each written token, what the model may write for it and how it sounds."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, groupby, islice, product
from typing import NamedTuple

from anyascii import anyascii

from asrkit.console import warn
from asrkit.errors import name_some
from asrkit.formats.lines import straight_apostrophes
from asrkit.records import Lexicon
from asrkit.text import cmudict, english
from asrkit.text.alphabet import case_of
from asrkit.text.cmudict import Pronunciation
from asrkit.text.lexicon import pronunciations
from asrkit.text.units import SpeltWord, Units

WILDCARD = -1  # in place of a label: one sound or more, of any kind
UNKNOWN_PHONE = "spn"  # Kaldi's and MFA's name for it

SENTENCE_END = re.compile(r"[.?!…:;。？！।؟]\W*$")
# A script without spaces has tokens as long as a paragraph, which are aligned in parts.
_LONGEST_TOKEN, _PART = 48, re.compile(r"\W*\w{1,8}\W{0,8}|\W+")
_SPOKEN_SYMBOL = re.compile("[$£€¥%&+=@§°]")
_ANNOTATION = re.compile(r"\W*(\[.*\]|<.*>|\{.*\})\W*")  # such as [music]


class Reading(NamedTuple):
    labels: tuple[int, ...]
    names: tuple[str, ...]  # of each label, as it is shown
    # For each spoken word, its pronunciations. With none, the labels stand in for phones.
    sounds: tuple[tuple[Pronunciation, ...], ...] = ()
    unlisted: tuple[str, ...] = ()  # its words that the lexicon lacks


class Token(NamedTuple):
    text: str | None  # None for a corpus's phones that belong to no word
    readings: tuple[Reading, ...]  # none for punctuation
    should_be_spoken: bool = True  # punctuation, symbols and such notes as [music] need not be
    ends_sentence: bool = False
    continues: bool = False  # it is a later part of the token before


_ANYTHING = Reading((WILDCARD,), (UNKNOWN_PHONE,))


class Speller:
    """English rules apply only if `is_english`. `as_trained` keeps to the spelling that training would use."""

    def __init__(self, units: Units, lexicon: Lexicon, is_english: bool, as_trained: bool = False) -> None:
        self.units, self._lexicon, self.is_english, self._as_trained = units, lexicon, is_english, as_trained
        self._letters = set(units.alphabet.letters)
        self._recase = case_of(units.alphabet.letters)
        self._uses_cmudict = is_english and not lexicon
        self._token = cache(self._new_token)
        self._missing_units: set[str] = set()

    def _with_wildcards(self, names: Iterable[str]) -> Reading:
        """A run of units that the model lacks is one wildcard, unless each is to have its own times."""
        ids, pairs = self.units.ids, []
        for is_known, group in groupby(names, key=ids.__contains__):
            run = list(group)
            self._missing_units.update(() if is_known else run)
            is_kept = is_known or self._as_trained or self.units.kind == "phones"
            pairs += [(ids.get(name, WILDCARD), name) for name in (run if is_kept else ["".join(run)])]
        return Reading(*zip(*pairs, strict=True)) if pairs else Reading((), ())

    def _in_own_letters(self, word: str) -> str:
        """In the model's case and script, and without the punctuation that it lacks."""

        def fitted(letter: str) -> str:
            if own := [form for form in (letter, straight_apostrophes(letter)) if form in self._letters]:
                return own[0]
            if not (letter.isalnum() or unicodedata.combining(letter) or unicodedata.category(letter) == "Mc"):
                return ""
            latin = "".join(filter(str.isalnum, anyascii(letter)))
            forms = (letter.swapcase(), latin, latin.lower(), latin.upper())
            return next((form for form in forms if self._letters.issuperset(form)), letter)

        return "".join(map(fitted, self._recase(word)))

    def _pronunciations(self, word: str) -> tuple[tuple[Pronunciation, ...], bool]:
        """And whether they are listed."""
        if self._uses_cmudict:
            found = cmudict.look_up(word)
            return tuple(found or [cmudict.guess(word) or (UNKNOWN_PHONE,)]), bool(found)
        found = list(map(tuple, pronunciations(word, self._lexicon)))[: 1 if self._as_trained else None]
        return tuple(found or [(UNKNOWN_PHONE,)]), bool(found)

    def _label_of_phone(self, phone: str) -> int:
        """A model may write CMUdict's phones in lower case, or without stress."""
        forms = (phone, phone.lower(), phone.rstrip("012"), phone.lower().rstrip("012"))
        if not (known := [self.units.ids[form] for form in forms if form in self.units.ids]):
            self._missing_units.update({phone} - {UNKNOWN_PHONE})
        return next(iter(known), WILDCARD)

    def _readings(self, words: Sequence[str], written: str) -> list[Reading]:
        has_phones = self.units.kind == "phones"
        is_pronounced = (self.is_english or self._lexicon) and (has_phones or not self._as_trained)
        found = [self._pronunciations(word) for word in words] if is_pronounced else []
        sounds = tuple(variants for variants, _ in found)
        # Only the writer's own words are listed, not those that spell out a number or a letter.
        own = english.plain_letters(written).lower() if self.is_english else None
        unknown = (word for word, (_, is_listed) in zip(words, found, strict=False) if not is_listed)
        unlisted = tuple(word for word in unknown if own is None or word in own)
        if not (has_phones and is_pronounced):
            spelt = words if has_phones else self.units.spell(list(filter(None, map(self._in_own_letters, words))))
            return [self._with_wildcards(spelt)._replace(sounds=sounds, unlisted=unlisted)]
        choices = (
            tuple(chain(*choice)) for choice in islice(product(*sounds), english.MOST_READINGS // len(words) + 1)
        )
        return [
            Reading(tuple(map(self._label_of_phone, phones)), phones, sounds if self._uses_cmudict else (), unlisted)
            for phones in choices
        ]

    def _spoken_forms(self, written: str, currency: str) -> list[tuple[str, ...]]:
        """The user's lexicon comes before any rule."""
        marks = "".join(letter for letter in written if unicodedata.category(letter)[0] == "P")
        bare = written.strip(marks)
        forms = written, written.strip(marks.replace("'", "").replace("’", "")), bare
        if listed := [form for form in forms if pronunciations(form, self._lexicon)]:
            return [(listed[0],)]
        if self.is_english and (said := english.readings(written, currency)):
            return said
        if self._as_trained or not (self._lexicon or self.is_english):
            return [(written,)]
        return [tuple(filter(None, re.split("[-‐–—/]+", bare)))]

    def _new_token(self, written: str, currency: str) -> Token:
        written = unicodedata.normalize("NFC", written)
        forms = self._spoken_forms(written, currency)
        readings = [reading for form in forms if form for reading in self._readings(form, written) if reading.labels]
        if self.is_english and any(
            letter.isdigit() or not english.plain_letters(letter).isascii() for letter in written if letter.isalnum()
        ):
            if readings and self._letters.issuperset(written):  # a model may have learned to write digits
                readings.append(self._with_wildcards(self.units.spell([written]))._replace(sounds=readings[0].sounds))
            readings.append(_ANYTHING)
        elif not (readings or self.is_english) and _SPOKEN_SYMBOL.search(written):
            readings.append(_ANYTHING)
        is_silent = not any(map(str.isalnum, written)) or () in forms or bool(_ANNOTATION.fullmatch(written))
        is_optional = not readings or (
            is_silent and not self._as_trained and not pronunciations(written, self._lexicon)
        )
        return Token(written, tuple(dict.fromkeys(readings)), not is_optional, bool(SENTENCE_END.search(written)))

    def script(self, lines: Sequence[Sequence[str]]) -> list[Token]:
        """A token for each word of each line."""
        tokens: list[Token] = []
        # In a text that is all capitals, they do not mark initials.
        recase = str.lower if self.is_english and "".join(chain(*lines)).isupper() else str
        for line in filter(None, lines):
            for word in line:
                currency = english.currency_before(tokens[-1].text or "") if tokens and self.is_english else ""
                parts = _PART.findall(word) if len(word) > _LONGEST_TOKEN else [word]
                for rank, part in enumerate(parts):
                    tokens.append(self._token(recase(part), currency)._replace(text=part, continues=rank > 0))
            tokens[-1] = tokens[-1]._replace(ends_sentence=True)
        return tokens

    def script_of_phones(self, phones: Sequence[str], words: Iterable[SpeltWord]) -> list[Token]:
        """For a corpus that lists the phones that were spoken."""
        parts: list[tuple[str | None, Sequence[str]]] = []
        done = 0
        for word in words:
            parts += [(None, phones[done : word.first]), (word.text, phones[word.first : word.last + 1])]
            done = word.last + 1
        parts.append((None, phones[done:]))
        return [Token(text, (self._with_wildcards(part),)) for text, part in parts if part]

    def warn_of_missing_units(self) -> None:
        if self._missing_units:
            warn(f"the model lacks these units, so each matches any sound: {name_some(sorted(self._missing_units))}")
