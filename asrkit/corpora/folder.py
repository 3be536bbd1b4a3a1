"""A folder of recordings, each with a `.txt` or `.lab` transcript of the same stem."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from asrkit.corpora.files import as_id, preferred_audio, visible_entries
from asrkit.errors import AsrkitError, gathering
from asrkit.formats.audio import AUDIO_SUFFIXES
from asrkit.formats.lines import read_text, split_words
from asrkit.prefixes import shared_start
from asrkit.records import UNSPLIT, Corpus, Utterance

TRANSCRIPT_SUFFIXES = (".txt", ".lab")
_ABOUT_THE_CORPUS = re.compile(r"(read_?me|licen[cs]e|copying|notes?|citation)\b", re.IGNORECASE)


def _read_words(transcripts: list[str]) -> list[str]:
    words = split_words(read_text(transcripts[0]))
    if len(transcripts) > 1 and split_words(read_text(transcripts[1])) != words:
        raise AsrkitError(f"{transcripts[0]} and {Path(transcripts[1]).name} differ; keep one")
    return words


def _files_by_stem(source: Path) -> dict[tuple[str, ...], dict[str, str]]:
    """Relative path without suffix -> suffix -> file. Those are strings, since a Path each is slow."""
    groups: dict[tuple[str, ...], dict[str, str]] = {}
    for folders, entry in visible_entries(source):
        stem, dot, suffix = entry.name.rpartition(".")
        if dot:
            groups.setdefault((*folders, unicodedata.normalize("NFC", stem)), {})[dot + suffix.lower()] = entry.path
    return groups


def read_folder(source: Path) -> Corpus:
    """The first level of directories that tells recordings apart names their speakers."""
    pairs, orphans, untranscribed, copies = {}, {}, [], []
    for stem, files in _files_by_stem(source).items():
        audio = preferred_audio(files)
        transcripts = [files[suffix] for suffix in TRANSCRIPT_SUFFIXES if suffix in files]
        if audio and transcripts:
            pairs[stem] = audio, transcripts
            if len(files) > 2:
                copies += [Path(path).name for kind, path in files.items() if kind in AUDIO_SUFFIXES and path != audio]
        elif audio:
            untranscribed.append(os.path.relpath(audio, source))
        elif transcripts:
            orphans[stem] = transcripts
    left_out = {
        "recordings with no .txt or .lab": untranscribed,
        "transcripts with no audio in a known format": [
            os.path.relpath(paths[0], source) for paths in orphans.values()
        ],
        "recordings that are also there in another format": copies,
    }
    if not pairs:
        raise AsrkitError(f"{source} holds no audio file with a .txt or .lab file of the same name")

    shared_levels = len(shared_start({stem[:-1] for stem in pairs}))
    utterances, unheard = [], {}
    problems: list[str] = []
    for stem, (audio, transcripts) in pairs.items():
        words = []
        with gathering(problems):
            words = _read_words(transcripts)
        name, speaker = as_id("-".join(stem)), as_id("-".join(stem[: shared_levels + 1]))
        utterances.append(Utterance(name, speaker, Path(audio), words))
    for stem, transcripts in orphans.items():
        if not _ABOUT_THE_CORPUS.match(stem[-1]):
            with suppress(AsrkitError):  # then it is no transcript
                unheard[as_id("-".join(stem))] = _read_words(transcripts)
    return Corpus({UNSPLIT: utterances}, problems=problems, left_out=left_out, unheard=unheard)
