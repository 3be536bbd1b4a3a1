"""Starting a model from another's weights."""

from collections.abc import Iterable, Sequence

import torch

from asrkit.config import Config, flat_settings
from asrkit.errors import AsrkitError, name_some
from asrkit.models.acoustic import AcousticModel
from asrkit.text.units import Units

_FREE_SETTINGS = (
    "features.storage",
    "model.dropout",
    "model.conv_dropout",
    "model.initial_range",
    "pretrained.learning_rate",
    "pretrained.noise",
)


def spells_all(units: Units, transcripts: Iterable[Sequence[str]]) -> bool:
    return all(token in units.ids for words in transcripts for token in units.spell(words))


def check_fit(earlier: AcousticModel, config: Config) -> None:
    """Its weights must mean the same in the new network. More pretrained layers may be unfrozen, but not fewer."""
    before, now = flat_settings(earlier.config), flat_settings(config)
    fixed = [key for key in now if key.startswith(("features.", "model.", "pretrained.")) and key not in _FREE_SETTINGS]
    if earlier.pretrained and earlier.pretrained.frozen_by(config.pretrained) <= earlier.pretrained.frozen:
        fixed.remove("pretrained.unfreeze")
    if changes := [f"{key}={before[key]}" for key in fixed if before[key] != now[key]]:
        raise AsrkitError(f"the model to start from has {name_some(changes)}, which the new one must keep")


def _output_layout(model: AcousticModel) -> tuple[object, ...]:
    return model.units.kind, model.topology.kind, model.topology.required, model.topology.has_filler


@torch.no_grad()
def transfer(earlier: AcousticModel, model: AcousticModel) -> None:
    """Everything below the output layer, and there the rows of the units that both have."""
    dropped = ("head.1.", "prior") + ("normalisation",) * bool(model.pretrained)
    weights = {name: tensor for name, tensor in earlier.state_dict().items() if not name.startswith(dropped)}
    model.load_state_dict(weights, strict=False)
    if _output_layout(earlier) == _output_layout(model):
        shared = [token for token in model.units.ids if token in earlier.units.ids]
        source, target = (
            torch.from_numpy(one.topology.columns[[one.units.blank, *map(one.units.ids.__getitem__, shared)]]).flatten()
            for one in (earlier, model)
        )
        for name in "head.1.weight", "head.1.bias":
            model.get_parameter(name)[target] = earlier.get_parameter(name)[source]
