"""The `lm` and `decode` commands."""

from pathlib import Path
from typing import Unpack, cast, get_args

from click import IntRange, UsageError, command, option

from asrkit.cli import options
from asrkit.cli.options import examples
from asrkit.cli.output import emit_stage
from asrkit.cli.search_options import Search, check_weights, search_options
from asrkit.records import LmUnits, Precision
from asrkit.shards import Shard
lazy from asrkit.formats.lines import text_encoding
lazy from asrkit.recognition.search_options import SearchOptions
lazy from asrkit.stages.decode import decode as decode_set
lazy from asrkit.stages.lm import lm_from_text, lm_in_experiment
lazy from asrkit.text.inventory import read_inventory, read_noise_markers


@command(epilog=examples("lm exp/timit --order 2", "lm --text books.txt -o lm.arpa"))
@options.optional_exp
@option("--order", type=IntRange(1, 20), default=3, metavar="N", help="The length of the longest n-grams.")
@options.file(
    "--text", multiple=True, help="A sentence a line; repeat for more.", show_default="the training transcripts"
)
@options.file("--held-out", help="Measure perplexity on this text.", show_default="EXP's dev set")
@options.output(metavar="FILE", help="The ARPA file, in place of EXP; .gz compresses it.")
@option(
    "--units",
    type=options.NAME_OR_PATH,
    metavar="KIND|FILE",
    help="With EXP: words, phones, or a model's own tokens. With -o: a file of the units to count.",
    show_default="phones if they are scored, else words",
)
@options.file("--noise", help="Noise markers to leave out, with -o.")
@options.encoding
@options.model
@option("--name", metavar="NAME", help="Its name in EXP.", show_default="such as words3")
@options.as_json
def lm(
    exp: Path | None,
    order: int,
    text: tuple[Path, ...],
    held_out: Path | None,
    output: Path | None,
    units: str | None,
    noise: Path | None,
    encoding: str | None,
    model: str | None,
    name: str | None,
    as_json: bool,
) -> None:
    """Estimate an n-gram model, and report its perplexity. It is modified Kneser-Ney, and written as ARPA."""
    is_kind = units in get_args(LmUnits)
    if exp and not (output or noise):
        if units and not is_kind:
            raise UsageError("with EXP, --units is words, phones or tokens; `prep --units` takes an inventory")
        kind = cast(LmUnits | None, units)
        emit_stage(lm_in_experiment(exp, order, kind, name, text, held_out, model, encoding), as_json)
    elif text and output and not (exp or is_kind or model or name):
        with text_encoding(encoding):
            inventory, markers = read_inventory(Path(units) if units else None), read_noise_markers(noise)
            emit_stage(lm_from_text(text, output, order, held_out, inventory, markers), as_json)
    else:
        raise UsageError(
            "give either EXP, or --text and -o; --units KIND, --model and --name go with EXP, and --noise with -o"
        )


@command(epilog=examples("decode exp/an4", "decode exp/an4 --lm words3 --lexicon exp/an4/lang/lexicon.txt"))
@options.exp
@options.set_name
@options.model
@search_options(lm_weight="tuned on dev", word_bonus="tuned on dev")
@options.shard
@options.device
@options.precision
@options.as_json
def decode(
    exp: Path,
    set_name: str,
    model: str | None,
    shard: Shard | None,
    device: str,
    precision: Precision,
    as_json: bool,
    **search: Unpack[Search],
) -> None:
    """Transcribe a set."""
    check_weights(search)
    emit_stage(decode_set(exp, set_name, model, SearchOptions(**search), device, precision, shard), as_json)
