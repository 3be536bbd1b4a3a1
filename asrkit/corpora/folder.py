"""A folder of recordings, each with a `.txt` or `.lab` transcript of the same stem."""

import os
import unicodedata
from pathlib import Path

from asrkit.console import warn
from asrkit.corpora.files import as_id, preferred_audio, visible_files
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.formats.audio import AUDIO_SUFFIXES
from asrkit.formats.lines import read_text, split_words
from asrkit.records import UNSPLIT, Corpus, Utterance

TRANSCRIPT_SUFFIXES = (".txt", ".lab")


def _read_words(transcripts: list[Path]) -> list[str]:
    words, *others = (split_words(read_text(path)) for path in transcripts)
    if others and others[0] != words:
        raise AsrkitError(f"{transcripts[0]} and {transcripts[1].name} differ; keep one")
    return words


def read_folder(source: Path) -> Corpus:
    """The first level of directories that tells recordings apart names their speakers."""
    groups: dict[tuple[str, ...], dict[str, Path]] = {}  # relative path without suffix -> suffix -> file
    for path in visible_files(source):
        stem = (*path.parts[len(source.parts) : -1], unicodedata.normalize("NFC", path.stem))
        groups.setdefault(stem, {})[path.suffix.lower()] = path

    pairs, untranscribed, silent, copies = {}, [], [], []
    for stem, files in groups.items():
        audio = preferred_audio(files)
        transcripts = [files[suffix] for suffix in TRANSCRIPT_SUFFIXES if suffix in files]
        if audio and transcripts:
            pairs[stem] = audio, transcripts
            copies += [path.name for suffix, path in files.items() if suffix in AUDIO_SUFFIXES and path != audio]
        elif audio:
            untranscribed.append(str(audio.relative_to(source)))
        elif transcripts:
            silent.append(str(transcripts[0].relative_to(source)))
    if untranscribed:
        warn(f"left out {len(untranscribed)} recordings with no .txt or .lab: {name_some(untranscribed)}")
    if silent:
        warn(f"left out {len(silent)} transcripts with no audio in a known format: {name_some(silent)}")
    if copies:
        warn(f"left out {len(copies)} recordings that are also there in another format: {name_some(copies)}")
    if not pairs:
        raise AsrkitError(f"{source} holds no audio file with a .txt or .lab file of the same name")

    shared_levels = len(Path(os.path.commonpath([Path(*stem[:-1]) for stem in pairs])).parts)
    utterances, problems = [], []
    for stem, (audio, transcripts) in pairs.items():
        name, speaker = (as_id("-".join(parts)) for parts in (stem, stem[: shared_levels + 1]))
        try:
            utterances.append(Utterance(name, speaker, audio, _read_words(transcripts)))
        except AsrkitError as error:
            problems.append(str(error))
    raise_problems(problems)
    return Corpus({UNSPLIT: utterances})
