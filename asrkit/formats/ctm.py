"""CTM: `id channel start duration label [confidence]`, in seconds from the utterance's start."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, split_words, write_lines
from asrkit.records import Interval


def read_ctm(path: Path) -> dict[str, list[Interval]]:
    intervals: dict[str, list[Interval]] = {}
    for number, line in read_lines(path):
        if line.startswith(";;"):
            continue
        try:
            key, _, start, duration, label, *rest = split_words(line)
            interval = Interval(label, float(start), float(start) + float(duration), *map(float, rest[:1]))
        except ValueError as error:
            raise AsrkitError(f"{path}, line {number}: expected id, channel, start, duration, label") from error
        intervals.setdefault(key, []).append(interval)
    return intervals


def ctm_lines(intervals: Mapping[str, Sequence[Interval]], decimals: int = 3) -> Iterator[str]:
    def line(key: str, interval: Interval) -> str:
        start, end = round(interval.start, decimals), round(interval.end, decimals)
        confidence = "" if interval.confidence is None else f" {interval.confidence:.3f}"
        return f"{key} 1 {start:.{decimals}f} {end - start:.{decimals}f} {interval.label}{confidence}"

    return (line(key, interval) for key in sorted(intervals) for interval in intervals[key])


def write_ctm(path: Path, intervals: Mapping[str, Sequence[Interval]], decimals: int = 3) -> None:
    write_lines(path, ctm_lines(intervals, decimals))
