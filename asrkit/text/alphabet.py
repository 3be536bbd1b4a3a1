"""What a model's tokens write, and where they part words."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from asrkit.config import UnitKind
from asrkit.records import SPACE

WORD_START = "▁"  # SentencePiece's mark on the first piece of a word
_PADDING = ("<s>", "</s>", "<pad>", "[PAD]")  # pretrained models have these among their tokens


def _is_special(token: str) -> bool:
    return len(token) > 2 and token[0] in "<["


def _composes(character: str) -> bool:
    """Whether Unicode may join it to the character before: a mark, or a Korean syllable's vowel or last consonant."""
    return unicodedata.category(character)[0] == "M" or "\u1161" <= character <= "\u11c2"


def case_of(example: str) -> Callable[[str], str]:
    """What puts a text in the example's case, if that has only one."""
    return str.lower if example.islower() else str.upper if example.isupper() else str


@dataclass(frozen=True)
class Alphabet:
    """Characters have a token between words, and BPE a mark on a word's first piece. A phone is a word by itself."""

    kind: UnitKind
    tokens: Sequence[str]
    blank: int = 0
    boundary: str = SPACE
    mute: Sequence[str] = ()
    separator: str = " "

    @classmethod
    def guess(cls, tokens: Sequence[str], blank: int, word_boundary: str | None) -> Alphabet:
        labels = [token for label, token in enumerate(tokens) if label != blank]
        if word_boundary is None:
            return cls("phones", tokens, blank)
        if any(token.startswith(WORD_START) for token in labels):
            return cls("bpe", tokens, blank, mute=_PADDING)
        # Beside a token for the space, | is a letter: a click.
        candidates = (SPACE, " ", "|") if word_boundary == "|" else (word_boundary, " ", SPACE)
        if boundaries := [token for token in candidates if token in labels]:
            return cls("characters", tokens, blank, boundaries[0], _PADDING)
        has_no_spaces = all(len(token) == 1 or _is_special(token) for token in labels)  # as in Chinese
        return cls("phones", tokens, blank, mute=_PADDING, separator="" if has_no_spaces else " ")

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: label for label, token in enumerate(self.tokens) if label != self.blank}

    def opens_word(self, token: str) -> bool:
        return token.startswith(WORD_START) if self.kind == "bpe" else self.kind == "phones" or token == self.boundary

    def piece(self, token: str) -> str:
        """What the token writes."""
        if token in self.mute or (self.kind == "characters" and token == self.boundary):
            return ""
        return token.removeprefix(WORD_START) if self.kind == "bpe" else token

    @cached_property
    def letters(self) -> str:
        """All that it writes, less such tokens as <unk>, and with á if it has a and a token for the accent."""
        own = "".join(self.piece(token) for token in self.ids if not _is_special(token))
        letters, newest = set(own), set(own)
        while newest and self.joining_pieces:
            pairs = (letter + piece for letter in newest for piece in self.joining_pieces)
            newest = set(unicodedata.normalize("NFC", " ".join(pairs)).replace(" ", "")) - letters
            letters |= newest
        return own + "".join(sorted(letters - set(own)))

    @cached_property
    def joining_pieces(self) -> list[str]:
        """Those that may compose with the token before them, such as a tone mark."""
        pieces = map(self.piece, self.ids) if self.kind == "characters" else iter(())
        return [piece for piece in pieces if piece and _composes(piece[0])]
