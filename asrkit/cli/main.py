"""The `asrkit` command. Each subcommand imports its own stage, so that --help never waits for torch."""

import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option
from typer.core import TyperGroup

import asrkit
from asrkit.cli import alignment, decoding, prep, transcription
from asrkit.cli.options import (
    DEFAULT_DEVICE,
    DEFAULT_SET,
    AsJson,
    ConfigSource,
    Device,
    Exp,
    HeldOutSet,
    Model,
    OptionalExp,
    Overrides,
    ScoredBy,
    SetName,
)
from asrkit.cli.output import emit, emit_stage, status_lines
from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.formats.transcript_files import TranscriptFormat

SPEAKERS_SHOWN, CONFUSIONS_SHOWN = 30, 10  # the written summary has them all
_PIPELINE = ("transcribe", "prep", "features", "train", "lm", "decode", "align", "score", "compare", "report", "status")


class _InPipelineOrder(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=_PIPELINE.index)


app = typer.Typer(
    cls=_InPipelineOrder,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(prep.app, name="prep")
app.add_typer(decoding.app)
app.add_typer(alignment.app)
app.add_typer(transcription.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"asrkit {asrkit.__version__}")
        raise typer.Exit


@app.callback(epilog="Try: asrkit transcribe talk.wav, or asrkit prep demo EXP and then train, decode and score EXP.")
def root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Speech recognition with CTC. Each stage reads and writes files in one experiment directory, EXP."""


@app.command(epilog="Example: asrkit features exp/timit features.kind=mfcc features.deltas=2")
def features(
    exp: Exp,
    overrides: Overrides = None,
    config: ConfigSource = None,
    set_name: Annotated[str | None, Option("--set", metavar="NAME", help="Only this set.", show_default="all")] = None,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Compute filterbanks, MFCCs or an encoder's outputs. Later stages do this themselves where it is missing."""
    from asrkit.config import load_config
    from asrkit.experiment import Experiment
    from asrkit.stages.features import compute_features

    config = config or Experiment(exp).default_preset()
    emit_stage(compute_features(exp, load_config(config, overrides or ()), set_name, device), as_json)


@app.command(epilog="Example: asrkit train exp/timit -c bilstm training.epochs=30")
def train(
    exp: Exp,
    overrides: Overrides = None,
    config: ConfigSource = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The model's name.", show_default="CONFIG's name")
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="M", help="Start from a model trained here, with its settings.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Delete any model of this name and start anew.")] = False,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Train a model, keeping its best epoch on dev. The same command resumes a run that was stopped."""
    from asrkit.stages.train_settings import training_settings

    # Before torch loads, so that a typo is reported at once.
    settings, default_name = training_settings(exp, config, overrides or (), start_from)
    from asrkit.stages.train import train

    emit_stage(train(exp, settings, name or default_name, device, overwrite), as_json)


@app.command(epilog="Examples: asrkit score exp/timit, or asrkit score --ref text --hyp hyp.txt")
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
    examples: Annotated[int, Option(metavar="N", min=0, help="Show this many transcripts.")] = 0,
    ref: Annotated[Path | None, Option(metavar="FILE", help="References, in place of EXP.")] = None,
    hyp: Annotated[Path | None, Option(metavar="FILE", help="Hypotheses, with --ref.")] = None,
    file_format: Annotated[
        TranscriptFormat | None,
        Option("--format", help="`id words`, `words (id)` or plain lines, with --ref.", show_default="by content"),
    ] = None,
    utt2spk: Annotated[Path | None, Option(metavar="FILE", help="Speakers, with --ref.")] = None,
    phone_map: Annotated[Path | None, Option(metavar="FILE", help="Fold phones by this map, with --ref.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write the details and TRN files here, with --ref.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Error rates by speaker, with confusions and a confidence interval; or an alignment's boundary errors."""
    from asrkit.formats.timed_files import TIMED_SUFFIXES
    from asrkit.scoring.boundaries import boundary_lines
    from asrkit.scoring.summary import summary_lines
    from asrkit.stages.score import score_experiment, score_files
    from asrkit.stages.score_times import only_aligned, score_alignment, score_timed_files

    in_exp = exp and not (ref or hyp or file_format or utt2spk or phone_map or output)
    in_files = ref and hyp and not (exp or model or run)
    if not (in_exp or in_files):
        raise typer.BadParameter("give either EXP, or --ref and --hyp, each with its own options")
    counts_words = run or examples or file_format or utt2spk or output or metric in ("wer", "cer")
    if of_alignment and counts_words:
        raise typer.BadParameter("--alignment takes only --set, --model, --metric per and --phone-map")
    if exp and (of_alignment or (not (counts_words or metric) and only_aligned(exp, set_name))):
        summary = score_alignment(exp, set_name, model)
    elif (
        ref
        and hyp
        and (of_alignment or (not counts_words and (hyp.is_dir() or hyp.suffix.lower() in TIMED_SUFFIXES[:3])))
    ):
        summary = score_timed_files(ref, hyp, metric == "per" or phone_map is not None, phone_map)
    elif exp:
        summary = score_experiment(exp, set_name, model, run, metric, examples)
    else:
        assert ref and hyp
        if phone_map and metric not in (None, "per"):
            raise typer.BadParameter("--phone-map goes with --metric per")
        summary = score_files(
            ref, hyp, metric or ("per" if phone_map else "wer"), file_format, utt2spk, phone_map, output, examples
        )
    lines = summary_lines(summary, SPEAKERS_SHOWN, CONFUSIONS_SHOWN) if "errors" in summary else boundary_lines(summary)
    emit(summary, lines, as_json)


