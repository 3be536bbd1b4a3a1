"""A model's output units: phones, characters or BPE pieces. A phone model's "words" are its phones."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import sentencepiece

from asrkit.config import UnitKind
from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, split_characters, write_lines
from asrkit.records import SPACE
from asrkit.text.alphabet import WORD_START, Alphabet

BLANK = "<blk>"
SILENT_TOKENS = (SPACE, WORD_START)  # they only mark where words meet


class SpeltWord(NamedTuple):
    text: str
    first: int  # its tokens are first:last + 1
    last: int


class Units:
    blank = 0

    def __init__(self, kind: UnitKind, tokens: Sequence[str], bpe_model: bytes = b"") -> None:
        self.kind = kind
        self.tokens = list(tokens)
        self.alphabet = Alphabet(kind, self.tokens, self.blank)
        self.ids = self.alphabet.ids
        self._bpe_model = bpe_model
        if kind == "bpe":
            self._bpe = sentencepiece.SentencePieceProcessor(model_proto=bpe_model)

    def spell(self, words: Sequence[str]) -> list[str]:
        """Tokens for the words. One that training never saw is not in `ids`."""
        if self.kind == "phones":
            return list(words)
        if self.kind == "characters":
            return split_characters(" ".join(words))
        # A literal mark would read as a word's start.
        return list(self._bpe.encode(" ".join(words).replace(WORD_START, "_"), out_type=str))

    def group(self, tokens: Sequence[str]) -> list[SpeltWord]:
        """The words that the tokens spell."""
        words: list[SpeltWord] = []
        at_boundary = True
        for index, token in enumerate(tokens):
            piece, at_boundary = self.alphabet.piece(token), at_boundary or self.alphabet.opens_word(token)
            if piece and at_boundary:
                words.append(SpeltWord(piece, index, index))
                at_boundary = False
            elif piece:
                words[-1] = SpeltWord(words[-1].text + piece, words[-1].first, index)
        return words

    def words(self, labels: Iterable[int]) -> list[str]:
        return [word.text for word in self.group([self.tokens[label] for label in labels])]

    def save(self, directory: Path) -> None:
        write_lines(directory / "tokens.txt", (f"{token} {index}" for index, token in enumerate(self.tokens)))
        if self.kind == "bpe":
            (directory / "bpe.model").write_bytes(self._bpe_model)

    @classmethod
    def load(cls, directory: Path, kind: UnitKind) -> "Units":
        tokens = [line.split()[0] for _, line in read_lines(directory / "tokens.txt")]
        return cls(kind, tokens, (directory / "bpe.model").read_bytes() if kind == "bpe" else b"")


def _learn_bpe(transcripts: Sequence[Sequence[str]], size: int) -> Units:
    sentences = [" ".join(words).replace(WORD_START, "_") for words in transcripts if words]
    smallest = len({character for sentence in sentences for character in sentence} | {" "}) + 1
    if size < smallest:
        raise AsrkitError(f"units.size is {size}, but the text's characters and the blank need {smallest}")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,  # a small text has fewer merges to offer
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=2**30,
        unk_id=Units.blank,
        unk_piece=BLANK,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    bpe = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return Units("bpe", [bpe.id_to_piece(index) for index in range(len(bpe))], model.getvalue())


def learn_units(kind: UnitKind, transcripts: Sequence[Sequence[str]], size: int) -> Units:
    """The units that spell the transcripts. `size` bounds a BPE vocabulary, blank included."""
    if not any(transcripts):
        raise AsrkitError("every training transcript is empty, so there is nothing to learn")
    if kind == "bpe":
        return _learn_bpe(transcripts, size)
    speller = Units(kind, [BLANK])
    return Units(kind, [BLANK, *sorted({token for words in transcripts for token in speller.spell(words)})])
