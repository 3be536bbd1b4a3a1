"""`Aligner`: from recordings and their transcripts to the times of words and phones."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.alignment.boundaries import refined
from asrkit.alignment.builtin import BUILTIN, BuiltinModel
from asrkit.alignment.draft import Draft
from asrkit.alignment.matching import Matcher
from asrkit.alignment.passages import Stretch
from asrkit.alignment.result import AlignedText
from asrkit.alignment.script import Speller, Token
from asrkit.alignment.sounds import english_phone
from asrkit.devices import choose_device
from asrkit.errors import AsrkitError, raise_problems
from asrkit.experiment import ModelLocation, find_model
from asrkit.models.opening import open_model
from asrkit.recognition.recognizer import FilePath
from asrkit.recognition.recordings import Recording, as_one_matrix, score_recordings
from asrkit.records import DEFAULT_ALIGNMENT_MODEL, Lexicon
from asrkit.text.cmudict import seems_english
from asrkit.text.lexicon import read_lexicon

Scored = tuple[Recording, NDArray[Any], Sequence[Token]]


def _lexicon_of(location: ModelLocation, given: FilePath | None) -> Lexicon:
    """A phone model has the one that it was trained with."""
    if given is not None:
        if not (lexicon := read_lexicon(Path(given))):
            raise AsrkitError(f"{given} holds no pronunciations")
        return lexicon
    own = location.experiment and location.experiment.lexicon_file
    return read_lexicon(own) if own and own.exists() and location.units.kind == "phones" else {}


class Aligner:
    """A model, loaded once. docs/api.md describes the arguments."""

    def __init__(
        self,
        model: FilePath | ModelLocation = DEFAULT_ALIGNMENT_MODEL,
        *,
        lexicon: FilePath | None = None,
        language: str = "auto",
        complete: bool = False,
        plain: bool = False,
        device: str = "auto",
    ) -> None:
        chosen = choose_device(device)
        if not isinstance(model, ModelLocation):
            model = BUILTIN if model == BUILTIN.name else find_model(os.fspath(model))
        self.location = model
        self.lexicon = _lexicon_of(self.location, lexicon)
        self.model = BuiltinModel() if model is BUILTIN else open_model(model.published or model.directory, chosen)
        self._language, self._is_complete, self._is_plain = language.lower(), complete or plain, plain

    def _is_english(self, words: Sequence[str]) -> bool:
        if self._language != "auto":
            return re.split("[-_]", self._language)[0] in ("en", "eng", "english")
        letters = self.model.units.alphabet.letters
        seems = seems_english(words)  # with only numbers to judge by, the model decides
        return letters.isascii() and not any(map(str.isdigit, letters)) if seems is None else seems

    def speller(self, words: Sequence[str], has_phones: bool = False) -> Speller:
        """For a text with these words. `has_phones` says that the phones which were spoken are known too."""
        units, is_english = self.model.units, not self._is_plain and self._is_english(words)
        if units.kind == "phones" and not (self.lexicon or has_phones):
            can_pronounce = is_english and {"ae", "sh", "iy"} <= set(map(english_phone, units.ids))
            phones = [word for word in words if word in units.ids]
            # Most letters are phones' names too, so a spelt word would pass for them.
            is_spelt = can_pronounce and len(phones) < len(words) and all(len(phone) == 1 for phone in phones)
            if 2 * len(phones) >= len(words) and not is_spelt:  # the text is phones already
                is_english = False
            elif not can_pronounce:
                raise AsrkitError("this model writes phones, so give --lexicon with the words' pronunciations in them")
        return Speller(units, self.lexicon, is_english, self._is_plain)

    def align_scores(
        self, scored: Iterable[Scored], is_english: bool, has_audio: bool = True, is_complete: bool = False
    ) -> Iterator[tuple[Recording, AlignedText | str]]:
        """Each one's result in order, or why it has none. Neighbours share what is learned from their audio."""
        matcher = Matcher(self.model, is_complete or self._is_complete)

        def drafts() -> Iterator[tuple[tuple[Recording, Draft | str], Recording, Sequence[Stretch]]]:
            for recording, log_probs, tokens in scored:
                try:
                    draft = Draft(recording, tokens, matcher.match(log_probs, tokens), self.model)
                except AsrkitError as error:
                    yield (recording, str(error)), recording, ()
                else:
                    yield (recording, draft), recording, draft.stretches

        is_refined = has_audio and not self._is_plain
        for recording, draft in refined(drafts(), is_english) if is_refined else (item for item, _, _ in drafts()):
            yield recording, draft if isinstance(draft, str) else draft.result(is_english)

    def align_each(
        self,
        pairs: Iterable[tuple[FilePath, str]],
        on_progress: Callable[[float], None] = lambda seconds: None,
        channel: int | None = None,
    ) -> Iterator[AlignedText]:
        """For each audio file and its text, in order. All are taken to be in one language."""
        texts = {
            Recording(Path(audio), channel=channel): [line.split() for line in text.splitlines()]
            for audio, text in pairs
        }
        words = list(chain.from_iterable(chain.from_iterable(texts.values())))
        speller = self.speller(words)
        problems = []

        def scored() -> Iterator[Scored]:
            for recording, pieces in score_recordings(self.model, texts):
                log_probs = as_one_matrix(pieces, self.model, np.float16, on_progress)
                if recording.error:
                    problems.append(str(recording.error))
                else:
                    yield recording, log_probs, speller.script(texts[recording])

        for recording, result in self.align_scores(scored(), speller.is_english):
            if isinstance(result, str):
                problems.append(f"{recording.audio}: {result}")
            else:
                yield result
        speller.warn_of_missing_units()
        raise_problems(problems)

    def align(self, audio: FilePath, text: str, channel: int | None = None) -> AlignedText:
        """`text` is the transcript itself, not a file's name."""
        (result,) = self.align_each([(audio, text)], channel=channel)
        return result
