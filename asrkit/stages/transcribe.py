"""`transcribe`: which files to read, what to call their transcripts, and writing them."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from asrkit.console import inform, progress, warn
from asrkit.corpora.files import as_id, visible_files
from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically
from asrkit.formats.audio import AUDIO_SUFFIXES, audio_length
from asrkit.formats.eaf_writing import began_as_ours
from asrkit.formats.file_names import folded, shortened
from asrkit.recognition.transcript import Transcript
from asrkit.records import OutputFormat
lazy from asrkit.devices import describe
lazy from asrkit.recognition.recognizer import Recognizer

STANDARD_INPUT = Path("-")
_SUFFIXES = {"textgrid": "TextGrid"}


class Source(NamedTuple):
    shown: str  # as the user knows it
    audio: Path
    name: str  # of its outputs; no two sources share one, even in another case


def _unique_names(paths: Sequence[Path]) -> list[str]:
    """The stem, or where two share that, with as much of the directories and then the suffix as tells them apart."""
    names = [path.stem for path in paths]
    rivals: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        rivals.setdefault(folded(as_id(name)), []).append(index)
    taken = {key for key, indices in rivals.items() if len(indices) == 1}
    for indices in (indices for indices in rivals.values() if len(indices) > 1):
        common = os.path.commonpath([paths[index].parent for index in indices])
        in_directory = Counter(paths[index].parent for index in indices)
        for index in indices:
            path = paths[index]
            parts = [*path.parent.relative_to(common).parts, path.stem]
            base = "-".join(parts + [path.suffix[1:]] * (in_directory[path.parent] > 1))
            numbered = (f"{base}-{number}" if number > 1 else base for number in count(1))
            names[index] = next(name for name in numbered if folded(as_id(name)) not in taken)
            taken.add(folded(as_id(names[index])))
    return names


@contextmanager
def gathered(inputs: Sequence[Path]) -> Iterator[tuple[list[Source], list[str]]]:
    """The recordings among files, folders and standard input, each once, and the problems with any input."""
    found: dict[Path, Source] = {}
    problems = []
    with tempfile.TemporaryDirectory() as spool:
        for given in dict.fromkeys(inputs):
            if given == STANDARD_INPUT or given.is_fifo():  # a pipe cannot be read twice, so it is copied
                copy = Path(spool, str(len(found)), "stdin" if given == STANDARD_INPUT else given.name)
                copy.parent.mkdir()
                with copy.open("wb") as file:
                    shutil.copyfileobj(sys.stdin.buffer if given == STANDARD_INPUT else given.open("rb"), file)
                found[copy] = Source(str(given), copy, "")
                continue
            files = [given]
            if given.is_dir():
                files = [path for path in visible_files(given) if path.suffix.lower() in AUDIO_SUFFIXES]
                problems += [f"{given} holds no audio files"] * (not files)
            for path in files:
                found.setdefault(Path(os.path.abspath(path)), Source(str(path), path, ""))  # noqa: PTH100 (keeps links)
        names = _unique_names(list(found))
        yield [source._replace(name=name) for source, name in zip(found.values(), names, strict=True)], problems


def output_file(directory: Path, source: Source, form: OutputFormat) -> Path:
    return directory / f"{shortened(source.name)}.{_SUFFIXES.get(form, form)}"


def foreign_annotations(paths: Iterable[Path]) -> list[str]:
    """An ELAN file that we did not write is someone's work, and stays under its own name."""
    return [
        f"{path} was not written by asrkit; give -o another place, or pass --overwrite"
        for path in paths
        if path.suffix.lower() == ".eaf" and path.is_file() and not began_as_ours(path)
    ]


def guarded_files(sources: Sequence[Source], directory: Path, forms: Sequence[OutputFormat]) -> list[str]:
    """A file beside its audio is likely a corpus's own transcript, or someone's annotation."""
    problems = []
    for source in sources:
        existing = [path for form in forms if (path := output_file(directory, source, form)).exists()]
        if existing and source.audio.parent.resolve() == directory.resolve():
            remedy = "give -o another directory, or pass --overwrite"
            problems += [f"{path} is already beside its audio; {remedy}" for path in existing]
        else:
            problems += foreign_annotations(existing)
    return problems


def write_transcript(path: Path, content: str, overwrite: bool) -> None:
    """An earlier file that differs may have been corrected by hand, so it is kept."""
    encoded = content.encode(errors="backslashreplace")
    if path.exists() and not overwrite and path.read_bytes() != encoded:
        backups = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
        backup = path.rename(next(backup for backup in backups if not backup.exists()))
        warn(f"{path} was different, and is kept as {backup.name}")
    write_atomically(path, encoded)


def _seconds(source: Source) -> float:
    with suppress(AsrkitError):
        samples, rate = audio_length(source.audio)
        return samples / rate
    return 0.0


def transcripts(
    recognizer: Recognizer, sources: Sequence[Source], channel: int | None
) -> Iterator[tuple[Source, Transcript]]:
    model = recognizer.model
    inform(f"Using the model {recognizer.location.shown} on {describe(model.device)}, in {model.precision}.")
    with progress("Transcribing", sum(map(_seconds, sources)) if sys.stderr.isatty() else 0) as advance:
        found = recognizer.transcribe_each((source.audio for source in sources), advance, channel)
        for source, transcript in zip(sources, found, strict=True):
            error = transcript.error and transcript.error.replace(str(source.audio), source.shown)
            yield source, replace(transcript, audio=source.shown, error=error)
