"""Praat's TextGrid."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from praatio import textgrid

from asrkit.records import Interval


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
