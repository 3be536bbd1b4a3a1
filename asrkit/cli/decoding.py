"""The `lm` and `decode` commands."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from asrkit.cli.options import DEFAULT_DEVICE, DEFAULT_SET, AsJson, Device, Exp, Model, SetName
from asrkit.cli.output import emit_stage
from asrkit.records import DEFAULT_BEAM, LmUnits

app = typer.Typer()


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("it must be a finite number")
    return value


@app.command(epilog="Examples: asrkit lm exp/timit --order 2, or asrkit lm --text books.txt -o lm.arpa")
def lm(
    exp: Annotated[Path | None, Argument(metavar="[EXP]", help="The experiment directory.", show_default=False)] = None,
    order: Annotated[int, Option(metavar="N", min=1, max=20, help="The length of the longest n-grams.")] = 3,
    text: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A sentence a line; repeat for more.", show_default="the training transcripts"),
    ] = None,
    held_out: Annotated[
        Path | None, Option(metavar="FILE", help="Measure perplexity on this text.", show_default="EXP's dev set")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The ARPA file, in place of EXP; .gz compresses it.")
    ] = None,
    units: Annotated[
        LmUnits | None,
        Option(help="What to count; tokens are a model's own.", show_default="phones if they are scored, else words"),
    ] = None,
    model: Model = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Its name in EXP.", show_default="such as words3")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate a modified Kneser-Ney n-gram model, write it as ARPA, and report its perplexity."""
    from asrkit.stages.lm import lm_from_text, lm_in_experiment

    if exp and not output:
        emit_stage(lm_in_experiment(exp, order, units, name, text or (), held_out, model), as_json)
    elif text and output and not (exp or units or model or name):
        emit_stage(lm_from_text(text, output, order, held_out), as_json)
    else:
        raise typer.BadParameter("give either EXP, or --text and -o; --units, --model and --name go with EXP")


@app.command(epilog="Example: asrkit decode exp/an4 --lm words3 --lexicon exp/an4/lang/lexicon.txt")
def decode(
    exp: Exp,
    set_name: SetName = DEFAULT_SET,
    model: Model = None,
    beam: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=10_000,
            help="Search this many prefixes.",
            show_default=f"best path, or {DEFAULT_BEAM} with any option below",
        ),
    ] = None,
    lm: Annotated[
        str | None, Option("--lm", metavar="FILE", help="An ARPA file, or the name of a language model in EXP.")
    ] = None,
    lexicon: Annotated[Path | None, Option(metavar="FILE", help="Write only these words.")] = None,
    hotwords: Annotated[Path | None, Option(metavar="FILE", help="Favour these words or phrases, one a line.")] = None,
    lm_weight: Annotated[
        float | None,
        Option(metavar="X", min=0, callback=_finite, help="Of the LM's natural log.", show_default="tuned on dev"),
    ] = None,
    word_bonus: Annotated[
        float | None, Option(metavar="X", callback=_finite, help="Nats for each word.", show_default="tuned on dev")
    ] = None,
    hotword_bonus: Annotated[
        float | None, Option(metavar="X", callback=_finite, help="Nats for each letter of a hotword.", show_default="1")
    ] = None,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Transcribe a set."""
    if (lm_weight is not None and lm is None) or (hotword_bonus is not None and hotwords is None):
        raise typer.BadParameter("--lm-weight goes with --lm, and --hotword-bonus with --hotwords")
    from asrkit.stages.decode import decode
    from asrkit.stages.search_setup import SearchOptions

    options = SearchOptions(beam, lm, lexicon, hotwords, lm_weight, word_bonus, hotword_bonus)
    emit_stage(decode(exp, set_name, model, options, device), as_json)
