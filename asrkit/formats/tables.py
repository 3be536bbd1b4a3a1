"""Kaldi's tables: a key and the rest of its line, sorted by key."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import AsrkitError, gathering, raise_problems
from asrkit.formats.lines import read_lines, read_text, split_words, write_lines
from asrkit.records import PhoneMap, Transcripts


class Row(NamedTuple):
    line: int
    value: str


def unique_rows(path: Path, entries: Iterable[tuple[int, str, str]]) -> dict[str, Row]:
    """Index (line number, key, value) entries by key."""
    rows: dict[str, Row] = {}
    problems = []
    for line, key, value in entries:
        key = unicodedata.normalize("NFC", key)
        if key in rows:
            problems.append(f"{path}, line {line}: the id {key} is also on line {rows[key].line}; keep one")
        rows.setdefault(key, Row(line, value))
    raise_problems(problems)
    return rows


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    fields = ((number, line.split(maxsplit=1)) for number, line in read_lines(path))
    return ((number, key, "".join(rest)) for number, (key, *rest) in fields)


def read_rows(path: Path) -> dict[str, Row]:
    return unique_rows(path, _entries(path))


def line_numbers(path: Path) -> dict[str, int]:
    return {unicodedata.normalize("NFC", key): number for number, key, _ in _entries(path)}


def _reporting(problems: list[str] | None) -> AbstractContextManager[None]:
    return nullcontext() if problems is None else gathering(problems)


def read_table(path: Path, problems: list[str] | None = None) -> dict[str, str]:
    """Quicker than `read_rows`, for having no line numbers. Given `problems`, it adds to them and reads on."""
    table, count = {}, 0
    for line in read_text(path).split("\n"):
        if fields := line.split(None, 1):
            table[unicodedata.normalize("NFC", fields[0])] = fields[1].rstrip() if len(fields) > 1 else ""
            count += 1
    if len(table) < count:
        with _reporting(problems):
            read_rows(path)  # which names the ids that are given twice
    return table


def raise_at_lines(path: Path, problems: Mapping[str, str]) -> None:
    """For problems by their rows' keys."""
    if problems:
        lines = line_numbers(path)
        raise_problems(f"{path}, line {lines[key]}: {problem}" for key, problem in problems.items())


class _OneOfEach(dict[str, str]):
    """Gives equal strings as one object, and is quicker than `sys.intern`."""

    def __missing__(self, text: str) -> str:
        self[text] = text
        return text


def read_transcripts(path: Path, problems: list[str] | None = None) -> Transcripts:
    """Equal words are one object, or a large corpus's would take gigabytes."""
    shared = _OneOfEach().__getitem__
    return {key: list(map(shared, split_words(text))) for key, text in read_table(path, problems).items()}


def read_speakers(path: Path, problems: list[str] | None = None) -> dict[str, str]:
    table = read_table(path, problems)
    names = {value: split_words(value) for value in set(table.values())}
    if wrong := {value for value, words in names.items() if len(words) != 1}:
        with _reporting(problems):
            keys = (key for key, value in table.items() if value in wrong)
            raise_at_lines(path, dict.fromkeys(keys, "expected an utterance id and one speaker id"))
    return {key: names[value][0] if value else key for key, value in table.items()}


def read_phone_map(path: Path) -> PhoneMap:
    """Each phone on a line is scored as the line's last, as in Kaldi's 60-48-39 map. A lone phone is deleted."""
    if not (lines := read_transcripts(path)):
        raise AsrkitError(f"{path} maps no phones")
    middles = {phone: rest[-1] for rest in lines.values() for phone in rest[:-1]}
    return middles | {phone: "".join(rest[-1:]) for phone, rest in lines.items()}


def table_lines(table: Mapping[str, str]) -> Iterable[str]:
    """Python's order of strings is the C locale's order of their UTF-8 bytes, which Kaldi requires."""
    return (f"{key} {value}" if (value := table[key]) else key for key in sorted(table))


def write_table(path: Path, table: Mapping[str, str]) -> None:
    write_lines(path, table_lines(table))


def write_transcripts(path: Path, transcripts: Mapping[str, Sequence[str]]) -> None:
    write_table(path, {key: " ".join(words) for key, words in transcripts.items()})
