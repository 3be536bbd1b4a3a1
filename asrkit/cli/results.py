"""The `compare`, `report` and `status` commands."""

from typing import Annotated, Literal

import typer
from typer import Option

from asrkit.cli.options import (
    DEFAULT_DEVICE,
    AsJson,
    Device,
    Exp,
    HeldOutSet,
    Model,
    ScoredBy,
    examples,
)
from asrkit.cli.output import emit, emit_stage, status_lines
lazy from asrkit.scoring.comparison_tables import comparison_lines
lazy from asrkit.stages.compare import compare as compare_systems
lazy from asrkit.stages.report import ReportOptions
lazy from asrkit.stages.report import report as write_report
lazy from asrkit.stages.status import experiment_status

app = typer.Typer()


@app.command(epilog=examples("compare exp/timit --baseline bilstm --format latex"))
def compare(
    exp: Exp,
    set_name: HeldOutSet = None,
    metric: ScoredBy = None,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL[/RUN]", help="The system that the others are tested against.", show_default="the best"),
    ] = None,
    table_format: Annotated[
        Literal["text", "csv", "latex"], Option("--format", case_sensitive=False, help="The table's format.")
    ] = "text",
    as_json: AsJson = False,
) -> None:
    """Print a table of every decode. It has the settings, mean and spread over seeds, and a paired bootstrap test."""
    comparison = compare_systems(exp, set_name, metric, baseline)
    emit(comparison, comparison_lines(comparison, table_format), as_json)


@app.command(epilog=examples("report exp/timit --utterance mcpm0_sx24 --audio"))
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
    """Write one HTML page of results. It compares the models, and shows what one of them did."""
    emit_stage(write_report(exp, ReportOptions(set_name, model, utterances or (), audio, plots, device)), as_json)


@app.command(epilog=examples("status exp/timit"))
def status(exp: Exp, as_json: AsJson = False) -> None:
    """List the stages that are done, stale or unfinished."""
    rows = experiment_status(exp)
    emit({"experiment": str(exp.resolve()), "stages": rows}, status_lines(rows), as_json)
