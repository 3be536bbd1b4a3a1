"""A folder of recordings, each with a `.txt` or `.lab` transcript of the same stem."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from asrkit.corpora.files import as_id, preferred_audio, visible_files
from asrkit.errors import AsrkitError, gathering
from asrkit.formats.audio import AUDIO_SUFFIXES
from asrkit.formats.lines import read_text, split_words
from asrkit.prefixes import shared_start
from asrkit.records import UNSPLIT, Corpus, Utterance

TRANSCRIPT_SUFFIXES = (".txt", ".lab")
_ABOUT_THE_CORPUS = re.compile(r"(read_?me|licen[cs]e|copying|notes?|citation)\b", re.IGNORECASE)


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

    pairs, orphans, untranscribed, copies = {}, {}, [], []
    for stem, files in groups.items():
        audio = preferred_audio(files)
        transcripts = [files[suffix] for suffix in TRANSCRIPT_SUFFIXES if suffix in files]
        if audio and transcripts:
            pairs[stem] = audio, transcripts
            copies += [path.name for suffix, path in files.items() if suffix in AUDIO_SUFFIXES and path != audio]
        elif audio:
            untranscribed.append(str(audio.relative_to(source)))
        elif transcripts:
            orphans[stem] = transcripts
    left_out = {
        "recordings with no .txt or .lab": untranscribed,
        "transcripts with no audio in a known format": [
            str(paths[0].relative_to(source)) for paths in orphans.values()
        ],
        "recordings that are also there in another format": copies,
    }
    if not pairs:
        raise AsrkitError(f"{source} holds no audio file with a .txt or .lab file of the same name")

    shared_levels = len(shared_start([stem[:-1] for stem in pairs]))
    utterances, unheard = [], {}
    problems: list[str] = []
    for stem, (audio, transcripts) in pairs.items():
        name, speaker = (as_id("-".join(parts)) for parts in (stem, stem[: shared_levels + 1]))
        words = []
        with gathering(problems):
            words = _read_words(transcripts)
        utterances.append(Utterance(name, speaker, audio, words))
    for stem, transcripts in orphans.items():
        if not _ABOUT_THE_CORPUS.match(stem[-1]):
            with suppress(AsrkitError):  # then it is no transcript
                unheard[as_id("-".join(stem))] = _read_words(transcripts)
    return Corpus({UNSPLIT: utterances}, problems=problems, left_out=left_out, unheard=unheard)
