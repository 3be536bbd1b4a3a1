"""What a model's tokens write, and where they part words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from asrkit.config import UnitKind
from asrkit.records import SPACE

WORD_START = "▁"  # SentencePiece's mark on the first piece of a word
_PADDING = ("<s>", "</s>", "<pad>", "[PAD]")  # pretrained models have these among their tokens


def _is_special(token: str) -> bool:
    return len(token) > 2 and token[0] in "<["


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
    def guess(cls, tokens: Sequence[str], blank: int, word_boundary: str | None) -> "Alphabet":
        labels = [token for label, token in enumerate(tokens) if label != blank]
        if word_boundary is None:
            return cls("phones", tokens, blank)
        if any(token.startswith(WORD_START) for token in labels):
            return cls("bpe", tokens, blank, mute=_PADDING)
        if boundaries := [token for token in (word_boundary, " ", SPACE) if token in labels]:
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
        """All that it writes, less such tokens as <unk>."""
        return "".join(self.piece(token) for token in self.ids if not _is_special(token))
