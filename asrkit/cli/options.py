"""Arguments and options that several commands take."""

import re
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click
from click import argument, option
lazy from click.shell_completion import CompletionItem

from asrkit.records import Metric, Precision
from asrkit.shards import Shard
lazy from asrkit.config import PRESETS

PATH = click.Path(path_type=Path, readable=False)  # stages report what they cannot read, with their other problems
RESOLVED_PATH = click.Path(path_type=Path, readable=False, resolve_path=True)
NAME_OR_PATH = click.Path(readable=False)
_MOST_SHARDS = 100_000


def examples(*arguments: str) -> str:
    """The end of a command's help. click does not wrap a paragraph that starts with a backspace."""
    return "\n  asrkit ".join(["\b\nExamples:" if len(arguments) > 1 else "\b\nExample:", *arguments])


def one_of(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


def _parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not (match and 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS):
        raise ValueError(f"{text!r} is not I/N with I from 1 to N, as in 1/8, and N at most {_MOST_SHARDS:,}")
    return Shard(int(match[1]), int(match[2]))


def _parse_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise ValueError(f"{name!r} is not a text encoding; Windows's are cp1250 to cp1258, cp932 and gbk") from None
    return name


def _complete_config(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    presets = sorted(path.stem for path in PRESETS.glob("*.yaml") if path.stem.startswith(start))
    return [
        CompletionItem(start, type="file"),
        *map(CompletionItem, presets),
    ]  # in bash, files clear earlier items


exp = argument("exp", type=PATH, help="The experiment directory.")
optional_exp = argument("exp", type=PATH, required=False, help="The experiment directory.")
overrides = argument("overrides", nargs=-1, metavar="[KEY=VALUE]...", help="Settings that override CONFIG.")
config = option(
    "--config", "-c", metavar="CONFIG", shell_complete=_complete_config, help="A YAML file or a preset's name."
)
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
set_name = option("--set", "set_name", metavar="NAME", default="test", help="The set to work on.")
any_set = option("--set", "set_name", metavar="NAME", help="Only this set.", show_default="all")
held_out_set = option("--set", "set_name", metavar="NAME", help="The set to work on.", show_default="test, or else dev")
metric = option("--metric", type=one_of(Metric), help="What to count.", show_default="per for phones, else wer")
device = option("--device", metavar="DEVICE", default="auto", help="auto, cpu, cuda or cuda:N.")
precision = option(
    "--precision",
    type=one_of(Precision),
    default="auto",
    help="Of a pretrained network.",
    show_default="the quickest on this device",
)
model = option(
    "--model",
    type=NAME_OR_PATH,
    metavar="M",
    help="A model's name in EXP, a model or experiment directory, or a Hugging Face id.",
    show_default="the one trained last",
)
encoding = option(
    "--encoding",
    type=_parse_encoding,
    metavar="NAME",
    help="The text files' encoding, such as cp1252.",
    show_default="UTF-8, UTF-16 or UTF-32",
)
channel = option(
    "--channel",
    type=click.IntRange(min=1),
    metavar="N",
    help="Use only this channel; 1 is the left.",
    show_default="their mean",
)
language = option(
    "--language",
    metavar="CODE",
    default="auto",
    help="With en, CMUdict and English numbers are used; with any other, not.",
)
shard = option("--shard", type=_parse_shard, metavar="I/N", help="Do part I of N, from 1. The last to end merges them.")
overwrite_files = option("--overwrite", is_flag=True, help="Replace files that are there, and keep no copies.")
file = partial(option, type=PATH, metavar="FILE")
output = partial(option, "--output", "-o", type=PATH)
