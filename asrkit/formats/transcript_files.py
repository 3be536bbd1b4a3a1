"""Files of references or hypotheses: Kaldi's `id words`, TRN's `words (id)`, or plain parallel lines."""

from pathlib import Path
from typing import Literal

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, read_text, split_words
from asrkit.formats.tables import read_transcripts
from asrkit.formats.trn import looks_like_trn, read_trn
from asrkit.records import Transcripts

TranscriptFormat = Literal["kaldi", "trn", "lines"]


def _read_with_ids(path: Path, file_format: TranscriptFormat | None) -> Transcripts:
    if file_format == "trn" or (file_format is None and looks_like_trn(path)):
        return read_trn(path)
    if file_format is None:  # taking a plain line's first word for an id would give a wrong score in silence
        firsts = [line.split(maxsplit=1)[0] for _, line in read_lines(path)]
        wordlike = [first for first in firsts if not any(mark.isdigit() or mark in "-_/" for mark in first)]
        if len(wordlike) > len(firsts) / 2:
            raise AsrkitError(
                f"{path}: is {wordlike[0]!r} an utterance id or a word? "
                "Pass --format kaldi if lines start with ids, or --format lines if they are plain sentences"
            )
    return read_transcripts(path)


def read_transcript_pair(
    reference_file: Path, hypothesis_file: Path, file_format: TranscriptFormat | None
) -> tuple[Transcripts, Transcripts]:
    """Plain lines are keyed by their numbers, and a blank one is an empty transcript."""
    paths = reference_file, hypothesis_file
    if file_format == "lines":
        said, heard = (read_text(path).removesuffix("\n").split("\n") for path in paths)
        while len(said) != len(heard) and not (longer := max(said, heard, key=len))[-1].strip():
            longer.pop()
        if len(said) != len(heard):
            raise AsrkitError(f"{reference_file} has {len(said)} lines, but {hypothesis_file} has {len(heard)}")
        references, hypotheses = (
            {f"{number:06}": split_words(line) for number, line in enumerate(lines, start=1)} for lines in (said, heard)
        )
        return references, hypotheses
    references, hypotheses = (_read_with_ids(path, file_format) for path in paths)
    if hypotheses and references and not hypotheses.keys() & references.keys():
        raise AsrkitError(
            f"{reference_file} and {hypothesis_file} share no utterance id: "
            f"they start with {next(iter(references))} and {next(iter(hypotheses))}"
        )
    return references, hypotheses
