"""`train`: train a model, choosing its best epoch on dev."""

from pathlib import Path

import msgspec

from asrkit.config import Config, config_of, flat_settings
from asrkit.console import inform
from asrkit.devices import describe, has_fast_bfloat16, reuse_between_steps
from asrkit.errors import AsrkitError, name_some
from asrkit.experiment import DEV_UTTERANCES, METRICS_FILE, SNAPSHOTS
from asrkit.formats.atomic import remove_partials
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import write_table
from asrkit.models.acoustic import save_model
from asrkit.records import Summary
from asrkit.shards import WHOLE
from asrkit.stage_record import (
    RECORD_NAME,
    StageRecord,
    discard,
    locked,
    read_record,
    require_steady_inputs,
    write_record,
)
from asrkit.stages.features import encoder_files
from asrkit.stages.train_settings import check_settings, starting_model
from asrkit.stages.training_data import Prepared, TrainingData
from asrkit.stages.workspace import UNFINISHED_RECORD, StageResult, Workspace, up_to_date
from asrkit.training.checks import dev_metric
from asrkit.training.defaults import with_defaults, with_noise
from asrkit.training.examples import require_some_short
from asrkit.training.loop import Files, Trainer
from asrkit.training.monitor import tensorboard_writer
from asrkit.training.sizing import Sizing, choose_sizing
from asrkit.training.workers import Team, joined_team

_CHECKPOINT, _EVENTS = "checkpoints/last.safetensors", "tensorboard"


def _wanted_record(data: TrainingData) -> StageRecord:
    workspace, config, inputs = data.workspace, data.config, data.files()
    if config.training.start_from:
        inputs += starting_model(workspace, config.training.start_from).files
    elif config.features.kind == "pretrained" and not (encoder := encoder_files(config)).is_from_hub:
        inputs += encoder.identifying
    return workspace.record("train", msgspec.to_builtins(config), inputs)


def _adopt_equal_fingerprint(directory: Path, wanted: StageRecord) -> None:
    """A record from before some setting existed has another fingerprint, though it describes the same model."""
    for name in RECORD_NAME, UNFINISHED_RECORD:
        if (directory / name).exists():
            earlier = read_record(directory, name)
            if (config_of(earlier.settings), earlier.inputs) == (config_of(wanted.settings), wanted.inputs):
                wanted.fingerprint = earlier.fingerprint
            return


def _refusal(directory: Path, earlier: StageRecord | None, wanted: StageRecord) -> AsrkitError:
    cause = "holds other files"
    if earlier:
        before, now = (flat_settings(config_of(record.settings)) for record in (earlier, wanted))
        changes = [f"{key} was {before[key]}" for key in now if before[key] != now[key]]
        changes = changes or [
            f"{key} has changed" for key in wanted.inputs if earlier.inputs.get(key) != wanted.inputs[key]
        ]
        cause = f"was trained differently ({name_some(changes)})"
    return AsrkitError(f"{directory} {cause}; give the new model another --name, or pass --overwrite")


def _stopped_run(directory: Path, wanted: StageRecord, overwrite: bool) -> StageRecord | None:
    """The record of the run to resume, if there is one. Anything else that would be lost is refused."""
    is_finished, is_started = ((directory / name).exists() for name in (RECORD_NAME, UNFINISHED_RECORD))
    can_resume = is_started and not is_finished and (directory / _CHECKPOINT).exists()
    started = read_record(directory, UNFINISHED_RECORD) if can_resume else None
    if started and started.fingerprint == wanted.fingerprint:
        return started
    if not overwrite and (is_finished or started or (not is_started and any(directory.glob("[!.]*")))):
        raise _refusal(directory, read_record(directory) if is_finished else started, wanted)
    return None


def _sizing(prepared: Prepared, team: Team, stopped: StageRecord | None) -> Sizing:
    if not (stopped and "sizing" in stopped.summary):
        return choose_sizing(prepared.model, prepared.training, team)
    sizing = msgspec.convert(stopped.summary["sizing"], Sizing)
    is_emulated = sizing.precision == "bfloat16" and not has_fast_bfloat16(team.device)
    if is_emulated and prepared.model.config.training.precision == "auto":
        inform("This run began in bfloat16, which this machine lacks, so it goes on in float32.")
        sizing.precision = "float32"
    return sizing


