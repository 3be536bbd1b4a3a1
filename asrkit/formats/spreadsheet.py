"""CSV, TSV and JSON Lines, as rows of named cells."""

import csv
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from asrkit.errors import AsrkitError
from asrkit.formats.audio import AUDIO_SUFFIXES
from asrkit.formats.lines import read_text

_DELIMITERS = "\t,;|"
_MOST_TITLE_LINES = 20
_WORD_GAP = re.compile(r"[\s_-]+")
_QUOTED_WITH_QUOTES = re.compile(r'"((?:[^"]*+"")++[^"]*+)"')
# A quotation mark that opens a sentence and is never closed takes the rows below into its cell.
_ANOTHER_ROW = re.compile(rf"\t|\S(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)
_NEVER_QUOTED = "client_id"  # Common Voice's column: there a quotation mark belongs to the sentence

_Cells = tuple[int, list[str]]  # a row, after the number of its first line
_HeaderTest = Callable[[Sequence[str]], bool]


class Sheet(NamedTuple):
    columns: list[str]  # as `column_name` gives them
    rows: list[tuple[int, dict[str, Any]]]  # each after its line's number; a row may lack columns
    problems: list[str]


def column_name(written: str) -> str:
    return _WORD_GAP.sub("_", written.strip().casefold())


def _read_json_lines(path: Path, lines: Iterable[str]) -> Sheet:
    rows, problems = [], []
    names: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                row = msgspec.json.decode(line, type=dict[str, Any])
                names |= {key: column_name(key) for key in row.keys() - names.keys()}
                rows.append((number, {names[key]: value for key, value in row.items()}))
        except (msgspec.DecodeError, RecursionError) as error:
            problems.append(f"{path}, line {number}: expected one JSON object on the line ({error})")
    return Sheet(sorted(set(names.values())), rows, problems)


def _find_header(path: Path, lines: Sequence[str], is_header: _HeaderTest) -> tuple[int, str, list[str]]:
    """Its line's number, the delimiter and the columns. Failing one that passes, the first line with the most cells."""
    candidates = [
        (number, delimiter, list(map(column_name, cells)))
        for number, line in enumerate(lines[:_MOST_TITLE_LINES], start=1)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not any(any(columns) for _, _, columns in candidates):
        raise AsrkitError(f"{path} is empty")
    passing = [candidate for candidate in candidates if is_header(candidate[2])]
    if passing:
        return max(passing, key=lambda candidate: (-candidate[0], len(candidate[2])))
    return max(candidates, key=lambda candidate: (min(len(candidate[2]), 2), -candidate[0], len(candidate[2])))


def _quoted_rows(path: Path, lines: Sequence[str], first: int, delimiter: str, problems: list[str]) -> Iterator[_Cells]:
    """By the rules of CSV. After a stray quotation mark it goes on from the next line."""
    start = 0
    while start < len(lines):
        offset, rest = start, (f"{lines[index]}\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if offset + reader.line_num > start + 1 and any("\n" in c and _ANOTHER_ROW.search(c) for c in cells):
                    raise csv.Error
                yield first + start, cells
                start = offset + reader.line_num
        except csv.Error:
            remedy = "put the cell in quotation marks and double those inside it, or save the table as TSV"
            problems.append(f"{path}, line {first + start}: a cell's quotation marks do not pair up; {remedy}")
            start += 1


def _literal_rows(lines: Sequence[str], first: int) -> Iterator[_Cells]:
    """A line is a row. Only a cell with doubled quotation marks inside can have been quoted."""

    def unquoted(cell: str) -> str:
        match = _QUOTED_WITH_QUOTES.fullmatch(cell)
        return match[1].replace('""', '"') if match else cell

    for number, line in enumerate(lines, start=first):
        yield number, list(map(unquoted, line.split("\t"))) if '""' in line else line.split("\t")


def read_sheet(path: Path, is_header: _HeaderTest) -> Sheet:
    """The content tells the format. `is_header` tells the columns' names from a title above them."""
    text = read_text(path)
    if re.match(r'\s*\{\s*"', text):
        return _read_json_lines(path, text.split("\n"))
    if re.match(r"\s*\[\s*\{", text):
        raise AsrkitError(f"{path} is one JSON list; write an object a line, as `jq -c '.[]'` does")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header, delimiter, columns = _find_header(path, lines := text.split("\n"), is_header)
    del lines[:header]
    problems: list[str] = []
    is_literal = delimiter == "\t" and _NEVER_QUOTED in columns and f'"{_NEVER_QUOTED}"' not in text
    found = [] if is_literal else list(_quoted_rows(path, lines, header + 1, delimiter, problems))
    if is_literal or (problems and delimiter == "\t"):
        found, problems = list(_literal_rows(lines, header + 1)), []

    rows = []
    for number, cells in found:
        if len(cells) > len(columns) and any(map(str.strip, cells[len(columns) :])):
            cause = f"it has {len(cells)} cells, but the header has {len(columns)}"
            problems.append(f"{path}, line {number}: {cause}; put quotation marks round text that holds {delimiter!r}")
        elif any(map(str.strip, cells)) and not _repeats(cells, columns):
            rows.append((number, dict(zip(columns, cells, strict=False))))
    return Sheet(columns, rows, problems)


def _repeats(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether a row is the header again, as where two tables were joined."""
    return all(map(operator.eq, map(column_name, cells), columns, strict=False))
