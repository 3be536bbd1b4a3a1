"""A published model's output units."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
lazy from tokenizers import Tokenizer

from asrkit.config import Count, UnitKind
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.lines import straight_apostrophes
from asrkit.models.pretrained.architecture import read_json
from asrkit.models.pretrained.files import PublishedFiles
from asrkit.records import SPACE
from asrkit.text.alphabet import WORD_START, Alphabet, case_of
from asrkit.text.units import Units

_SPECIAL = ("<s>", "</s>", "<pad>", "<unk>", "[PAD]", "[UNK]")
_Ids = dict[str, Count]


class _AddedToken(msgspec.Struct):
    content: str
    id: Count


class _Pieces(msgspec.Struct):
    vocab: _Ids | list[tuple[str, float]] = {}


class _Tokenizer(msgspec.Struct):
    model: _Pieces = msgspec.field(default_factory=_Pieces)
    added_tokens: list[_AddedToken] = []


class PublishedUnits(Units):
    """It spells any text as the model would write it: in its case, and without marks that it lacks."""

    def __init__(self, alphabet: Alphabet, tokenizer_file: Path) -> None:
        self.kind, self.tokens, self.blank = alphabet.kind, list(alphabet.tokens), alphabet.blank
        self.alphabet, self.ids, self._tokenizer_file = alphabet, alphabet.ids, tokenizer_file

    @cached_property
    def _tokenizer(self) -> Any:
        if not self._tokenizer_file.exists():
            raise AsrkitError(f"{self._tokenizer_file} is missing, so no text can be cut into the model's pieces")
        try:
            tokenizer = Tokenizer.from_file(str(self._tokenizer_file))
            # Version 1 must compile it. transformers, if it is installed too, holds tokenizers below that.
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # it raises no narrower class
            raise AsrkitError(f"{self._tokenizer_file} is damaged: {error}") from error

    def _as_written(self, word: str) -> str:
        letters = self.alphabet.letters
        word = case_of(letters)(straight_apostrophes(word))
        return "".join(letter for letter in word if letter in letters or letter.isalnum()) or "?"

    def spell(self, words: Sequence[str]) -> list[str]:
        if self.kind != "bpe":
            return super().spell(words if self.kind == "phones" else [self._as_written(word) for word in words])
        text = " ".join(map(self._as_written, words))
        pieces = map(self._tokenizer.id_to_token, self._tokenizer.encode(text, add_special_tokens=False).ids)
        return ["\N{REPLACEMENT CHARACTER}" if piece in _SPECIAL else piece for piece in pieces]


def _content(token: Any) -> str | None:
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None


def _token_ids(files: PublishedFiles, settings: dict[str, Any]) -> dict[str, int]:
    if ids := read_json(path := files.directory / "vocab.json"):
        if not isinstance(next(iter(ids.values())), dict):
            return dict(read_json(files.directory / "added_tokens.json", _Ids) | read_json(path, _Ids))
        ids = read_json(path, dict[str, _Ids])
        if not ids.get(language := files.language or str(settings.get("target_lang"))):
            raise AsrkitError(
                f"name one of its languages, as in {files.name}:{min(ids)}; it has {name_some(sorted(ids))}"
            )
        return dict(ids[language])
    tokenizer: _Tokenizer = read_json(files.directory / "tokenizer.json", _Tokenizer)
    listed = tokenizer.model.vocab
    ids = listed if isinstance(listed, dict) else {piece: index for index, (piece, _) in enumerate(listed)}
    if not ids:
        raise AsrkitError(
            f"{files.name} has no vocabulary (vocab.json), so it cannot write text; "
            f"an encoder is for `asrkit train -c pretrained pretrained.encoder={files.name}`"
        )
    return {**ids, **{token.content: token.id for token in tokenizer.added_tokens}}


def read_units(files: PublishedFiles, outputs: int | None = None) -> PublishedUnits:
    """`outputs` is the size of the head. It may lack the last tokens, or have columns with none."""
    settings = read_json(files.directory / "tokenizer_config.json")
    ids = _token_ids(files, settings)
    boundary = _content(settings.get("word_delimiter_token", "|"))
    special = {*_SPECIAL, *(_content(settings.get(f"{name}_token")) for name in ("pad", "unk", "bos", "eos"))}
    recase = str.lower if settings.get("do_lower_case") else str
    by_id = {
        index: SPACE if token in (boundary, " ") else token if token in special else recase(token)
        for token, index in ids.items()
    }
    tokens = [by_id.get(index, "<unk>") for index in range(outputs or max(by_id) + 1)]
    kind: UnitKind = "bpe" if any(token.startswith(WORD_START) for token in tokens) else "characters"
    kind = "phones" if "Phoneme" in str(settings.get("tokenizer_class")) else kind
    mute = tuple(token for token in tokens if token in special or (token == SPACE and kind != "characters"))
    if not 0 <= (blank := files.shape.pad_token_id) < len(tokens):
        raise AsrkitError(f"{files.name}: its blank, pad_token_id {blank}, is not one of its {len(tokens)} outputs")
    return PublishedUnits(Alphabet(kind, tokens, blank, mute=mute), files.directory / "tokenizer.json")
