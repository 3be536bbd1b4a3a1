"""`BeamDecoder`: CTC prefix search with a language model, a lexicon and hotwords."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asrkit.ctc.topology import Topology
from asrkit.formats.lines import split_words
from asrkit.records import DEFAULT_BEAM, MOST_BEAM, Lexicon, TopologyKind
from asrkit.search import beam_step
from asrkit.search.beam_state import ACTIVE, ENTRY, NODE, PLACE, SETTINGS, STATUS, Search, Tables
from asrkit.search.beam_tables import column_table, state_table
from asrkit.search.hypotheses import Hypotheses, Writing
from asrkit.search.language_model import LanguageModel, load_lm
from asrkit.search.ngram_table import NO_NGRAMS, ROOT
from asrkit.search.trace import with_more_room
from asrkit.search.vocabulary import LETTER_COST, UNKNOWN_WORD, Vocabulary
from asrkit.text.alphabet import Alphabet
from asrkit.text.lexicon import read_lexicon

FilePath = str | PathLike[str]
Pronunciations = str | Sequence[str | Sequence[str]]

LM_WEIGHT, WORD_BONUS, HOTWORD_BONUS = 0.3, 0.0, 1.0
_FIRST_TRACE_NODES = 4096
_CANDIDATES_PER_ENTRY = 4


def default_margin(beam: int) -> float:
    """It grows with the beam, so that one number widens the whole search."""
    return 3.0 + 1.5 * math.log(beam)


def _as_lexicon(source: FilePath | Mapping[str, Pronunciations] | Iterable[str]) -> Lexicon:
    if isinstance(source, str | PathLike):
        return read_lexicon(Path(source), bare_words=True)
    if not isinstance(source, Mapping):
        return {word: [] for word in source}
    return {
        word: [
            split_words(phones) if isinstance(phones, str) else list(phones)
            for phones in ([given] if isinstance(given, str) else given)
        ]
        for word, given in source.items()
    }


def _as_alphabet(tokens: Sequence[str] | Mapping[str, int] | Alphabet, blank: int, boundary: str | None) -> Alphabet:
    if isinstance(tokens, Alphabet):
        return tokens
    if isinstance(tokens, Mapping):
        if sorted(tokens.values()) != list(range(len(tokens))):
            raise ValueError(f"the tokens' ids must be 0 to {len(tokens) - 1}, each once")
        tokens = sorted(tokens, key=tokens.__getitem__)
    if not -len(tokens) <= blank < len(tokens) or len(tokens) < 2:
        raise ValueError(f"blank is {blank} of {len(tokens)} tokens; they must include the blank and at least one more")
    return Alphabet.guess(list(tokens), blank % len(tokens), boundary)


class BeamDecoder:
    """It never changes once it is made, so threads may share it. docs/api.md describes the arguments."""

    def __init__(
        self,
        tokens: Sequence[str] | Mapping[str, int] | Alphabet,
        blank: int = 0,
        word_boundary: str | None = "|",
        lm: FilePath | LanguageModel | None = None,
        lexicon: FilePath | Mapping[str, Pronunciations] | Iterable[str] | None = None,
        hotwords: Iterable[str] = (),
        beam: int = DEFAULT_BEAM,
        topology: TopologyKind | Topology = "standard",
        *,
        lm_weight: float = LM_WEIGHT,
        word_bonus: float = WORD_BONUS,
        hotword_bonus: float = HOTWORD_BONUS,
        margin: float | None = None,
    ) -> None:
        alphabet = _as_alphabet(tokens, blank, word_boundary)
        if not isinstance(topology, Topology):
            if topology not in (kinds := TopologyKind.__args__):  # type: ignore[attr-defined]
                raise ValueError(f"topology is {topology!r}; choose from {', '.join(kinds)}")
            topology = Topology(len(alphabet.tokens), alphabet.blank, topology)
        if (topology.vocabulary, topology.blank) != (len(alphabet.tokens), alphabet.blank):
            raise ValueError("the topology has another blank or another number of tokens")
        if not 1 <= beam <= MOST_BEAM:
            raise ValueError(f"beam is {beam}; it must be from 1 to {MOST_BEAM}")
        margin = default_margin(beam) if margin is None else margin
        if not (margin > 0 and math.isfinite(hotword_bonus)):
            raise ValueError("margin must be above 0, and hotword_bonus finite")
        self.beam, self.topology = beam, topology
        self.lm = load_lm(lm) if isinstance(lm, str | PathLike) else lm
        phrases = [hotwords] if isinstance(hotwords, str) else list(hotwords)
        words = Vocabulary(alphabet, self.lm, None if lexicon is None else _as_lexicon(lexicon), phrases, hotword_bonus)
        columns, pieces = column_table(topology, words)
        self._writing = Writing(columns, pieces, words.listed_words, " " if words.listed_words else alphabet.separator)
        settings = self._settings(words, margin)
        lm_table = self.lm.table if self.lm else NO_NGRAMS
        states = state_table(topology)
        self._tables = Tables(settings, states, columns, words.stems, words.endings, lm_table, words.hotwords.table)
        self._set_weights(lm_weight, word_bonus)
        self._first_status, self._first_entry = np.zeros(1, STATUS), np.zeros(1, ENTRY)
        self._first_status[["entries", "resting", "is_exact"]] = 1, -1, True
        start = 1.0, topology.outputs, self.lm.start_state if self.lm else ROOT, ROOT, -1, -1
        self._first_entry[["mass", "state", "lm_state", "hot_state", "stem", "node"]] = start

    def _settings(self, words: Vocabulary, margin: float) -> Any:
        values = {
            "keep_ratio": math.exp(-margin),
            "token_margin": min(margin / 2, beam_step.DEEPEST),
            "label_penalty": self.topology.label_penalty,
            "unknown_surcharge": words.unknown_surcharge,
            "unknown_log_probability": UNKNOWN_WORD,
            "symbol_cost": LETTER_COST,
            "unknown": self.lm.unknown if self.lm else 0,
            "sentence_end": self.lm.end if self.lm else -1,
            "scores_words": words.scores_words,
            "scores_tokens": words.scores_tokens,
            "has_hotwords": words.has_hotwords,
            "has_stems": len(words.endings) > 0,
            "is_closed": words.listed_words is not None,
        }
        settings = np.zeros(1, SETTINGS)
        settings[list(values)] = tuple(values.values())
        return settings

    def _set_weights(self, lm_weight: float, word_bonus: float) -> None:
        if not (0 <= lm_weight < math.inf and math.isfinite(word_bonus)):
            raise ValueError("lm_weight must be 0 or more, and both it and word_bonus finite")
        self.lm_weight, self.word_bonus = lm_weight, word_bonus
        self._tables = self._tables._replace(settings=self._tables.settings.copy())
        self._tables.settings[["lm_weight", "word_bonus"]] = lm_weight, word_bonus

    def with_weights(self, lm_weight: float, word_bonus: float) -> BeamDecoder:
        """A decoder that shares this one's tables, and so costs nothing to make."""
        other = copy.copy(self)
        other._set_weights(lm_weight, word_bonus)
        return other

    def stream(self) -> BeamStream:
        room = self.beam * self.topology.columns.shape[1]  # a prefix has an entry for each state of its last label
        candidates = _CANDIDATES_PER_ENTRY * room
        entries = np.empty(room, ENTRY)
        entries[0] = self._first_entry[0]
        search = Search(
            self._first_status.copy(),
            entries,
            np.empty(candidates, ENTRY),
            np.zeros(2 * candidates, PLACE),
            np.empty(candidates),
            np.empty(self.topology.outputs, ACTIVE),
            np.empty(_FIRST_TRACE_NODES, NODE),
        )
        return BeamStream(self._tables, search, self._writing, self.beam)

    def decode(self, log_probs: ArrayLike) -> Hypotheses:
        """Up to `beam` hypotheses for log_probs (frames, tokens), best first. There are none if no path is possible."""
        stream = self.stream()
        stream.feed(log_probs)
        return stream.finish()