def _start(
    data: TrainingData, directory: Path, record: StageRecord, team: Team, overwrite: bool
) -> tuple[Prepared, Sizing]:
    """Make the directory ready. Nothing in it is touched until the settings have proved usable."""
    stopped = _stopped_run(directory, record, overwrite)
    require_some_short({name: data.workspace.durations(name) for name in data.sets})
    prepared = data.prepare(team.device)
    require_steady_inputs(directory, record)  # from here on it holds its data, whatever happens to the files
    sizing = _sizing(prepared, team, stopped)
    if not stopped:
        discard(directory)
    directory.mkdir(exist_ok=True)
    for folder in (directory / _CHECKPOINT).parent, directory / SNAPSHOTS:
        remove_partials(folder)
    record.summary = {"sizing": msgspec.to_builtins(sizing)}
    write_record(directory, record, UNFINISHED_RECORD)
    write_table(directory / "left_out", prepared.left_out)
    if not data.has_dev:
        write_lines(directory / DEV_UTTERANCES, sorted(prepared.dev.references))
    return prepared, sizing


def _run(prepared: Prepared, sizing: Sizing, team: Team, directory: Path, tensorboard: bool) -> Summary:
    model, training, dev, left_out = prepared
    parameters = sum(tensor.numel() for tensor in model.parameters())
    where = describe(team.device) + f" in each of {team.size} processes," * (team.size > 1)
    inform(
        f"Training {directory.name} on {where} in {sizing.precision}: {parameters:,} parameters, "
        f"{len(model.units.ids)} units ({model.units.kind}), {len(training.examples)} utterances."
    )
    parts = f", each in {sizing.batch_parts} parts" * (sizing.batch_parts > 1)
    inform(f"{sizing.epochs} epochs, in batches of {sizing.batch_seconds:.0f} s{parts}.")
    trainer, events = Trainer(model, training, dev, sizing, team), directory / _EVENTS if tensorboard else None
    history = trainer.run(Files(directory / _CHECKPOINT, directory / METRICS_FILE, directory / SNAPSHOTS, events))
    return {
        "model": directory.name,
        "device": str(model.device),
        "parameters": parameters,
        "epochs": sizing.epochs,
        "sizing": msgspec.to_builtins(sizing),
        "best_epoch": history.best["epoch"],
        "metric": dev_metric(model),
        "dev_error_rate": history.best["dev_error_rate"],
        "cudnn_share": sum(epoch["cudnn_share"] for epoch in history.epochs) / sizing.epochs,
        "left_out": len(left_out),
        "notes": [
            f"The model writes nothing. The likely cause: {cause}." for cause in [trainer.cause_of_blanks] if cause
        ],
    }


def _lead(data: TrainingData, directory: Path, team: Team, overwrite: bool, tensorboard: bool) -> StageResult:
    record = _wanted_record(data)
    with locked(directory):
        if not overwrite:
            _adopt_equal_fingerprint(directory, record)
            if result := up_to_date(directory, record):
                (directory / UNFINISHED_RECORD).unlink(missing_ok=True)
                team.gathered(None)
                return result
        prepared, sizing = _start(data, directory, record, team, overwrite)
        team.gathered(sizing)
        if team.size > 1:  # wait until the others have read the data too
            team.gathered(None)
            require_steady_inputs(directory, record)
        for note in (notes := data.workspace.notes(data.dev_source)):
            inform(note)
        record.summary = _run(prepared, sizing, team, directory, tensorboard)
        record.summary["notes"] += notes
        save_model(prepared.model, directory)
        write_record(directory, record)
        (directory / UNFINISHED_RECORD).unlink()
    return StageResult(directory, record.summary, skipped=False)


def train(
    root: Path, config: Config, name: str, device_name: str = "auto", overwrite: bool = False, tensorboard: bool = False
) -> StageResult:
    """An unfinished model of this name resumes. One with other settings or data is replaced only on request."""
    if tensorboard:
        tensorboard_writer()
    reuse_between_steps()
    with joined_team(device_name) as team:
        workspace = Workspace(root, None if team.leads else WHOLE)
        check_settings(workspace, config, name)
        sets = config.training.sets
        config = with_defaults(config, all(map(workspace.has_phones, sets)))
        if config.features.kind == "pretrained":
            config = with_noise(config, sum(sum(workspace.durations(set_name).values()) for set_name in sets))
        data, directory = TrainingData(workspace, config), workspace.model(name)
        if team.leads:
            return _lead(data, directory, team, overwrite, tensorboard)
        sizing: Sizing | None = team.gathered(None)[0]
        if not sizing:
            return StageResult(directory, {}, skipped=True)
        prepared = data.prepare(team.device)
        team.gathered(None)
        return StageResult(directory, _run(prepared, sizing, team, directory, False), skipped=False)
