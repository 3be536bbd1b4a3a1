"""The `lm` and `decode` commands."""

from pathlib import Path
from typing import Annotated, cast, get_args

import typer
from typer import Option

from asrkit.cli import search_options as search
from asrkit.cli.options import (
    DEFAULT_DEVICE,
    DEFAULT_SET,
    AsJson,
    Device,
    Encoding,
    Exp,
    Model,
    NetworkPrecision,
    OneShard,
    OptionalExp,
    SetName,
    examples,
)
from asrkit.cli.output import emit_stage
from asrkit.formats.lines import text_encoding
from asrkit.records import LmUnits
lazy from asrkit.recognition.search_options import SearchOptions
lazy from asrkit.stages.decode import decode as decode_set
lazy from asrkit.stages.lm import lm_from_text, lm_in_experiment
lazy from asrkit.text.inventory import read_inventory, read_noise_markers

app = typer.Typer()


@app.command(epilog=examples("lm exp/timit --order 2", "lm --text books.txt -o lm.arpa"))
def lm(
    exp: OptionalExp = None,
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
        str | None,
        Option(
            metavar="KIND|FILE",
            help="With EXP: words, phones, or a model's own tokens. With -o: a file of the units to count.",
            show_default="phones if they are scored, else words",
        ),
    ] = None,
    noise: Annotated[Path | None, Option(metavar="FILE", help="Noise markers to leave out, with -o.")] = None,
    encoding: Encoding = None,
    model: Model = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Its name in EXP.", show_default="such as words3")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate an n-gram model, and report its perplexity. It is modified Kneser-Ney, and written as ARPA."""
    is_kind = units in get_args(LmUnits)
    if exp and not (output or noise):
        if units and not is_kind:
            raise typer.BadParameter("with EXP, --units is words, phones or tokens; `prep --units` takes an inventory")
        kind = cast(LmUnits | None, units)
        emit_stage(lm_in_experiment(exp, order, kind, name, text or (), held_out, model, encoding), as_json)
    elif text and output and not (exp or is_kind or model or name):
        with text_encoding(encoding):
            inventory, markers = read_inventory(Path(units) if units else None), read_noise_markers(noise)
            emit_stage(lm_from_text(text, output, order, held_out, inventory, markers), as_json)
    else:
        raise typer.BadParameter(
            "give either EXP, or --text and -o; --units KIND, --model and --name go with EXP, and --noise with -o"
        )


@app.command(epilog=examples("decode exp/an4", "decode exp/an4 --lm words3 --lexicon exp/an4/lang/lexicon.txt"))
def decode(
    exp: Exp,
    set_name: SetName = DEFAULT_SET,
    model: Model = None,
    beam: search.Beam = None,
    lm: search.Lm = None,
    lexicon: search.Lexicon = None,
    hotwords: search.Hotwords = None,
    lm_weight: Annotated[float | None, search.lm_weight_option("tuned on dev")] = None,
    word_bonus: Annotated[float | None, search.word_bonus_option("tuned on dev")] = None,
    hotword_bonus: search.HotwordBonus = None,
    shard: OneShard = None,
    device: Device = DEFAULT_DEVICE,
    precision: NetworkPrecision = "auto",
    as_json: AsJson = False,
) -> None:
    """Transcribe a set."""
    search.check_weights(lm, lm_weight, hotwords, hotword_bonus)
    options = SearchOptions(beam, lm, lexicon, hotwords, lm_weight, word_bonus, hotword_bonus)
    emit_stage(decode_set(exp, set_name, model, options, device, precision, shard), as_json)