class BeamStream:
    """One utterance, fed a chunk at a time. How it is cut makes no difference."""

    def __init__(self, tables: Tables, search: Search, writing: Writing, beam: int) -> None:
        self._tables, self._search, self._writing, self._beam = tables, search, writing, beam

    def feed(self, log_probs: ArrayLike) -> None:
        given: Any = log_probs.detach().float().cpu() if hasattr(log_probs, "detach") else log_probs
        scores, columns = np.ascontiguousarray(given, np.float32), len(self._tables.columns)
        if scores.ndim != 2 or scores.shape[1] != columns:
            raise ValueError(f"expected log_probs of shape (frames, {columns}), not {scores.shape}")
        scores = scores if scores.flags.writeable else scores.copy()  # or Numba would compile the search again
        while True:
            outcome, frames = beam_step.advance(self._tables, self._search, scores)
            if outcome == beam_step.DONE:
                return
            if outcome == beam_step.PROBABILITIES:
                raise ValueError("these are probabilities; give their logarithms")
            if outcome == beam_step.NOT_A_NUMBER:
                raise ValueError(f"frame {self._search.status['frame'][0]} of log_probs holds NaN or infinity")
            self._search, scores = with_more_room(self._search), scores[frames:]

    def finish(self) -> Hypotheses:
        """The hypotheses if the utterance ends here. It may be called at any time, and feeding may go on."""
        while (found := beam_step.conclude(self._tables, self._search)) < 0:
            self._search = with_more_room(self._search)
        search = self._search
        ends = list(zip(search.masses[:found].tolist(), search.candidates["node"][:found].tolist(), strict=True))
        return Hypotheses(self._writing, search.trace, ends, self._beam)
