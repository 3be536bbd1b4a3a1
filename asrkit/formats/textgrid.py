"""Praat's TextGrid."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_text
from asrkit.records import Interval

_TIER_NAMES = {
    "words": re.compile(r"\b(words?|wrd|ort(-mau)?)$"),
    "phones": re.compile(r"\b(phon\w*|phn|segments?|(?<!-)mau)$"),
}


def read_textgrid(path: Path, sole_tier: str) -> dict[str, list[Interval]]:
    """Its words and its phones, known by their tiers' names. A grid with one tier may call it anything."""
    with tempfile.TemporaryDirectory() as directory:  # praatio reads only files, in fewer encodings
        (copy := Path(directory, "grid")).write_text(f"{read_text(path)}\n", encoding="utf-8")
        try:
            grid = textgrid.openTextgrid(str(copy), False, "silence", "rename")
        except (PraatioException, ValueError, LookupError, AttributeError) as error:
            raise AsrkitError(f"{path} is not a TextGrid that can be read: {error}") from error
    tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
    found: dict[str, list[Interval]] = {}
    for tier in tiers:
        kinds = [kind for kind, pattern in _TIER_NAMES.items() if pattern.search(tier.name.lower())]
        for kind in kinds or [sole_tier] * (len(tiers) == 1):
            found.setdefault(kind, []).extend(Interval(label, start, end) for start, end, label in tier.entries)
    if not found:
        raise AsrkitError(f"{path} has no tier named words or phones")
    return found


def write_textgrid(path: Path, tiers: Mapping[str, Sequence[Interval]], start: float, duration: float) -> None:
    """Intervals count from `start`; the file is on the recording's clock, so it opens beside the audio."""
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        entries = [(round(start + i.start, 7), round(start + i.end, 7), i.label) for i in intervals]
        grid.addTier(textgrid.IntervalTier(name, entries, round(start, 7), round(start + duration, 7)))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)


def textgrid_text(tiers: Mapping[str, Sequence[Interval]], start: float, duration: float) -> str:
    with tempfile.TemporaryDirectory() as directory:  # praatio writes only to files
        write_textgrid(path := Path(directory, "grid"), tiers, start, duration)
        return path.read_text(encoding="utf-8")
