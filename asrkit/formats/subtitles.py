"""SRT and WebVTT subtitles from timed words."""

import html
from collections.abc import Iterator, Sequence
from itertools import accumulate

from asrkit.records import Interval

LINE_LENGTH, LONGEST_SECONDS, SHORTEST_SECONDS = 42, 7.0, 1.0  # the broadcasters' usual limits, with two lines
_LINGER, _PAUSE = 0.3, 1.0  # seconds that a cue outlasts its speech, and that always start another
_PAUSE_WORTH, _SENTENCE_WORTH = 3.0, 0.6  # of breaking at a second's pause and at a full stop; a cue costs 1
# SRT has no escapes, and players read these as tags or as a time line.
_SRT_LOOKALIKES = str.maketrans("<>{}", "‹›❴❵")


def _lines(words: Sequence[Interval]) -> list[str]:
    """One, or the two most even."""
    labels = [word.label for word in words]
    text, ends = " ".join(labels), list(accumulate(len(label) + 1 for label in labels[:-1]))
    if len(text) <= LINE_LENGTH or not ends:
        return [text]
    middle = min(ends, key=lambda end: max(end - 1, len(text) - end))
    return [text[: middle - 1], text[middle:]]


def _groups(words: Sequence[Interval]) -> list[Sequence[Interval]]:
    """The cheapest way to cut them into cues that fit: few, even in length, and parted where the speaker pauses."""
    best = [(0.0, 0)]  # for each number of words, the cost and where the last cue starts
    for end, last in enumerate(words, start=1):
        pause = min(_PAUSE, words[end].start - last.end) if end < len(words) else 0.0
        price = 1 - _PAUSE_WORTH * min(pause, 0.25) - _SENTENCE_WORTH * last.label.endswith((".", "?", "!"))
        options, length = [], -1
        for start in reversed(range(end)):
            length += len(words[start].label) + 1
            if start < end - 1 and (
                last.end - words[start].start > LONGEST_SECONDS - _LINGER
                or words[start + 1].start - words[start].end >= _PAUSE
                or max(map(len, _lines(words[start:end]))) > LINE_LENGTH
            ):
                break
            options.append((best[start][0] + price + (1 - length / (2 * LINE_LENGTH)) ** 4, start))
        best.append(min(options))
    groups, end = [], len(words)
    while end:
        groups.append(words[best[end][1] : end])
        end = best[end][1]
    return groups[::-1]


def phrases(words: Sequence[Interval]) -> list[Interval]:
    """The words of each cue as one interval."""
    return [Interval(" ".join(word.label for word in group), group[0].start, group[-1].end) for group in _groups(words)]


def _clock(seconds: float, decimal_mark: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{decimal_mark}{milliseconds % 1000:03}"


def _cues(words: Sequence[Interval], duration: float, decimal_mark: str) -> Iterator[tuple[str, str]]:
    """Each one's time line and text."""
    groups = _groups(words)
    for group, limit in zip(groups, [*(group[0].start for group in groups[1:]), duration], strict=False):
        start = group[0].start
        end = min(limit, max(group[-1].end + _LINGER, start + SHORTEST_SECONDS))
        yield f"{_clock(start, decimal_mark)} --> {_clock(end, decimal_mark)}", "\n".join(_lines(group))


def srt_text(words: Sequence[Interval], duration: float) -> str:
    cues = enumerate(_cues(words, duration, ","), start=1)
    return "".join(f"{number}\n{times}\n{text.translate(_SRT_LOOKALIKES)}\n\n" for number, (times, text) in cues)


def vtt_text(words: Sequence[Interval], duration: float) -> str:
    cues = (f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in _cues(words, duration, "."))
    return "".join(["WEBVTT\n\n", *cues])
