"""`train`: train a model on the train set, choosing its best epoch on dev."""

from collections.abc import Sized
from pathlib import Path

import msgspec
import torch

from asrkit.config import Config, config_of, flat_settings
from asrkit.console import inform
from asrkit.corpora.splits import split
from asrkit.devices import choose_device, describe
from asrkit.errors import AsrkitError, name_some, name_with_reasons
from asrkit.experiment import DEV_UTTERANCES, METRICS_FILE, SNAPSHOTS
from asrkit.formats.ctm import read_ctm
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import write_table
from asrkit.models.acoustic import save_model
from asrkit.records import Summary, Transcripts
from asrkit.stage_record import RECORD_NAME, StageRecord, discard, locked, read_record, write_record
from asrkit.stages.features import encoder_files, open_features
from asrkit.stages.new_model import new_model
from asrkit.stages.train_settings import check_settings, starting_model
from asrkit.stages.workspace import UNFINISHED_RECORD, StageResult, Workspace, up_to_date, warn_left_out
from asrkit.training.checks import dev_metric
from asrkit.training.defaults import with_defaults, with_noise
from asrkit.training.examples import DevSet, TrainingSet, make_examples
from asrkit.training.given_times import with_given_times, with_given_variants
from asrkit.training.loop import Trainer

_CHECKPOINT = "checkpoints/last.safetensors"


def _given_alignment(workspace: Workspace, config: Config) -> Path | None:
    start = config.criterion.start
    if start == "uniform":
        return None
    if start == "reference":
        path = workspace.reference_times("train", of_phones=config.units.kind == "phones")
        missing = "this corpus has no reference times"
    else:
        path = (workspace.root / start if (workspace.root / start).exists() else Path(start).expanduser()).resolve()
        missing = f"there is no file {start}"
    if not path.is_file():
        raise AsrkitError(
            f"{missing}; set criterion.alignment to a CTM file, such as the align/MODEL/train/phones.ctm "
            "that `asrkit align --set train --plain` writes"
        )
    return path


def _wanted_record(workspace: Workspace, config: Config) -> StageRecord:
    as_phones = config.units.kind == "phones"
    inputs = [workspace.phones_file, workspace.phone_map_file] if as_phones else []
    for name in ("train", "dev") if "dev" in workspace.sets() else ("train",):
        inputs += workspace.audio_files(name) + workspace.transcript_files(name, as_phones)
    inputs += filter(None, [_given_alignment(workspace, config), workspace.data("dev") / "utt2spk"])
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


def _set_dev_aside(workspace: Workspace, transcripts: Transcripts, config: Config) -> Transcripts:
    """Move part of the training transcripts to a dev set."""
    usable = [utterance for utterance in workspace.utterances("train") if utterance.id in transcripts]
    sets, grouping = split(usable, {"dev": config.training.dev_share})
    inform(f"There is no dev set, so {len(sets['dev'])} training utterances are set aside, by {grouping}.")
    return {utterance.id: transcripts.pop(utterance.id) for utterance in sets["dev"]}


def _require_some(usable: Sized, left_out: dict[str, str]) -> None:
    if not len(usable):
        raise AsrkitError(f"no training utterance can be used: {name_with_reasons(left_out)}")


