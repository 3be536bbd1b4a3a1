"""TRN, the transcripts of sclite and Sphinx: `words (utterance-id)`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from asrkit.errors import raise_problems
from asrkit.formats.lines import read_lines, split_words, write_lines
from asrkit.formats.tables import unique_rows
from asrkit.records import Transcripts

_LINE = re.compile(r"(.*)\(([^\s()]+)\)")
_SENTENCE_MARKS = ("<s>", "</s>")


def looks_like_trn(path: Path) -> bool:
    """A Kaldi line can end in `(laughs)` too, but not most lines, each in another word."""
    matches = [_LINE.fullmatch(line) for _, line in read_lines(path)]
    return len({match[2] for match in matches if match}) > len(matches) / 2


def read_trn(path: Path) -> Transcripts:
    """In the file's order, without sentence marks."""
    matches = [(number, _LINE.fullmatch(line)) for number, line in read_lines(path)]
    raise_problems(
        f"{path}, line {number}: expected words and then (utterance-id)" for number, match in matches if not match
    )
    rows = unique_rows(path, ((number, match[2], match[1]) for number, match in matches if match))
    return {key: [word for word in split_words(row.value) if word not in _SENTENCE_MARKS] for key, row in rows.items()}


def write_trn(path: Path, transcripts: Mapping[str, Sequence[str]], speakers: Mapping[str, str]) -> None:
    """sclite takes all before the first `-` as the speaker, so ids are written as speaker-utterance."""

    def line(key: str) -> str:
        speaker = speakers.get(key, key)
        rest = key[len(speaker) + 1 :] if key.startswith((f"{speaker}-", f"{speaker}_")) else key
        name = f"{speaker.replace('-', '_')}-{rest}".replace("(", "[").replace(")", "]")
        return " ".join([*transcripts[key], f"({name})"])

    write_lines(path, map(line, sorted(transcripts)))
