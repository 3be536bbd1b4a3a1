"""What was said in one recording, and its forms as text."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.formats.ctm import ctm_lines
from asrkit.formats.eaf_writing import eaf_text
from asrkit.formats.subtitles import phrases, srt_text, vtt_text
from asrkit.records import Interval, OutputFormat
lazy from asrkit.formats.textgrid import textgrid_text


class TimedWord(NamedTuple):
    word: str
    start: float  # seconds
    end: float
    confidence: float  # the mean of its tokens' probabilities


@dataclass(frozen=True)
class Transcript:
    audio: str
    duration: float  # seconds
    words: list[TimedWord]
    error: str | None = None  # why the audio could not be read; there are then no words

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def as_dict(self) -> dict[str, Any]:
        words = [word._asdict() for word in self.words]
        return {"audio": self.audio, "duration": self.duration, "text": self.text, "words": words}

    def formatted(self, form: OutputFormat, name: str = "audio", directory: Path | None = None) -> str:
        """A whole file's content. `name` is the recording's id in CTM, and `directory` where an ELAN file will lie."""
        intervals = [Interval(*word) for word in self.words]
        if form == "txt":
            return f"{self.text}\n"
        if form == "json":
            return f"{json.dumps(self.as_dict(), ensure_ascii=False)}\n"
        if form == "ctm":
            return "".join(f"{line}\n" for line in ctm_lines({name: intervals}))
        if form == "eaf":
            audio = Path(self.audio)
            return eaf_text(
                {"": {"text": phrases(intervals), "words": intervals}}, audio if audio.is_file() else None, directory
            )
        if form == "textgrid":
            return textgrid_text({"words": intervals}, 0.0, self.duration)
        return {"srt": srt_text, "vtt": vtt_text}[form](intervals, self.duration)
