"""The records that pass between packages. Times are seconds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Lexicon = dict[str, list[list[str]]]  # word -> pronunciations, in the file's order
PhoneMap = dict[str, str]  # phone -> the phone that it is scored as; "" deletes it
Transcripts = dict[str, list[str]]  # utterance id -> words or phones
Metric = Literal["wer", "cer", "per"]
TopologyKind = Literal["standard", "no_blank", "sub_units", "blank_per_symbol"]
Precision = Literal["auto", "int8", "bfloat16", "float16", "float32"]
OutputFormat = Literal["txt", "json", "srt", "vtt", "ctm", "textgrid", "eaf"]
AlignmentFormat = Literal["json", "ctm", "textgrid", "eaf", "srt", "vtt"]
LmUnits = Literal["words", "phones", "tokens"]
Summary = dict[str, Any]  # what a stage or a score found, as it is written to JSON

SPACE = "<space>"  # stands for the space between words, where characters are tokens
DEFAULT_BEAM, MOST_BEAM = 32, 100_000
DEFAULT_MODEL = "nvidia/parakeet-ctc-0.6b"
DEFAULT_ALIGNMENT_MODEL = "facebook/wav2vec2-base-960h"
BUILTIN_MODEL = "builtin"  # alignment's own small network
MISMATCH_ADVICE = "If it is the right text, give a --model for its language, or force it with --complete."
TOY_SYMBOLS = 5  # the kinds of input symbol in the toy task
UNSPLIT = "all"  # the set that a reader fills when its source has no sets of its own


class Interval(NamedTuple):
    label: str
    start: float
    end: float
    confidence: float | None = None


class AlignOptions(NamedTuple):
    """The keyword arguments of Aligner."""

    lexicon: Path | None = None
    language: str = "auto"
    complete: bool = False
    plain: bool = False
    device: str = "auto"


class Segment(NamedTuple):
    recording: str
    start: float
    end: float | None  # None for the end of the recording


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    speaker: str
    audio: Path
    words: list[str]
    segment: Segment | None = None  # None for the whole file
    phones: list[str] | None = None
    word_times: list[Interval] | None = None
    phone_times: list[Interval] | None = None
    channel: int | None = field(default=None, repr=False)  # from 1; None for all of them, mixed
    fault: str = field(default="", repr=False)  # why a reader found it unusable, with the file, line and remedy

    @property
    def recording(self) -> str:
        return self.segment.recording if self.segment else self.id


@dataclass(frozen=True)
class Corpus:
    sets: dict[str, list[Utterance]]
    lexicon: Lexicon = field(default_factory=dict)
    phones: list[str] = field(default_factory=list)  # the inventory, which training data may not exhaust
    phone_map: PhoneMap = field(default_factory=dict)
    language_model: Path | None = None  # an ARPA file
    notes: list[str] = field(default_factory=list)  # printed with every score on this corpus
    problems: list[str] = field(default_factory=list)  # what leaving an utterance out would not mend
    left_out: dict[str, list[str]] = field(default_factory=dict)  # what is no utterance: its kind -> its names
