"""The `compare`, `report` and `status` commands."""

from pathlib import Path
from typing import Literal

from click import command, option

from asrkit.cli import options
from asrkit.cli.options import examples, one_of
from asrkit.cli.output import emit, emit_stage, status_lines
from asrkit.records import Metric
lazy from asrkit.scoring.comparison_tables import comparison_lines
lazy from asrkit.stages.compare import compare as compare_systems
lazy from asrkit.stages.report import ReportOptions
lazy from asrkit.stages.report import report as write_report
lazy from asrkit.stages.status import experiment_status

TableFormat = Literal["text", "csv", "latex"]
PlotFormat = Literal["svg", "png", "pdf"]


@command(epilog=examples("compare exp/timit --baseline bilstm --format latex"))
@options.exp
@options.held_out_set
@options.metric
@option(
    "--baseline", metavar="MODEL[/RUN]", help="The system that the others are tested against.", show_default="the best"
)
@option("--format", "table_format", type=one_of(TableFormat), default="text", help="The table's format.")
@options.as_json
def compare(
    exp: Path,
    set_name: str | None,
    metric: Metric | None,
    baseline: str | None,
    table_format: TableFormat,
    as_json: bool,
) -> None:
    """Print a table of every decode. It has the settings, mean and spread over seeds, and a paired bootstrap test."""
    comparison = compare_systems(exp, set_name, metric, baseline)
    emit(comparison, comparison_lines(comparison, table_format), as_json)


@command(epilog=examples("report exp/timit --utterance mcpm0_sx24 --audio"))
@options.exp
@options.held_out_set
@options.model
@option(
    "--utterance",
    "utterances",
    multiple=True,
    metavar="ID",
    help="Draw this one; repeat for more.",
    show_default="good, middling, bad",
)
@option("--audio", is_flag=True, help="Put their audio in the page, if you may share it.")
@option("--plots", type=one_of(PlotFormat), default="svg", help="The format of the plots' own files.")
@options.device
@options.as_json
def report(
    exp: Path,
    set_name: str | None,
    model: str | None,
    utterances: tuple[str, ...],
    audio: bool,
    plots: PlotFormat,
    device: str,
    as_json: bool,
) -> None:
    """Write one HTML page of results. It compares the models, and shows what one of them did."""
    emit_stage(write_report(exp, ReportOptions(set_name, model, utterances, audio, plots, device)), as_json)


@command(epilog=examples("status exp/timit"))
@options.exp
@options.as_json
def status(exp: Path, as_json: bool) -> None:
    """List the stages that are done, stale or unfinished."""
    rows = experiment_status(exp)
    emit({"experiment": str(exp.resolve()), "stages": rows}, status_lines(rows), as_json)
