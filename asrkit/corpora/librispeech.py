"""LibriSpeech's layout: `SUBSET/SPEAKER/CHAPTER/`, with a recording for each line of `SPEAKER-CHAPTER.trans.txt`."""

import re
from collections.abc import Iterator
from pathlib import Path

from asrkit.corpora.files import preferred_audio, visible_files
from asrkit.errors import AsrkitError, gathering
from asrkit.formats.lines import split_words
from asrkit.formats.tables import read_rows
from asrkit.records import UNSPLIT, Corpus, Utterance

_TRANSCRIPTS = ".trans.txt"
_SUBSET = re.compile(r"(train|dev|test)(-[\w-]+)?")


def _read_chapter(transcripts: Path, audio: dict[tuple[Path, str], dict[str, Path]]) -> Iterator[Utterance]:
    """Takes the recordings that it uses out of `audio`."""
    for key, (line, text) in read_rows(transcripts).items():
        path = preferred_audio(audio.pop((transcripts.parent, key), {}))
        fault = "" if path else f"{transcripts}, line {line}: there is no {key}.flac beside it; unpack the corpus again"
        yield Utterance(key, key.partition("-")[0], path or transcripts, split_words(text), fault=fault)


def _name_sets(subsets: list[str]) -> dict[str, list[str]]:
    """All training subsets make train. The first dev and test subsets, the clean ones, take those names."""
    sets: dict[str, list[str]] = {}
    for subset in sorted(subsets):
        role = subset.partition("-")[0]
        sets.setdefault(role if role == "train" or role not in sets else subset, []).append(subset)
    return sets


def read_librispeech(source: Path, set_name: str | None = None) -> Corpus:
    """`set_name` may be a subset's own, or, where there is only one subset, any."""
    files = visible_files(source := source.absolute())
    if not (chapters := [path for path in files if path.name.endswith(_TRANSCRIPTS)]):
        raise AsrkitError(f"{source} holds no LibriSpeech chapters, such as dev-clean/84/121123/84-121123.trans.txt")
    audio: dict[tuple[Path, str], dict[str, Path]] = {}
    for path in files:
        audio.setdefault((path.parent, path.stem), {})[path.suffix.lower()] = path

    subsets: dict[str, list[Utterance]] = {}
    problems: list[str] = []
    for chapter in chapters:
        subset = "".join(chapter.parts[-4:-3])
        with gathering(problems):
            subsets.setdefault(subset if _SUBSET.fullmatch(subset) else UNSPLIT, []).extend(
                _read_chapter(chapter, audio)
            )
    untranscribed = [str(path.relative_to(source)) for path in map(preferred_audio, audio.values()) if path]
    left_out = {"recordings with no transcript": untranscribed}
    if UNSPLIT in subsets:
        everything = [utterance for members in subsets.values() for utterance in members]
        return Corpus({UNSPLIT: everything}, problems=problems, left_out=left_out)

    names = _name_sets(list(subsets))
    if set_name and (set_name in subsets or len(subsets) == 1):
        names = {set_name: [set_name] if set_name in subsets else list(subsets)}
    sets = {name: [item for subset in members for item in subsets[subset]] for name, members in names.items()}
    renamed = [f"{name} is {' and '.join(members)}" for name, members in names.items() if members != [name]]
    notes = [f"Of LibriSpeech's subsets, {', '.join(renamed)}."] if renamed else []
    return Corpus(sets, notes=notes, problems=problems, left_out=left_out)
