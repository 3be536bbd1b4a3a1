"""TIMIT's .wrd and .phn files."""

from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines, split_words
from asrkit.records import Interval, PhoneMap

LABEL_RATE = 16000  # label files count samples of the original audio, even in a resampled copy


def read_labels(path: Path, allowed: PhoneMap | None = None) -> list[Interval]:
    intervals = []
    for number, line in read_lines(path):
        fields = split_words(line.lower())
        if len(fields) != 3 or not (fields[0].isdecimal() and fields[1].isdecimal()):
            raise AsrkitError(f"{path}, line {number}: expected a start sample, an end sample and a label")
        if allowed and fields[2] not in allowed:
            raise AsrkitError(f"{path}, line {number}: {fields[2]} is not one of TIMIT's 61 phones")
        intervals.append(Interval(fields[2], int(fields[0]) / LABEL_RATE, int(fields[1]) / LABEL_RATE))
    if not intervals:
        raise AsrkitError(f"{path} is empty")
    return sorted(intervals, key=lambda interval: interval.start)
