"""The settings that `train` is given: a configuration and overrides, on top of any model that it starts from."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from asrkit.config import Config, PretrainedConfig, load_config, stored_config
from asrkit.errors import AsrkitError
from asrkit.experiment import Experiment, ModelLocation

_LATER_RATE = 0.3  # of the learning rate that the first model had


def starting_model(experiment: Experiment, wanted: str) -> ModelLocation:
    location = experiment.find_model(wanted)
    if location.published:
        raise AsrkitError(
            f"{wanted} was not trained here; to build on it, use -c pretrained pretrained.encoder={wanted}"
        )
    return location


def holds_dev_out(experiment: Experiment, trained_on: Sequence[str]) -> bool:
    """Whether a model that trains on these sets can be judged on the dev set."""
    return "dev" in experiment.sets() and "dev" not in trained_on


def training_settings(
    root: Path, source: str | None, overrides: Sequence[str], start_from: str | None
) -> tuple[Config, str]:
    """Also returns the model's default name."""
    experiment = Experiment(root)
    source = source or experiment.default_preset()
    config, name = load_config(source, overrides), "_".join(Path(source or "default").stem.split())
    if not (start_from := start_from or config.training.start_from):
        return config, name
    location = starting_model(experiment, start_from)
    earlier = stored_config(location.directory)
    training = replace(earlier.training, learning_rate=_LATER_RATE * earlier.training.learning_rate)
    config = load_config(source, overrides, replace(earlier, training=training))
    config = replace(config, training=replace(config.training, start_from=start_from))
    return config, f"from-{location.name}"


def check_settings(experiment: Experiment, config: Config, name: str) -> None:
    """Those that depend on one another."""
    for kind in "waveform", "pretrained":
        if (config.features.kind == kind) != (config.model.front_end == kind):
            raise AsrkitError(f"features.kind={kind} and model.front_end={kind} go together; -c {kind} sets both")
    if config.features.kind != "pretrained" and config.pretrained != PretrainedConfig():
        raise AsrkitError("the pretrained settings go with -c pretrained")
    if config.features.kind == "pretrained" and config.features.normalise != "none":
        raise AsrkitError("a pretrained encoder normalises for itself, so set features.normalise=none")
    if len(set(sets := config.training.sets)) < len(sets):
        raise AsrkitError(f"training.sets names a set twice: {', '.join(sets)}")
    start_from = config.training.start_from
    if start_from and starting_model(experiment, start_from).directory == experiment.model(name):
        raise AsrkitError(f"{name} is the model to start from; give the new one another --name")
