"""CTM: `id channel start duration label [confidence]`, in seconds from the utterance's start."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrkit.errors import raise_problems
from asrkit.formats.lines import read_lines, split_words, write_lines
from asrkit.records import Interval

_NO_CONFIDENCE = ("NA", "<NA>")  # as NIST's tools write it


def _read_line(line: str) -> tuple[str, Interval]:
    """A ValueError says what is wrong with it."""
    try:
        key, _, start_text, duration_text, label, *rest = split_words(line)
        texts = [start_text, duration_text, *(text for text in rest[:1] if text not in _NO_CONFIDENCE)]
        start, duration, *confidence = (float(text.replace(",", ".")) for text in texts)
    except ValueError:
        raise ValueError("expected id, channel, start, duration, label") from None
    if not math.isfinite(start + duration):
        raise ValueError("a time is not a number; give the start and the duration in seconds")
    if duration < 0:
        raise ValueError("the duration is negative; the fourth field is the end less the start")
    return key, Interval(label, start, start + duration, *confidence)


def read_ctm(path: Path) -> dict[str, list[Interval]]:
    """Each id's intervals in order of time, whatever the order of the lines."""
    intervals: dict[str, list[Interval]] = {}
    problems = []
    for number, line in read_lines(path):
        if line.startswith(";;"):
            continue
        try:
            key, interval = _read_line(line)
            intervals.setdefault(key, []).append(interval)
        except ValueError as error:
            problems.append(f"{path}, line {number}: {error}")
    raise_problems(problems)
    return {key: sorted(found, key=lambda interval: interval.start) for key, found in intervals.items()}


def ctm_lines(intervals: Mapping[str, Sequence[Interval]], decimals: int = 3) -> Iterator[str]:
    def line(key: str, interval: Interval) -> str:
        start, end = round(interval.start, decimals), round(interval.end, decimals)
        confidence = "" if interval.confidence is None else f" {interval.confidence:.3f}"
        return f"{key} 1 {start:.{decimals}f} {end - start:.{decimals}f} {interval.label}{confidence}"

    return (line(key, interval) for key in sorted(intervals) for interval in intervals[key])


def write_ctm(path: Path, intervals: Mapping[str, Sequence[Interval]], decimals: int = 3) -> None:
    write_lines(path, ctm_lines(intervals, decimals))
