"""Files of references or hypotheses: Kaldi's `id words`, TRN's `words (id)`, or plain parallel lines."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from asrkit.console import inform
from asrkit.errors import AsrkitError, gathering, raise_problems
from asrkit.formats.lines import read_lines, read_text, split_words
from asrkit.formats.tables import read_transcripts
from asrkit.formats.trn import read_trn, trailing_ids
from asrkit.records import Transcripts

TranscriptFormat = Literal["kaldi", "trn", "lines"]
_Lines = Sequence[tuple[int, str]]  # as `read_lines` gives them

_ID_MARK = re.compile(r"[\d_/-]")
_DIGITS = re.compile(r"\d+")
_JUDGED_LINES = 5000  # judging all would take as long as reading them
_SAMPLED_LINES, _SAMPLED_WORDS = 200, 50
_CHOOSE = "Pass --format kaldi if lines start with ids, or --format lines if they are plain sentences"


def _most(answers: Iterable[object]) -> bool:
    counts = Counter(map(bool, answers))
    return counts[True] > counts[False]


def _first_fields(lines: _Lines) -> list[str]:
    return [unicodedata.normalize("NFC", line.split(None, 1)[0]) for _, line in lines]


def _shape(field: str) -> str:
    return _DIGITS.sub("0", re.sub(r"[^\d_/-]+", "a", field))


def _starts_with_ids(lines: _Lines, firsts: Sequence[str]) -> bool:
    """Ids have digits or hyphens. So have words with tone digits or morphemes, but then the later words do too."""
    if _most(not _ID_MARK.search(first) for first in firsts):
        return False
    if len(set(firsts)) != 1 and len({first[0] for first in firsts}) <= 1:
        return True
    sample = [line.split()[:_SAMPLED_WORDS] for _, line in lines[:_SAMPLED_LINES]]
    stems = {_DIGITS.sub("", word) for words in sample for word in words[1:] if _ID_MARK.search(word)}
    if len(stems) == 1 and not stems & {_DIGITS.sub("", words[0]) for words in sample}:  # numbered tokens, as w1 w2
        return True
    shapes = {_shape(words[0]) for words in sample if _ID_MARK.search(words[0])}
    return not _most(_shape(word) in shapes for words in sample for word in words[1:])


def _format_of(path: Path, lines: _Lines) -> TranscriptFormat | None:
    """None if it seems to have no ids."""
    firsts = _first_fields(lines)
    if not (keys := trailing_ids(lines)):
        return "kaldi" if _starts_with_ids(lines, firsts) else None
    if not _most(map(_ID_MARK.search, keys)) and _most(map(_ID_MARK.search, firsts)):
        raise AsrkitError(f"{path}: is {firsts[0]!r} an utterance id, or is ({keys[0]})? Pass --format kaldi or trn")
    return "trn"


def _formats_by_content(paths: Sequence[Path]) -> list[TranscriptFormat]:
    """Taking a word for an id, or an id for a word, would give a wrong score in silence, so doubt is an error."""
    formats = [_format_of(path, list(islice(read_lines(path), _JUDGED_LINES))) for path in paths]
    if all(formats):
        return list(filter(None, formats))
    contents = [list(read_lines(path)) for path in paths]
    firsts = list(map(_first_fields, contents))
    said, heard = map(Counter, firsts)
    could_be_ids = _most(said[first] == heard[first] == 1 for first in min(firsts, key=len))
    has_later_words = any(len(line.split(maxsplit=1)) > 1 for _, line in contents[0])
    if not any(formats) and not (could_be_ids and has_later_words):
        inform("The lines have no ids, so they are paired in order.")
        return ["lines", "lines"]
    doubtful = formats.index(None)
    raise AsrkitError(f"{paths[doubtful]}: is {firsts[doubtful][0]!r} an utterance id or a word? {_CHOOSE}")


def _read_parallel_lines(reference_file: Path, hypothesis_file: Path) -> list[Transcripts]:
    said, heard = (read_text(path).removesuffix("\n").split("\n") for path in (reference_file, hypothesis_file))
    while len(said) != len(heard) and not (longer := max(said, heard, key=len))[-1].strip():
        longer.pop()
    if len(said) != len(heard):
        raise AsrkitError(
            f"{reference_file} has {len(said)} lines, but {hypothesis_file} has {len(heard)}; "
            "leave a blank line for each empty transcript, or pass --format kaldi if lines start with ids"
        )
    return [{f"{number:06}": split_words(line) for number, line in enumerate(lines, 1)} for lines in (said, heard)]


def read_transcript_pair(
    reference_file: Path, hypothesis_file: Path, file_format: TranscriptFormat | None, keeps_marks: bool = False
) -> tuple[Transcripts, Transcripts]:
    """Plain lines are keyed by their numbers, and a blank one is an empty transcript. TRN's <s> and </s> are words
    only with `keeps_marks`."""
    paths = reference_file, hypothesis_file
    formats = [file_format] * 2 if file_format else _formats_by_content(paths)
    read = _read_parallel_lines(*paths) if "lines" in formats else []
    problems: list[str] = []
    for path, own_format in zip(paths, formats, strict=True):
        if own_format != "lines":
            with gathering(problems):
                read.append(read_trn(path, keeps_marks) if own_format == "trn" else read_transcripts(path))
    raise_problems(problems)
    references, hypotheses = read
    if hypotheses and references and not hypotheses.keys() & references.keys():
        raise AsrkitError(
            f"{reference_file} and {hypothesis_file} share no utterance id: they start with {next(iter(references))} "
            f"and {next(iter(hypotheses))}. If they are plain sentences, pass --format lines"
        )
    return references, hypotheses
