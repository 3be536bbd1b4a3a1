"""The options of the prefix search, which `decode` and `transcribe` take."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict

import click
from click import option

from asrkit.cli import options
from asrkit.records import DEFAULT_BEAM


class Search(TypedDict):
    beam: int | None
    lm: str | None
    lexicon: Path | None
    hotwords: Path | None
    lm_weight: float | None
    word_bonus: float | None
    hotword_bonus: float | None


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


def search_options[Command: Callable[..., None]](lm_weight: str, word_bonus: str) -> Callable[[Command], Command]:
    """Adds the fields of Search. The arguments describe the defaults."""
    weight = partial(option, type=float, metavar="X", callback=_finite)
    added = [
        option(
            "--beam",
            type=click.IntRange(1, 10_000),
            metavar="N",
            help="Search this many prefixes.",
            show_default=f"best path, or {DEFAULT_BEAM} with any option below",
        ),
        options.file(
            "--lm", type=options.NAME_OR_PATH, help="An ARPA file, or the name of a language model in the experiment."
        ),
        options.file("--lexicon", help="Write only these words."),
        options.file("--hotwords", help="Favour these words or phrases, one a line."),
        weight("--lm-weight", type=click.FloatRange(min=0), help="Of the LM's natural log.", show_default=lm_weight),
        weight("--word-bonus", help="Nats for each word.", show_default=word_bonus),
        weight("--hotword-bonus", help="Nats for each letter of a hotword.", show_default="1"),
    ]

    def add(command: Command) -> Command:
        for add_option in reversed(added):
            command = add_option(command)
        return command

    return add


def check_weights(search: Search) -> None:
    if search["lm_weight"] is not None and search["lm"] is None:
        raise click.UsageError("--lm-weight goes with --lm")
    if search["hotword_bonus"] is not None and search["hotwords"] is None:
        raise click.UsageError("--hotword-bonus goes with --hotwords")
