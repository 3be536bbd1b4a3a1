"""The words that a decoder knows, from its language model, lexicon and hotwords, as tables for the search."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.console import warn
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.lines import split_words
from asrkit.kernels import Records
from asrkit.records import Lexicon
from asrkit.search.beam_state import ENDING
from asrkit.search.beam_words import ORDINARY_WORD
from asrkit.search.hotwords import hotword_table
from asrkit.search.language_model import LN10, LanguageModel
from asrkit.search.spellings import LmWords, Speller
from asrkit.search.stems import stem_table
from asrkit.text.alphabet import Alphabet

# Tools give <unk> anything from 0.1 to 1e-100, so it only tells how the context suits a new word. The word's own
# probability is this, less a cost for each letter. Without that cost, a wide search runs words together.
UNKNOWN_WORD = -7.0
LETTER_COST = 2.0


class _Spelt(NamedTuple):
    """One row for each way to spell each word."""

    texts: list[str]
    spellings: list[str]
    lm_words: NDArray[np.int64]


class Vocabulary:
    def __init__(
        self,
        alphabet: Alphabet,
        lm: LanguageModel | None,
        lexicon: Lexicon | None,
        hotwords: Sequence[str],
        hotword_bonus: float,
    ) -> None:
        self.alphabet, self.lm, self.lm_words = alphabet, lm, LmWords(lm) if lm else None
        self.speller = Speller(alphabet, self.lm_words, lexicon is not None)
        self.unknown_surcharge = UNKNOWN_WORD - LN10 * float(lm.unigrams[lm.unknown]) if lm else 0.0
        pairs = None if lexicon is None else self.speller.of_lexicon(lexicon)
        self.sounds = {sound for _, spelling in pairs or () for sound in spelling}
        self.scores_tokens = self._lm_is_over_tokens(pairs)
        self.scores_words = lm is not None and not self.scores_tokens
        listed = self._of_lm() if pairs is None else self._of_lexicon(pairs)
        hot_names = self._hot_names(listed, pairs is not None) if hotwords else []
        phrases, new_words = self._phrases(hotwords, set(hot_names))
        self.hotwords = hotword_table(phrases, hotword_bonus)
        self.has_hotwords = bool(phrases)
        listed = _Spelt(
            listed.texts + list(new_words.values()),
            listed.spellings + list(new_words),
            np.append(listed.lm_words, self.find_in_lm(list(new_words.values()))),
        )
        self.listed_words = None if pairs is None else listed.texts
        self.endings, self.stems = self._tables(listed, hot_names + list(new_words), hotword_bonus)

    def find_in_lm(self, words: Sequence[str]) -> NDArray[np.int64]:
        return np.array([self.lm_words.find(word) if self.lm_words else 0 for word in words], np.int64)

    def _lm_is_over_tokens(self, lexicon: list[tuple[str, str]] | None) -> bool:
        if not (self.lm and self.lm_words):
            return False
        alphabet, words = self.alphabet, self.lm_words
        openers = [token for token in alphabet.ids if alphabet.opens_word(token)]
        if alphabet.kind != "phones" and openers and not any(token in self.lm.ids for token in openers):
            return False
        covered = np.isin(words.ids, self.find_in_lm(list(alphabet.ids)))
        if alphabet.kind == "phones" and lexicon is None:
            words.check_covered(covered, "the model's tokens lack", "a phone model needs a lexicon to write words")
            return True
        return bool(covered.mean() > 0.9) and (alphabet.kind != "phones" or not self._shares_words(lexicon or []))

    def _shares_words(self, lexicon: list[tuple[str, str]]) -> bool:
        return self.lm is not None and 2 * sum(word in self.lm.ids for word, _ in lexicon) > len(lexicon)

    def _of_lm(self) -> _Spelt:
        if not (self.scores_words and self.lm_words):
            return _Spelt([], [], np.empty(0, np.int64))
        spellings, writable = self.speller.of_words(self.lm_words.words)
        letters = name_some(sorted(set(self.alphabet.letters)))
        self.lm_words.check_covered(writable, "the model cannot spell", f"it writes only {letters}")
        return _Spelt(self.lm_words.words, spellings, self.lm_words.ids)

    def _of_lexicon(self, pairs: list[tuple[str, str]]) -> _Spelt:
        texts = [word for word, _ in pairs]
        found = self.find_in_lm(texts)
        if self.scores_words and self.lm_words and np.mean(found == self.lm_words.lm.unknown) > 0.5:
            covered = np.isin(self.lm_words.ids, found)
            self.lm_words.check_covered(covered, "the lexicon lacks", "the two must share their words")
        return _Spelt(texts, [spelling for _, spelling in pairs], found)

    def _hot_names(self, listed: _Spelt, is_closed: bool) -> list[str]:
        """What each row is called among the hotwords."""
        return self.speller.of_words(listed.texts)[0] if is_closed else listed.spellings

    def _phrases(self, hotwords: Sequence[str], known: set[str]) -> tuple[list[list[str]], dict[str, str]]:
        """The hotwords that can be written, and the words among them that are new, by their spellings."""
        by_character = not (self.alphabet.separator or self.speller.by_sound)
        typed = [list("".join(words)) if by_character else words for words in map(split_words, hotwords) if words]
        words = list(dict.fromkeys(word for phrase in typed for word in phrase))
        spellings, writable = self.speller.of_words(words)
        names = {
            word: spelling
            for word, spelling, can in zip(words, spellings, writable.tolist(), strict=True)
            if (can and not self.speller.by_sound) or (self.speller.by_sound and spelling in known)
        }
        usable = [phrase for phrase in typed if all(word in names for word in phrase)]
        if len(usable) < len(typed):
            lost = [word for word in words if word not in names]
            lack = "the lexicon lacks" if self.speller.by_sound else "the model cannot spell"
            message = f"{len(typed) - len(usable)} hotwords cannot be used, since {lack} {name_some(lost)}"
            if not usable:
                raise AsrkitError(message)
            warn(message)
        new_words = {names[word]: word for phrase in usable for word in phrase if names[word] not in known}
        return [[names[word] for word in phrase] for phrase in usable], new_words

    def _tables(self, listed: _Spelt, hot_names: list[str], bonus: float) -> tuple[Records, Records]:
        endings = np.zeros(len(listed.texts), ENDING)
        endings["word"], endings["lm_word"] = np.arange(len(endings)), listed.lm_words
        if self.listed_words is not None:  # a word's pronunciations share its number
            numbers = dict(zip(listed.texts, range(len(endings)), strict=True))
            endings["word"] = [numbers[text] for text in listed.texts]
        log_probabilities, bonuses = np.zeros((2, len(endings)))
        if self.has_hotwords:
            endings["hot_word"] = [self.hotwords.ids.get(name, ORDINARY_WORD) for name in hot_names]
            for row in np.flatnonzero(endings["hot_word"] != ORDINARY_WORD).tolist():
                bonuses[row] = bonus * len(hot_names[row])
        if self.scores_words and self.lm:
            # The lexicon or the hotwords vouch for these, so each pays as one of a list and not by its letters.
            unknown = listed.lm_words == self.lm.unknown
            endings["surcharge"][unknown] = self.unknown_surcharge - math.log(max(1, unknown.sum()))
            log_probabilities = LN10 * self.lm.unigrams[listed.lm_words].astype(np.float64) + endings["surcharge"]
        return endings, stem_table(listed.spellings, endings, log_probabilities, bonuses)
