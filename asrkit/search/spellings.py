"""Matching the words of a language model, a lexicon or a hotword list with a model's tokens."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asrkit.console import warn
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.lines import straight_apostrophes
from asrkit.records import Lexicon
from asrkit.search.language_model import MARKERS, LanguageModel
from asrkit.search.stems import code_points
from asrkit.text.alphabet import Alphabet
from asrkit.text.inventory import Inventory

SILENCES = ("sil", "sp", "spn", "nsn", "pau", "epi", "h#", "<sil>")  # with a lexicon, these may come between words
_NO_WORDS = (*MARKERS, "<sil>", "!sil", "<eps>")  # Kaldi's and Sphinx's lexicons list these


def _has_both_cases(text: str) -> bool:
    return text.lower() != text != text.upper()


def _plain(text: str, fold_case: bool) -> str:
    return straight_apostrophes(unicodedata.normalize("NFC", text.casefold() if fold_case else text))


class LmWords:
    """Finds a word in a language model: as it is, or else the likeliest that differs from it only in case."""

    def __init__(self, lm: LanguageModel) -> None:
        self.lm = lm
        self.ids = np.flatnonzero([word not in MARKERS for word in lm.vocabulary])
        self.words = [word for word in lm.vocabulary if word not in MARKERS]
        self.probabilities = 10.0 ** lm.unigrams[self.ids].astype(np.float64)

    @cached_property
    def _by_folded(self) -> dict[str, int]:
        folded = _plain("\n".join(self.words), fold_case=True).split("\n")
        return {folded[place]: int(self.ids[place]) for place in self.probabilities.argsort().tolist()}

    def find(self, word: str) -> int:
        found = self.lm.ids.get(word)
        return self._by_folded.get(_plain(word, fold_case=True), self.lm.unknown) if found is None else found

    def check_covered(self, covered: NDArray[np.bool_], lack: str, remedy: str) -> None:
        """By probability, since most models have a tail of rare, odd words."""
        share = self.probabilities[~covered].sum() / max(self.probabilities.sum(), 1e-300)
        commonest = [self.words[place] for place in np.argsort(covered - self.probabilities)[: min(8, sum(~covered))]]
        message = f"{lack} {share:.0%} of the running words of {self.lm.name}, such as {', '.join(commonest)}"
        if share > 0.5 or not covered.any():
            raise AsrkitError(f"{message}; {remedy}")
        if share > 0.05:
            warn(message)


class Speller:
    """Gives the strings that the search compares: letters in one case, or a character for each phone."""

    def __init__(self, alphabet: Alphabet, lm_words: LmWords | None, has_lexicon: bool) -> None:
        self.alphabet, self.by_sound = alphabet, alphabet.kind == "phones" and has_lexicon
        # Case is information only where both sides have it. Phone sets such as SAMPA tell sounds apart by it.
        self._fold_case = not _has_both_cases(alphabet.letters) or (
            alphabet.kind != "phones" and not (lm_words and _has_both_cases("".join(lm_words.words)))
        )
        self._tokens = {_plain(token, fold_case=True): token for token in alphabet.ids}
        pieces = [self.of_text(alphabet.piece(token)) for token in alphabet.ids] if alphabet.joining_pieces else []
        self._pieces = Inventory(list(filter(None, pieces)))

    def of_token(self, token: str) -> str:
        return chr(self.alphabet.ids[token]) if self.by_sound else self.of_text(self.alphabet.piece(token))

    def of_text(self, text: str) -> str:
        return _plain(text, self._fold_case)

    def of_words(self, words: Sequence[str]) -> tuple[list[str], NDArray[np.bool_]]:
        """Their spellings, and whether the model can write each."""
        spellings = self.of_text("\n".join(words)).split("\n") if words else []
        if self.alphabet.kind == "phones":
            known = set(map(self.of_text, self.alphabet.ids))
            return spellings, np.array([spelling in known for spelling in spellings], np.bool_)
        if self._pieces.units:  # the search joins tokens as they come, so a and its tone never make á
            spellings = [text if text.isascii() else "".join(self._pieces.split(text)) for text in spellings]
        codes, bounds = code_points(spellings)
        is_letter = np.isin(codes, code_points(list(map(self.of_text, self.alphabet.letters)))[0], kind="table")
        return spellings, np.diff(np.append(0, np.cumsum(~is_letter))[bounds]) == 0

    def _of_pronunciation(self, phones: Sequence[str]) -> str:
        """Empty if the model lacks one of them. CMUdict's stress digits go if the model has none."""
        spelling = ""
        for phone in phones:
            token: str | None = phone
            if phone not in self.alphabet.ids:
                folded = _plain(phone, fold_case=True)
                token = self._tokens.get(folded) or (self._tokens.get(folded.rstrip("012")) if self.by_sound else None)
            if token is None:
                return ""
            spelling += self.of_token(token)
        return spelling if self.alphabet.kind != "bpe" or self.alphabet.opens_word(phones[0]) else ""

    def of_lexicon(self, lexicon: Lexicon) -> list[tuple[str, str]]:
        """(word, spelling) pairs. A model that writes letters takes only the words from a lexicon of phones."""
        words = [word for word in lexicon if word.lower() not in _NO_WORDS]
        unlisted = (lambda word: [list(word)]) if self.by_sound else (lambda word: [])
        pairs = [(word, self._of_pronunciation(phones)) for word in words for phones in lexicon[word] or unlisted(word)]
        if not self.by_sound:
            is_in_tokens = 2 * sum(bool(spelling) for _, spelling in pairs) > len(pairs)
            pairs = pairs if is_in_tokens else []
            bare = [word for word in words if not (is_in_tokens and lexicon[word])]
            spellings, writable = self.of_words(bare)
            pairs += [(word, text) for word, text, can in zip(bare, spellings, writable, strict=True) if can]
        usable = list(dict.fromkeys(pair for pair in pairs if pair[1]))
        spelt = {word for word, _ in usable}
        if lost := [word for word in words if word not in spelt]:
            message = f"the model's tokens cannot spell {len(lost)} of the lexicon's {len(words)} words: "
            if 2 * len(lost) > len(words):
                raise AsrkitError(f"{message}{name_some(lost)}; its tokens are {name_some(self.alphabet.ids)}")
            warn(message + name_some(lost))
        if not usable:
            raise AsrkitError("the lexicon holds no words")
        return usable