@app.command(epilog="Example: asrkit compare exp/timit --baseline bilstm --format latex")
def compare(
    exp: Exp,
    set_name: HeldOutSet = None,
    metric: ScoredBy = None,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL[/RUN]", help="The system that the others are tested against.", show_default="the best"),
    ] = None,
    table_format: Annotated[Literal["text", "csv", "latex"], Option("--format", case_sensitive=False)] = "text",
    as_json: AsJson = False,
) -> None:
    """A table of every decode: its settings, its mean and spread over seeds, and a paired bootstrap test."""
    from asrkit.scoring.comparison_tables import comparison_lines
    from asrkit.stages.compare import compare

    comparison = compare(exp, set_name, metric, baseline)
    emit(comparison, comparison_lines(comparison, table_format), as_json)


@app.command(epilog="Example: asrkit report exp/timit --utterance mcpm0_sx24 --audio")
def report(
    exp: Exp,
    set_name: HeldOutSet = None,
    model: Model = None,
    utterances: Annotated[
        list[str] | None,
        Option("--utterance", metavar="ID", help="Draw this one; repeat for more.", show_default="good, middling, bad"),
    ] = None,
    audio: Annotated[bool, Option("--audio", help="Put their audio in the page, if you may share it.")] = False,
    plots: Annotated[Literal["svg", "png", "pdf"], Option(help="The format of the plots' own files.")] = "svg",
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page that compares the models, and shows what one of them did."""
    from asrkit.stages.report import ReportOptions, report

    emit_stage(report(exp, ReportOptions(set_name, model, utterances or (), audio, plots, device)), as_json)


@app.command(epilog="Example: asrkit status exp/timit")
def status(exp: Exp, as_json: AsJson = False) -> None:
    """List the stages that are done, stale or unfinished."""
    from asrkit.stages.status import experiment_status

    rows = experiment_status(exp)
    emit({"experiment": str(exp.resolve()), "stages": rows}, status_lines(rows), as_json)


def main() -> None:
    gc.set_threshold(200_000)  # loading torch or a large table makes millions of objects, none of them garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # transcripts may hold letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="asrkit")
    except AsrkitError as error:
        inform(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        inform(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