def _set_up(workspace: Workspace, config: Config, device: torch.device) -> tuple[Trainer, dict[str, str]]:
    """A trainer with a new model, and why any training utterance is left out."""
    as_phones, has_dev = config.units.kind == "phones", "dev" in workspace.sets()
    transcripts, left_out = workspace.transcripts("train", as_phones)
    _require_some(transcripts, left_out)
    inventory = [workspace.phone_inventory] if as_phones else []
    model = new_model(workspace, config, [*transcripts.values(), *inventory], device)
    if has_dev:
        references, unscored = workspace.transcripts("dev", as_phones)
        warn_left_out(unscored, "dev")
    else:
        references = _set_dev_aside(workspace, transcripts, config)
    if not any(references.values()):
        raise AsrkitError("the dev set holds no words, so no epoch can be chosen as the best")

    store = open_features(workspace, model, "train")
    dev_store = open_features(workspace, model, "dev") if has_dev else store
    if not config.training.start_from:
        model.fit_normalisation(store)
    features, dev_features = model.inputs_from(store), model.inputs_from(dev_store)
    given = read_ctm(alignment) if (alignment := _given_alignment(workspace, config)) else None
    if given and model.units.kind == "phones" and not workspace.has_phones("train"):
        transcripts = with_given_variants(transcripts, given, model.units)
    examples, unfit = make_examples(model, features, transcripts)
    left_out |= unfit
    if given is not None:
        examples, untimed = with_given_times(examples, transcripts, given, model)
        left_out |= untimed
    _require_some(examples, left_out)
    warn_left_out(left_out, "training")
    if sum(reason.startswith("too short") for reason in unfit.values()) > len(examples) / 10:
        inform("A lower model.stride, or units.kind=bpe, would let more of them in.")
    dev = DevSet(dev_features, make_examples(model, dev_features, references)[0], references, workspace.phone_map)
    return Trainer(model.to(device), TrainingSet(features, examples), dev), left_out


def _run(trainer: Trainer, directory: Path) -> Summary:
    model = trainer.model
    parameters = sum(tensor.numel() for tensor in model.parameters())
    precision = "bfloat16" if trainer.in_bfloat16 else "float32"
    inform(
        f"Training {directory.name} on {describe(model.device)} in {precision}: {parameters:,} parameters, "
        f"{len(model.units.ids)} units ({model.units.kind}), {len(trainer.training.examples)} utterances."
    )
    history = trainer.run(directory / _CHECKPOINT, directory / METRICS_FILE, directory / SNAPSHOTS)
    save_model(model, directory)
    return {
        "model": directory.name,
        "device": str(model.device),
        "parameters": parameters,
        "epochs": trainer.epochs,
        "best_epoch": history.best["epoch"],
        "metric": dev_metric(model),
        "dev_error_rate": history.best["dev_error_rate"],
        "cudnn_share": sum(epoch["cudnn_share"] for epoch in history.epochs) / trainer.epochs,
    }


def _refuse_other_model(directory: Path, wanted: StageRecord) -> None:
    if (directory / RECORD_NAME).exists():
        raise _refusal(directory, read_record(directory), wanted)
    if not (directory / UNFINISHED_RECORD).exists():
        if any(directory.glob("[!.]*")):
            raise _refusal(directory, None, wanted)
    elif (directory / _CHECKPOINT).exists():
        started = read_record(directory, UNFINISHED_RECORD)
        if started.fingerprint != wanted.fingerprint:
            raise _refusal(directory, started, wanted)


def train(root: Path, config: Config, name: str, device_name: str = "auto", overwrite: bool = False) -> StageResult:
    """An unfinished model of this name resumes. One with other settings or data is replaced only on request."""
    workspace, device = Workspace(root), choose_device(device_name)
    check_settings(workspace, config, name)
    config = with_defaults(config, workspace.has_phones("train"))
    if config.features.kind == "pretrained":
        config = with_noise(config, sum(workspace.durations("train").values()))
    directory, record = workspace.model(name), _wanted_record(workspace, config)
    with locked(directory):
        if not overwrite:
            _adopt_equal_fingerprint(directory, record)
            if result := up_to_date(directory, record):
                return result
            _refuse_other_model(directory, record)
        trainer, left_out = _set_up(workspace, config, device)
        if overwrite or not (directory / _CHECKPOINT).exists():
            discard(directory)
        directory.mkdir(exist_ok=True)
        write_record(directory, record, UNFINISHED_RECORD)
        write_table(directory / "left_out", left_out)
        has_dev = "dev" in workspace.sets()
        if not has_dev:
            write_lines(directory / DEV_UTTERANCES, sorted(trainer.dev.references))
        notes = workspace.notes("dev" if has_dev else "train")
        for note in notes:
            inform(note)
        record.summary = {**_run(trainer, directory), "left_out": len(left_out), "notes": notes}
        write_record(directory, record)
        (directory / UNFINISHED_RECORD).unlink()
    return StageResult(directory, record.summary, skipped=False)
