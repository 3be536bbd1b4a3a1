"""The forms as text that a transcript and an alignment share."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.formats.ctm import ctm_lines
from asrkit.formats.subtitles import phrases, srt_text, vtt_text
from asrkit.records import AlignmentFormat, Interval
lazy from asrkit.formats.eaf_writing import eaf_text
lazy from asrkit.formats.textgrid import textgrid_text


@dataclass(frozen=True)
class TimedText(ABC):
    audio: str
    duration: float  # seconds

    @property
    @abstractmethod
    def tiers(self) -> dict[str, list[Interval]]:
        """One of them is `words`."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]: ...

    def _subtitled(self) -> list[Interval]:
        return self.tiers["words"]

    def formatted(self, form: AlignmentFormat, name: str = "audio", directory: Path | None = None) -> str:
        """A whole file's content. `name` is the recording's id in CTM, and `directory` where an ELAN file will lie."""
        if form == "json":
            return f"{json.dumps(self.as_dict(), ensure_ascii=False)}\n"
        if form == "ctm":
            return "".join(f"{line}\n" for line in ctm_lines({name: self.tiers["words"]}))
        if form == "eaf":
            audio, tiers = Path(self.audio), {"text": phrases(self._subtitled()), **self.tiers}
            return eaf_text({"": tiers}, audio if audio.is_file() else None, directory)
        if form == "textgrid":
            return textgrid_text(self.tiers, 0.0, self.duration)
        return {"srt": srt_text, "vtt": vtt_text}[form](self._subtitled(), self.duration)
