"""Finding the recording that a TextGrid or an ELAN file annotates."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from asrkit.formats.audio import AUDIO_SUFFIXES
from asrkit.formats.eaf import MediaLink
from asrkit.formats.file_names import folded

_FILE_SCHEME = re.compile(r"^file:(//(localhost)?)?(/(?=[a-z]:))?", re.IGNORECASE)


class Media(NamedTuple):
    audio: Path
    origin: float = 0.0  # the second of the audio at which the annotations' clock starts


def _stem(path: Path) -> str:
    """Files from Windows and macOS may be linked in another case, or with other accents."""
    return folded(path.stem)


def _rank(audio: Path) -> int:
    suffix = audio.suffix.lower()
    return AUDIO_SUFFIXES.index(suffix) if suffix in AUDIO_SUFFIXES else len(AUDIO_SUFFIXES)


def _best(choices: Sequence[Media]) -> Media | None:
    return min(choices, key=lambda media: _rank(media.audio), default=None)


def _places(link: MediaLink, directory: Path) -> Iterator[Path]:
    """Where a link may lead. Of an address on another machine, only the file's name is used."""
    names = []
    for url in link.urls:
        for form in dict.fromkeys([url, unquote(url)]):  # ELAN leaves spaces as they are, and other programs do not
            place = _FILE_SCHEME.sub("", form).replace("\\", "/")
            names.append(place.rpartition("/")[2])
            if "//" not in place:
                yield Path(os.path.normpath(directory / place))
    yield from (directory / name for name in names if name not in ("", ".", ".."))


class AudioFinder:
    def __init__(self, files: Sequence[Path], annotation_files: Sequence[Path]) -> None:
        self._beside: dict[tuple[Path, str], list[Path]] = {}  # the forms of one recording, the best first
        for path in sorted((path for path in files if path.suffix.lower() in AUDIO_SUFFIXES), key=_rank):
            self._beside.setdefault((path.parent, _stem(path)), []).append(path)
        annotated = {path.parent for path in annotation_files}
        audio_count, annotation_count = Counter(stem for _, stem in self._beside), Counter(map(_stem, annotation_files))
        self._elsewhere = {  # a name that only one recording has can be looked for in folders of audio alone
            stem: forms[0]
            for (directory, stem), forms in self._beside.items()
            if audio_count[stem] == 1 and annotation_count[stem] <= 1 and directory not in annotated
        }
        self._used: set[tuple[Path, str]] = set()

    def _same_stem(self, path: Path) -> Path | None:
        return next(iter(self._beside.get((path.parent, _stem(path)), ())), None)

    def _linked(self, places: Sequence[Path]) -> Path | None:
        for place in places:
            exact = place if os.path.isfile(place) else None  # noqa: PTH113 (Path's raises if the name is too long)
            if forms := [path for path in (exact, self._same_stem(place)) if path]:
                return min(forms, key=_rank)
        return None

    def find(self, path: Path, links: Sequence[MediaLink]) -> Media:
        """What it links to, sound before video; or else the audio of its own name; or else where that should be."""
        found, moved, expected = [], [], []
        for link in links:
            places = [place for place in _places(link, path.parent) if place.suffix.lower() in AUDIO_SUFFIXES]
            expected += [Media(place, link.origin) for place in places[:1]]
            if audio := self._linked(places):
                found.append(Media(audio, link.origin))
            moved += [Media(self._elsewhere[s], link.origin) for s in map(_stem, places) if s in self._elsewhere]
        missing = _best(expected) or Media(path.with_suffix(".wav"))
        beside, elsewhere = (
            audio and Media(audio, missing.origin)
            for audio in (self._same_stem(path), self._elsewhere.get(_stem(path)))
        )
        media = _best(found) or beside or _best(moved) or elsewhere or missing
        self._used.add((media.audio.parent, _stem(media.audio)))
        return media

    def unused(self) -> list[Path]:
        return sorted(forms[0] for key, forms in self._beside.items() if key not in self._used)
