"""Arguments and options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from asrkit.records import Metric, Precision
from asrkit.shards import Shard
lazy from asrkit.config import PRESETS

DEFAULT_SET = "test"
DEFAULT_DEVICE = "auto"
_MOST_SHARDS = 100_000


def examples(*arguments: str) -> str:
    """The end of a command's help. typer does not wrap a paragraph that starts with a backspace."""
    return "\n  asrkit ".join(["\b\nExamples:" if len(arguments) > 1 else "\b\nExample:", *arguments])


def _complete_config() -> list[str]:
    """The shell offers files only where there is nothing here, so settings files in this directory are added."""
    return sorted([*(path.stem for path in PRESETS.glob("*.yaml")), *map(str, Path().glob("*.yaml"))])


def _parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not (match and 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS):
        raise BadParameter(f"{text!r} is not I/N with I from 1 to N, as in 1/8, and N at most {_MOST_SHARDS:,}")
    return Shard(int(match[1]), int(match[2]))


def _parse_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise BadParameter(f"{name!r} is not a text encoding; Windows's are cp1250 to cp1258, cp932 and gbk") from None
    return name


Encoding = Annotated[
    str | None,
    Option(
        "--encoding",
        metavar="NAME",
        parser=_parse_encoding,
        help="The text files' encoding, such as cp1252.",
        show_default="UTF-8, UTF-16 or UTF-32",
    ),
]
Channel = Annotated[
    int | None,
    Option("--channel", metavar="N", min=1, help="Use only this channel; 1 is the left.", show_default="their mean"),
]
Exp = Annotated[Path, Argument(metavar="EXP", help="The experiment directory.", show_default=False)]
OptionalExp = Annotated[Path | None, Argument(metavar="EXP", help="The experiment directory.", show_default=False)]
Language = Annotated[
    str,
    Option("--language", metavar="CODE", help="With en, CMUdict and English numbers are used; with any other, not."),
]
OneShard = Annotated[
    Shard | None,
    Option("--shard", metavar="I/N", parser=_parse_shard, help="Do part I of N, from 1. The last to end merges them."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
SetName = Annotated[str, Option("--set", metavar="NAME", help="The set to work on.")]
HeldOutSet = Annotated[
    str | None, Option("--set", metavar="NAME", help="The set to work on.", show_default="test, or else dev")
]
ScoredBy = Annotated[
    Metric | None, Option(case_sensitive=False, help="What to count.", show_default="per for phones, else wer")
]
Device = Annotated[str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")]
NetworkPrecision = Annotated[
    Precision, Option("--precision", help="Of a pretrained network.", show_default="the quickest on this device")
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="M",
        help="A model's name in EXP, a model or experiment directory, or a Hugging Face id.",
        show_default="the one trained last",
    ),
]
ConfigSource = Annotated[
    str | None,
    Option(
        "--config",
        "-c",
        metavar="CONFIG",
        help="A YAML file or a preset's name.",
        autocompletion=_complete_config,
        show_default=False,
    ),
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE", help="Settings that override CONFIG.", show_default=False)
]
