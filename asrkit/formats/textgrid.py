"""Praat's TextGrid.

It is parsed here because praatio's reader drops minus signs, takes a truncated file for a whole one, and looks for
its keywords inside labels.
"""

import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from praatio import textgrid

from asrkit.errors import AsrkitError
from asrkit.formats.lines import decode_text, read_bytes
from asrkit.formats.tiers import SHORTEST_SECONDS, Annotation, Tier, without_overlaps
from asrkit.records import Interval

_TIER_NAMES = {
    "words": re.compile(r"\b(words?|wrd|ort(-mau)?)$"),
    "phones": re.compile(r"\b(phon\w*|phn|segments?|(?<!-)mau)$"),
}
# To Praat, only quoted text, numbers and <flags> count. The long form is the short one with words between those.
_TOKEN = re.compile(r'(?P<value>"(?:[^"]++|"")*+"?|[-+.\d<][^\s"]*+)|![^\n]*+|\[[ \d]*+\]|[^\s"=\[]++')
_HEADER = re.compile(r'\s*+File type\s*+=\s*+"ooTextFile( short)?"\s*+(Object class\s*+=\s*+)?"TextGrid"')
_DECIMALS = 7  # holds any multiple of 1/16000 s exactly


class _Values:
    """A file's values, taken one at a time."""

    def __init__(self, path: Path, text: str, start: int) -> None:
        self._path, self.line = path, 1
        self._values = self._scan(text, start)

    def _scan(self, text: str, start: int) -> Iterator[str]:
        counted = 0
        for token in _TOKEN.finditer(text, start):
            if value := token["value"]:
                self.line += text.count("\n", counted, token.start())
                counted = token.start()
                yield value

    def unexpected(self, wanted: str, found: str) -> AsrkitError:
        cause = (
            f"expected {wanted}, not {found[:40]!r}; check the sizes above it, and that quotes in labels are doubled"
        )
        if not found:
            cause = f"the file ends where {wanted} should follow, so it is truncated; save it again from Praat"
        return AsrkitError(f"{self._path}, line {self.line}: {cause}")

    def take(self) -> str:
        return next(self._values, "")

    def text(self) -> str:
        if not (value := self.take()).startswith('"'):
            raise self.unexpected("text in quotes", value)
        if value.count('"') % 2:
            raise self.unexpected("a closing quote", "")
        return value[1:-1].replace('""', '"')

    def time(self) -> float:
        value = self.take()
        try:
            seconds = float(value.replace(",", "."))
        except ValueError:
            seconds = math.nan
        if not math.isfinite(seconds):
            raise self.unexpected("a time", value)
        return seconds

    def size(self) -> int:
        if not re.fullmatch(r"\d{1,9}", value := self.take()):
            raise self.unexpected("a size", value)
        return int(value)


def _read_tier(values: _Values) -> Tier:
    if (kind := values.take()) not in ('"IntervalTier"', '"TextTier"'):
        raise values.unexpected("a tier", kind)
    name, _, _ = values.text(), values.time(), values.time()
    tier = Tier(name, [], has_points=kind == '"TextTier"')
    for _ in range(values.size()):
        start = values.time()
        end = start if tier.has_points else values.time()
        if text := values.text().strip():
            tier.annotations.append(Annotation(text, start, end, values.line))
    return tier


def read_textgrid_tiers(path: Path) -> list[Tier]:
    """From the long or the short text form."""
    content = read_bytes(path)
    text = "" if content.startswith(b"ooBinaryFile") else decode_text(path, content)
    if not (header := _HEADER.match(text)):
        raise AsrkitError(f"{path}, line 1: this is not a TextGrid in text form; in Praat, choose Save as text file")
    values = _Values(path, text, header.end())
    _, _, flag = values.time(), values.time(), values.take()
    if flag not in ("<exists>", "<absent>"):
        raise values.unexpected("<exists>", flag)
    tiers = [_read_tier(values) for _ in range(values.size() if flag == "<exists>" else 0)]
    if more := values.take():
        raise values.unexpected("the end of the file", more)
    return tiers


def read_textgrid(path: Path, sole_tier: str) -> dict[str, list[Interval]]:
    """Its words and its phones, known by their tiers' names. A grid with one tier may call it anything."""
    tiers = [tier for tier in read_textgrid_tiers(path) if not tier.has_points]
    found: dict[str, list[Interval]] = {}
    for tier in tiers:
        kinds = [kind for kind, pattern in _TIER_NAMES.items() if pattern.search(tier.name.lower())]
        for kind in kinds or [sole_tier] * (len(tiers) == 1):
            found.setdefault(kind, []).extend(Interval(text, start, end) for text, start, end, _ in tier.annotations)
    if not found:
        raise AsrkitError(f"{path} has no tier named words or phones")
    return found


def write_textgrid(path: Path, tiers: Mapping[str, Sequence[Interval]], start: float, duration: float) -> None:
    """Intervals count from `start`; the file is on the recording's clock, so it opens beside the audio."""
    layers: dict[str, list[Interval]] = {}
    for name, intervals in tiers.items():
        moved = (Interval(item.label, start + item.start, start + item.end) for item in intervals)
        layers |= without_overlaps(name, moved, _DECIMALS)
    # Praat refuses an empty span, and tiers that end at different times.
    end = max([start + max(duration, SHORTEST_SECONDS), *(layer[-1].end for layer in layers.values() if layer)])
    grid = textgrid.Textgrid()
    for name, layer in layers.items():
        entries = [(item.start, item.end, item.label) for item in layer]
        grid.addTier(textgrid.IntervalTier(name, entries, round(start, _DECIMALS), round(end, _DECIMALS)))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)


def textgrid_text(tiers: Mapping[str, Sequence[Interval]], start: float, duration: float) -> str:
    with tempfile.TemporaryDirectory() as directory:  # praatio writes only to files
        write_textgrid(path := Path(directory, "grid"), tiers, start, duration)
        return path.read_text(encoding="utf-8")
