"""What was said in one recording, and its forms as text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.recognition.timed_text import TimedText
from asrkit.records import Interval, OutputFormat


class TimedWord(NamedTuple):
    word: str
    start: float  # seconds
    end: float
    confidence: float  # the mean of its tokens' probabilities


@dataclass(frozen=True)
class Transcript(TimedText):
    words: list[TimedWord]
    error: str | None = None  # why the audio could not be read; there are then no words

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    @property
    def tiers(self) -> dict[str, list[Interval]]:
        return {"words": [Interval(*word) for word in self.words]}

    def as_dict(self) -> dict[str, Any]:
        words = [word._asdict() for word in self.words]
        return {"audio": self.audio, "duration": self.duration, "text": self.text, "words": words}

    def formatted(self, form: OutputFormat, name: str = "audio", directory: Path | None = None) -> str:
        return f"{self.text}\n" if form == "txt" else super().formatted(form, name, directory)
