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
Grouping = Literal["speaker", "recording", "utterance"]
LmUnits = Literal["words", "phones", "tokens"]
Summary = dict[str, Any]  # what a stage or a score found, as it is written to JSON

SPACE = "<space>"  # stands for the space between words, where characters are tokens
DEFAULT_BEAM, MOST_BEAM = 32, 100_000
DEFAULT_MODEL = "nvidia/parakeet-ctc-0.6b"
DEFAULT_ALIGNMENT_MODEL = "facebook/wav2vec2-base-960h"
BUILTIN_MODEL = "builtin"  # alignment's own small network
MISMATCH_ADVICE = "If it is the right text, give a --model for its language, or force it with --complete."
TOY_SYMBOLS = 5  # the kinds of input symbol in the toy task
COLUMN_ROLES = ("audio", "text", "speaker", "id", "start", "end", "duration", "set")  # in a table of utterances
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


@dataclass(frozen=True)
class PrepOptions:
    set_name: str | None = None
    split_by: Grouping | None = None
    dev_list: Path | None = None
    test_list: Path | None = None
    lexicon: Path | None = None
    units: Path | None = None
    noise: Path | None = None
    channel: int | None = None
    encoding: str | None = None
    drop_bad: bool = False

    @property
    def lists(self) -> dict[str, Path]:
        return {name: path for name, path in (("dev", self.dev_list), ("test", self.test_list)) if path}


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
    origin: str = field(default="", repr=False)  # the file and line that list it, for messages
    is_doubtful: bool = field(default=False, repr=False)  # its text may not match: fit to score, but not to train on

    @property
    def recording(self) -> str:
        return self.segment.recording if self.segment else self.id

    @property
    def has_speaker(self) -> bool:
        """Where the source names none, the recording stands in."""
        return self.speaker not in (self.id, self.recording)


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
    unheard: Transcripts = field(default_factory=dict)  # transcripts that were left out for want of their audio
