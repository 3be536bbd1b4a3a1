"""A transcript with its times, and its forms as text."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from asrkit.recognition.timed_text import TimedText
from asrkit.records import Interval


class AlignedWord(NamedTuple):
    word: str  # exactly as written
    start: float | None  # seconds; None if it was not spoken
    end: float | None
    confidence: float
    status: Literal["aligned", "missing"]


class AlignedPhone(NamedTuple):
    phone: str
    start: float
    end: float
    confidence: float
    word_index: int | None  # in `words`


class Gap(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class AlignedText(TimedText):
    words: list[AlignedWord]
    phones: list[AlignedPhone]
    untranscribed: list[Gap]
    unspoken: list[int]  # the missing words, less punctuation and such notes as [music]
    out_of_lexicon: list[str]
    is_english: bool  # whether English rules were used
    matches: bool = True  # False if the transcript is not this recording's; every word is then missing

    @property
    def word_intervals(self) -> list[Interval]:
        return [
            Interval(word, start, end, confidence)
            for word, start, end, confidence, _ in self.words
            if start is not None and end is not None
        ]

    @property
    def phone_intervals(self) -> list[Interval]:
        return [Interval(*phone[:4]) for phone in self.phones]

    @property
    def tiers(self) -> dict[str, list[Interval]]:
        gaps = {"untranscribed": [Interval("untranscribed", *gap) for gap in self.untranscribed]}
        return {"words": self.word_intervals, "phones": self.phone_intervals, **(gaps if self.untranscribed else {})}

    def as_dict(self) -> dict[str, Any]:
        lists = {"words": self.words, "phones": self.phones, "untranscribed": self.untranscribed}
        return {
            "audio": self.audio,
            "duration": self.duration,
            "matches": self.matches,
            "english": self.is_english,
            "out_of_lexicon": self.out_of_lexicon,
            **{name: [row._asdict() for row in rows] for name, rows in lists.items()},  # type: ignore[attr-defined]
        }

    def _subtitled(self) -> list[Interval]:
        """Punctuation that stands alone goes with a spoken word: the next if it opens something, else the last."""
        shown: list[Interval] = []
        waiting: list[str] = []
        unspoken = set(self.unspoken)
        for index, (word, start, end, _, _) in enumerate(self.words):
            if start is not None and end is not None:
                shown.append(Interval(" ".join([*waiting, word]), start, end))
                waiting = []
            elif index in unspoken:
                waiting = []
            elif shown and not waiting and word[0] not in "([{«“‘„¿¡" and index - 1 not in unspoken:
                shown[-1] = shown[-1]._replace(label=f"{shown[-1].label} {word}")
            else:
                waiting.append(word)
        if shown and waiting:
            shown[-1] = shown[-1]._replace(label=" ".join([shown[-1].label, *waiting]))
        return shown
