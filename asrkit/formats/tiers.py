"""Tiers of annotations, which Praat's and ELAN's files share."""

from collections.abc import Iterable
from typing import NamedTuple

from asrkit.records import Interval

SHORTEST_SECONDS = 0.001  # ELAN counts in milliseconds
_SLIGHT_OVERLAP = 0.01  # seconds; rounding, not two things at once


class Annotation(NamedTuple):
    text: str
    start: float  # seconds; NaN if the file does not say
    end: float
    line: int


class Tier(NamedTuple):
    name: str
    annotations: list[Annotation]  # not a TextGrid's gaps
    participant: str = ""
    has_points: bool = False


def _layers(intervals: Iterable[Interval], decimals: int) -> list[list[Interval]]:
    layers: list[list[Interval]] = [[]]
    for label, start, end, _ in sorted(intervals, key=lambda interval: interval.start):
        layer = next((layer for layer in layers if not layer or layer[-1].end <= start + _SLIGHT_OVERLAP), None)
        if layer is None:
            layers.append(layer := [])
        start, end = max(round(start, decimals), layer[-1].end if layer else 0.0), round(end, decimals)
        layer.append(Interval(label, start, end if end > start else round(start + SHORTEST_SECONDS, decimals)))
    return layers


def without_overlaps(name: str, intervals: Iterable[Interval], decimals: int) -> dict[str, list[Interval]]:
    """A tier as both programs need it, with each interval lasting some time. Overlapping ones go to "NAME (2)"."""
    layers = enumerate(_layers(intervals, decimals), start=1)
    return {f"{name} ({number})" if number > 1 else name: layer for number, layer in layers}
