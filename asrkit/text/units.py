"""A model's output units: phones, characters or BPE pieces. A phone model's "words" are its phones."""

import io
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import sentencepiece

from asrkit.config import UnitKind
from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, write_lines
from asrkit.records import SPACE
from asrkit.text.alphabet import WORD_START, Alphabet
from asrkit.text.inventory import NO_INVENTORY, Inventory, one_apostrophe

BLANK = "<blk>"
SILENT_TOKENS = (SPACE, WORD_START)  # they only mark where words meet
_INVENTORY_FILE = "units.txt"


class SpeltWord(NamedTuple):
    text: str
    first: int  # its tokens are first:last + 1
    last: int


class Units:
    blank = 0
    inventory = NO_INVENTORY  # it cuts words into a character model's tokens

    def __init__(
        self, kind: UnitKind, tokens: Sequence[str], bpe_model: bytes = b"", inventory: Inventory = NO_INVENTORY
    ) -> None:
        self.kind, self.inventory = kind, inventory
        self.tokens = list(tokens)
        self.alphabet = Alphabet(kind, self.tokens, self.blank)
        self.ids = self.alphabet.ids
        self._bpe_model = bpe_model
        if kind == "bpe":
            self._bpe = sentencepiece.SentencePieceProcessor(model_proto=bpe_model)

    @cached_property
    def _own_apostrophes(self) -> Callable[[str], str]:
        letters = self.alphabet.letters
        return str if "'" in letters and "’" in letters else one_apostrophe([letters])

    def spell(self, words: Sequence[str]) -> list[str]:
        """Tokens for the words. One that training never saw is not in `ids`."""
        if self.kind == "phones":
            return list(words)
        words = list(map(self._own_apostrophes, words))
        if self.kind == "characters":
            return self.inventory.spell(words)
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
                words[-1] = SpeltWord(unicodedata.normalize("NFC", words[-1].text + piece), words[-1].first, index)
        return words

    def words(self, labels: Iterable[int]) -> list[str]:
        return [word.text for word in self.group([self.tokens[label] for label in labels])]

    def save(self, directory: Path) -> None:
        write_lines(directory / "tokens.txt", (f"{token} {index}" for index, token in enumerate(self.tokens)))
        if self.inventory.units:
            write_lines(directory / _INVENTORY_FILE, self.inventory.units)
        if self.kind == "bpe":
            (directory / "bpe.model").write_bytes(self._bpe_model)

    @classmethod
    def load(cls, directory: Path, kind: UnitKind) -> Units:
        tokens = [line.split()[0] for _, line in read_lines(directory / "tokens.txt")]
        listed = read_lines(path) if (path := directory / _INVENTORY_FILE).exists() else iter(())
        bpe_model = (directory / "bpe.model").read_bytes() if kind == "bpe" else b""
        return cls(kind, tokens, bpe_model, Inventory([unit for _, unit in listed]))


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


def learn_units(
    kind: UnitKind, transcripts: Sequence[Sequence[str]], size: int, inventory: Inventory = NO_INVENTORY
) -> Units:
    """The units that spell the transcripts. `size` bounds a BPE vocabulary, blank included. Characters are the
    inventory's units, and whatever else the transcripts hold."""
    if not any(transcripts):
        raise AsrkitError("every training transcript is empty, so there is nothing to learn")
    words = {word for words in transcripts for word in words}
    if kind == "phones":
        return Units(kind, [BLANK, *sorted(words)])
    if kind == "bpe":
        uniform = one_apostrophe(words)
        return _learn_bpe([list(map(uniform, words)) for words in transcripts], size)
    uniform = inventory.uniform_apostrophes(words)
    tokens = {*inventory.units, *(token for word in words for token in inventory.split(uniform(word)))}
    has_space = inventory.units or any(len(words) > 1 for words in transcripts)
    return Units(kind, [BLANK, *sorted(tokens | {SPACE} if has_space else tokens)], inventory=inventory)
