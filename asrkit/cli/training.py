"""The `features` and `train` commands."""

from typing import Annotated

import typer
from typer import Option

from asrkit.cli.options import (
    DEFAULT_DEVICE,
    AsJson,
    ConfigSource,
    Device,
    Exp,
    OneShard,
    Overrides,
    examples,
)
from asrkit.cli.output import emit_stage
from asrkit.console import is_silenced
lazy from asrkit.config import load_config
lazy from asrkit.experiment import Experiment
lazy from asrkit.stages.features import compute_features
lazy from asrkit.stages.train import train as train_model
lazy from asrkit.stages.train_settings import training_settings

app = typer.Typer()


@app.command(epilog=examples("features exp/timit features.kind=mfcc features.deltas=2"))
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


@app.command(epilog=examples("train exp/timit -c bilstm training.epochs=30", "train exp/mine -c pretrained"))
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
