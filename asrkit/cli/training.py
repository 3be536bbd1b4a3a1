"""The `features` and `train` commands."""

from pathlib import Path

from click import command, option

from asrkit.cli import options
from asrkit.cli.options import examples
from asrkit.cli.output import emit_stage
from asrkit.shards import Shard
lazy from asrkit.config import load_config
lazy from asrkit.console import is_silenced
lazy from asrkit.experiment import Experiment
lazy from asrkit.stages.features import compute_features
lazy from asrkit.stages.train import train as train_model
lazy from asrkit.stages.train_settings import training_settings


@command(epilog=examples("features exp/timit features.kind=mfcc features.deltas=2"))
@options.exp
@options.overrides
@options.config
@options.any_set
@options.shard
@options.device
@options.as_json
def features(
    exp: Path,
    overrides: tuple[str, ...],
    config: str | None,
    set_name: str | None,
    shard: Shard | None,
    device: str,
    as_json: bool,
) -> None:
    """Compute filterbanks, MFCCs or an encoder's outputs. Later stages do this themselves where it is missing."""
    settings = load_config(config or Experiment(exp).default_preset(), overrides)
    emit_stage(compute_features(exp, settings, set_name, device, shard), as_json)


@command(epilog=examples("train exp/timit -c bilstm training.epochs=30", "train exp/mine -c pretrained"))
@options.exp
@options.overrides
@options.config
@option("--name", metavar="NAME", help="The model's name.", show_default="CONFIG's name")
@option(
    "--from",
    "start_from",
    type=options.NAME_OR_PATH,
    metavar="M",
    help="Start from a model trained here, with its settings.",
)
@option("--overwrite", is_flag=True, help="Replace a model of this name that is finished, or was started differently.")
@option("--tensorboard", is_flag=True, help="Also write the metrics for TensorBoard.")
@options.device
@options.as_json
def train(
    exp: Path,
    overrides: tuple[str, ...],
    config: str | None,
    name: str | None,
    start_from: str | None,
    overwrite: bool,
    tensorboard: bool,
    device: str,
    as_json: bool,
) -> None:
    """Train a model, keeping its best epoch on dev. The same command resumes a run that was stopped."""
    # Before torch loads, so that a typo is reported at once.
    settings, default_name = training_settings(exp, config, overrides, start_from)
    result = train_model(exp, settings, name or default_name, device, overwrite, tensorboard)
    if not is_silenced():
        emit_stage(result, as_json)
