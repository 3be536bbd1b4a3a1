"""`report`: one page that compares the models, and shows what one of them did."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import msgspec

from asrkit.config import config_of
from asrkit.devices import choose_device
from asrkit.errors import AsrkitError
from asrkit.experiment import METRICS_FILE, ModelLocation, latest
from asrkit.formats.atomic import write_atomically
from asrkit.formats.lines import read_lines
from asrkit.recognition.search_options import SearchOptions
from asrkit.records import Summary
from asrkit.report.page import Featured, Findings, PageWriter
from asrkit.stage_record import RECORD_NAME, locked, read_record, replacing
from asrkit.stages.compare import comparison_of, fresh_decodes
from asrkit.stages.decode import decode
from asrkit.stages.inspect_utterances import inspect_utterances
from asrkit.stages.score import DecodeScorer
from asrkit.stages.workspace import UNFINISHED_RECORD, StageResult, Workspace


class ReportOptions(NamedTuple):
    set_name: str | None
    model: str | None
    utterances: Sequence[str]
    with_audio: bool
    plot_format: str
    device: str


class _Epoch(TypedDict):
    """What the page shows of a line of the metrics."""

    epoch: int
    seconds: float
    train_loss: float
    dev_loss: float
    dev_error_rate: float
    blank_rate: float


def _history(directory: Path) -> list[Summary]:
    path = directory / METRICS_FILE
    try:
        rows = [json.loads(line) for _, line in read_lines(path)] if path.exists() else []  # msgspec's refuses NaN
        return list(map(dict, msgspec.convert(rows, list[_Epoch])))
    except (json.JSONDecodeError, msgspec.ValidationError) as error:
        raise AsrkitError(f"{path} is damaged ({error}); delete it to report without its curves") from error


def _model_row(name: str, directory: Path, history: Sequence[Summary]) -> Summary:
    record = read_record(directory, RECORD_NAME if (directory / RECORD_NAME).exists() else UNFINISHED_RECORD)
    seconds = sum(epoch["seconds"] for epoch in history)
    return {"name": name, "config": config_of(record.settings), "summary": record.summary, "seconds": seconds}


def _featured(scorer: DecodeScorer, location: ModelLocation, decoded: Path, options: ReportOptions) -> Featured:
    metric = scorer.metric_of(decoded, None)
    score, device = scorer.score(decoded, metric), choose_device(options.device)
    if location.published and options.utterances:
        raise AsrkitError(f"only a model trained here can be drawn on an utterance, and {location.shown} was not")
    chosen = scorer.set_name, score.utterances, options.utterances
    drawn = [] if location.published else inspect_utterances(scorer.workspace, location, *chosen, device)
    return Featured(f"{location.name}/{decoded.name}", score, scorer.summarise(score, metric), drawn)


def report(root: Path, options: ReportOptions) -> StageResult:
    """The model shown in detail is decoded first if need be. Models in training show their curves so far."""
    workspace = Workspace(root)
    set_name = options.set_name or workspace.held_out_set()
    scorer, decodes = DecodeScorer(workspace, set_name), fresh_decodes(workspace, set_name)
    # Before they are read, so that a change meanwhile shows.
    workspace.digests.inputs([workspace.data(set_name) / "text", *(path / "text" for path in decodes)])
    models = {directory.name: directory for directory in [*workspace.models(), *workspace.unfinished_models()]}
    featured = None
    if options.model or options.utterances or workspace.models() or not (models or decodes):
        location = workspace.open_model(options.model)
        models |= {} if location.published else {location.name: location.directory}
        if not (decoded := latest([path for path in decodes if path.parents[1].name == location.name])):
            decodes.append(decoded := decode(root, set_name, options.model, SearchOptions(), options.device).output)
        featured = _featured(scorer, location, decoded, options)

    histories = {name: _history(directory) for name, directory in models.items()}
    findings = Findings(
        title=workspace.root.name,
        set_name=set_name,
        models=[_model_row(name, directory, histories[name]) for name, directory in models.items()],
        histories={name: history for name, history in histories.items() if history},
        comparison=comparison_of(scorer, decodes, None, None) if decodes else None,
        featured=featured,
    )
    inputs = [workspace.data(set_name) / "text", *(path / "text" for path in decodes)]
    record = workspace.record("report", options._asdict(), inputs + [path / METRICS_FILE for path in models.values()])
    record.summary = {"set": set_name, "drawn": [item.id for item in featured.utterances] if featured else []}
    with locked(workspace.report_plots), replacing(workspace.report_plots, record) as plots:
        page = PageWriter(plots, options.plot_format, options.with_audio).render(findings)
        write_atomically(workspace.report_page, page.encode(errors="backslashreplace"))
    return StageResult(workspace.report_plots, {**record.summary, "page": str(workspace.report_page)}, skipped=False)
