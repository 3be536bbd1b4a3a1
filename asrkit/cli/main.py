"""The `asrkit` command. Stages are imported lazily, so that --help never waits for torch."""

import errno
import gc
import io
import sys
from typing import Annotated, Any, Literal

import typer
from typer import Option
from typer.core import TyperGroup

import asrkit
from asrkit.cli import alignment, decoding, export, prep, scoring, transcription
from asrkit.cli.options import (
    DEFAULT_DEVICE,
    AsJson,
    ConfigSource,
    Device,
    Exp,
    HeldOutSet,
    Model,
    OneShard,
    Overrides,
    ScoredBy,
)
from asrkit.cli.output import emit, emit_stage, status_lines
from asrkit.console import is_silenced
from asrkit.errors import AsrkitError
lazy from asrkit.config import load_config
lazy from asrkit.experiment import Experiment
lazy from asrkit.scoring.comparison_tables import comparison_lines
lazy from asrkit.stages.compare import compare as compare_systems
lazy from asrkit.stages.features import compute_features
lazy from asrkit.stages.report import ReportOptions
lazy from asrkit.stages.report import report as write_report
lazy from asrkit.stages.status import experiment_status
lazy from asrkit.stages.train import train as train_model
lazy from asrkit.stages.train_settings import training_settings

_PIPELINE = "transcribe prep features train lm decode align score compare report export status".split()
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_MEMORY = ("can't allocate memory", "out of memory", "bad_alloc")  # torch raises these as RuntimeError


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
app.add_typer(scoring.app)
app.add_typer(transcription.app)
app.add_typer(export.app, name="export")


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
    shard: OneShard = None,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Compute filterbanks, MFCCs or an encoder's outputs. Later stages do this themselves where it is missing."""
    config = config or Experiment(exp).default_preset()
    emit_stage(compute_features(exp, load_config(config, overrides or ()), set_name, device, shard), as_json)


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
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a model of this name that is finished, or was started differently.")
    ] = False,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also write the metrics for TensorBoard.")] = False,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Train a model, keeping its best epoch on dev. The same command resumes a run that was stopped."""
    # Before torch loads, so that a typo is reported at once.
    settings, default_name = training_settings(exp, config, overrides or (), start_from)
    result = train_model(exp, settings, name or default_name, device, overwrite, tensorboard)
    if not is_silenced():
        emit_stage(result, as_json)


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
    comparison = compare_systems(exp, set_name, metric, baseline)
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
    emit_stage(write_report(exp, ReportOptions(set_name, model, utterances or (), audio, plots, device)), as_json)


@app.command(epilog="Example: asrkit status exp/timit")
def status(exp: Exp, as_json: AsJson = False) -> None:
    """List the stages that are done, stale or unfinished."""
    rows = experiment_status(exp)
    emit({"experiment": str(exp.resolve()), "stages": rows}, status_lines(rows), as_json)


def _explanation(error: Exception) -> str | None:
    """None for a fault of asrkit's own, which keeps its traceback."""
    if isinstance(error, AsrkitError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        return cause + "; make room, and run the same command again" * (error.errno in _NO_ROOM)
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _NO_MEMORY):
        return "out of memory; allow more, or use a smaller model, batch, beam or input"
    return None


def main() -> None:
    gc.set_threshold(200_000, 100)  # loading torch or a large table makes millions of objects, none of them garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # transcripts may hold letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="asrkit")
    except (AsrkitError, OSError, MemoryError, RuntimeError) as error:
        if (explanation := _explanation(error)) is None:
            raise
        print(f"error: {explanation}", file=sys.stderr)
        sys.exit(1)
