"""The `score` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from asrkit.cli.options import DEFAULT_SET, AsJson, Encoding, Model, OptionalExp, ScoredBy, SetName, examples
from asrkit.cli.output import emit
from asrkit.formats.lines import text_encoding
from asrkit.formats.transcript_files import TranscriptFormat
lazy from asrkit.scoring.boundaries import boundary_lines
lazy from asrkit.scoring.error_rate import Conventions
lazy from asrkit.scoring.summary import summary_lines
lazy from asrkit.stages.score import score_experiment, score_files
lazy from asrkit.stages.score_times import only_aligned, score_alignment, score_timed_files
lazy from asrkit.text.inventory import read_inventory, read_noise_markers

app = typer.Typer()

SPEAKERS_SHOWN, CONFUSIONS_SHOWN = 30, 10  # the written summary has them all


@app.command(epilog=examples("score exp/timit", "score --ref text --hyp hyp.txt"))
def score(
    exp: OptionalExp = None,
    set_name: SetName = DEFAULT_SET,
    model: Model = None,
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Such as best-path or beam16.", show_default="the last decode")
    ] = None,
    of_alignment: Annotated[
        bool, Option("--alignment", help="Compare the alignment's times with the reference's, in place of words.")
    ] = False,
    metric: ScoredBy = None,
    sclite: Annotated[
        bool, Option("--sclite", help="Count as `sclite -D` does, with (optional) words and { a / b } choices.")
    ] = False,
    shown: Annotated[int, Option("--examples", metavar="N", min=0, help="Show this many transcripts.")] = 0,
    ref: Annotated[Path | None, Option(metavar="FILE", help="References, in place of EXP.")] = None,
    hyp: Annotated[Path | None, Option(metavar="FILE", help="Hypotheses, with --ref.")] = None,
    file_format: Annotated[
        TranscriptFormat | None,
        Option("--format", help="`id words`, `words (id)` or plain lines, with --ref.", show_default="by content"),
    ] = None,
    utt2spk: Annotated[Path | None, Option(metavar="FILE", help="Speakers, with --ref.")] = None,
    phone_map: Annotated[Path | None, Option(metavar="FILE", help="Fold phones by this map, with --ref.")] = None,
    units: Annotated[Path | None, Option(metavar="FILE", help="The units that CER counts, with --ref.")] = None,
    noise: Annotated[Path | None, Option(metavar="FILE", help="Noise markers to ignore, with --ref.")] = None,
    encoding: Encoding = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write the details and TRN files here, with --ref.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure error rates, or an alignment's boundary errors. It also shows speakers and confusions."""
    in_exp = exp and not (ref or hyp or file_format or utt2spk or phone_map or output or units or noise or encoding)
    in_files = ref and hyp and not (exp or model or run)
    if not (in_exp or in_files):
        raise typer.BadParameter("give either EXP, or --ref and --hyp, each with its own options")
    counts_words = (
        run or shown or file_format or utt2spk or output or units or noise or sclite or metric in ("wer", "cer")
    )
    if of_alignment and counts_words:
        raise typer.BadParameter("--alignment takes only --set, --model, --metric per and --phone-map")
    is_timed = hyp and (hyp.is_dir() or hyp.suffix.lower() in (".ctm", ".textgrid", ".json"))
    if exp and (of_alignment or (not (counts_words or metric) and only_aligned(exp, set_name))):
        summary = score_alignment(exp, set_name, model)
    elif ref and hyp and (of_alignment or (is_timed and not counts_words)):
        with text_encoding(encoding):
            summary = score_timed_files(ref, hyp, metric == "per" or phone_map is not None, phone_map)
    elif exp:
        summary = score_experiment(exp, set_name, model, run, metric, shown, sclite)
    else:
        assert ref and hyp
        if phone_map and metric not in (None, "per"):
            raise typer.BadParameter("--phone-map goes with --metric per")
        if units and metric == "per":
            raise typer.BadParameter("--units goes with --metric cer")
        metric = metric or ("per" if phone_map else "cer" if units else "wer")
        with text_encoding(encoding):
            conventions = Conventions(read_inventory(units), read_noise_markers(noise), sclite)
            summary = score_files(ref, hyp, metric, file_format, utt2spk, phone_map, output, shown, conventions)
    lines = summary_lines(summary, SPEAKERS_SHOWN, CONFUSIONS_SHOWN) if "errors" in summary else boundary_lines(summary)
    emit(summary, lines, as_json)
