"""TRN, the transcripts of sclite and Sphinx: `words (utterance-id)`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from asrkit.errors import raise_problems
from asrkit.formats.lines import read_lines, split_words
from asrkit.formats.tables import unique_rows
from asrkit.records import Transcripts

_ID = re.compile(r"\(\s*([^\s()]+)(?:\s+-?\d+)?\s*\)")  # Sphinx's decoders put a score after the id
_SENTENCE_MARKS = ("<s>", "</s>")


def _entries(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    """Each line's number, id (empty if it has none) and words."""
    for number, line in lines:
        if not line.startswith(";;"):
            match = line.endswith(")") and _ID.fullmatch(line, max(0, line.rfind("(")))
            yield (number, match[1], line[: match.start()]) if match else (number, "", line)


def trailing_ids(lines: Iterable[tuple[int, str]]) -> list[str]:
    """Empty unless they look like TRN. A Kaldi line can end in `(laughs)` too, but not most lines, each in another."""
    keys = [key for _, key, _ in _entries(lines)]
    return list(filter(None, keys)) if len(set(keys) - {""}) > len(keys) / 2 else []


def read_trn(path: Path, keeps_marks: bool = False) -> Transcripts:
    """In the file's order, and by default without sentence marks."""
    entries, marks = list(_entries(read_lines(path))), () if keeps_marks else _SENTENCE_MARKS
    raise_problems(
        f"{path}, line {number}: expected words and then (utterance-id)" for number, key, _ in entries if not key
    )
    rows = unique_rows(path, entries)
    return {key: [word for word in split_words(row.value) if word not in marks] for key, row in rows.items()}


def trn_lines(transcripts: Mapping[str, Sequence[str]], speakers: Mapping[str, str]) -> Iterator[str]:
    """sclite takes all before the first `-` as the speaker, so ids are written as speaker-utterance."""
    taken: set[str] = set()
    for key in sorted(transcripts):
        speaker = speakers.get(key, key)
        rest = key[len(speaker) + 1 :] if key.startswith((f"{speaker}-", f"{speaker}_")) else key
        name = f"{speaker.replace('-', '_')}-{rest}".replace("(", "[").replace(")", "]")
        while name.lower() in taken:  # sclite reads ids in one case
            name += "+"
        taken.add(name.lower())
        yield " ".join([*transcripts[key], f"({name})"])
