"""The options of the prefix search, which `decode` and `transcribe` take."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from asrkit.records import DEFAULT_BEAM


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("it must be a finite number")
    return value


Beam = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        max=10_000,
        help="Search this many prefixes.",
        show_default=f"best path, or {DEFAULT_BEAM} with any option below",
    ),
]
Lm = Annotated[
    str | None, Option("--lm", metavar="FILE", help="An ARPA file, or the name of a language model in the experiment.")
]
Lexicon = Annotated[Path | None, Option(metavar="FILE", help="Write only these words.")]
Hotwords = Annotated[Path | None, Option(metavar="FILE", help="Favour these words or phrases, one a line.")]
HotwordBonus = Annotated[
    float | None, Option(metavar="X", callback=_finite, help="Nats for each letter of a hotword.", show_default="1")
]


def lm_weight_option(default: str) -> Any:
    return Option(metavar="X", min=0, callback=_finite, help="Of the LM's natural log.", show_default=default)


def word_bonus_option(default: str) -> Any:
    return Option(metavar="X", callback=_finite, help="Nats for each word.", show_default=default)


def check_weights(lm: str | None, lm_weight: float | None, hotwords: Path | None, hotword_bonus: float | None) -> None:
    if (lm_weight is not None and lm is None) or (hotword_bonus is not None and hotwords is None):
        raise typer.BadParameter("--lm-weight goes with --lm, and --hotword-bonus with --hotwords")
