"""The model that training starts with."""

from collections.abc import Sequence

import torch

from asrkit.config import Config
from asrkit.console import warn
from asrkit.errors import name_some
from asrkit.models.acoustic import AcousticModel, load_model
from asrkit.records import SPACE
from asrkit.stages.features import open_encoder
from asrkit.stages.train_settings import starting_model
from asrkit.stages.workspace import Workspace
from asrkit.text.inventory import NO_INVENTORY
from asrkit.text.units import learn_units
from asrkit.training.transfer import check_fit, spells_all, transfer


def new_model(
    workspace: Workspace, config: Config, transcripts: Sequence[Sequence[str]], device: torch.device
) -> AcousticModel:
    """With random weights, but for those of a pretrained encoder or of the model that it starts from."""
    kind, earlier, encoder = config.units.kind, None, None
    assert kind != "auto"
    if config.training.start_from:
        directory = starting_model(workspace, config.training.start_from).directory
        earlier = load_model(directory, torch.device("cpu"))
        check_fit(earlier, config)
        encoder = earlier.pretrained and earlier.pretrained.load(directory, config.pretrained, device)
    elif config.features.kind == "pretrained":
        encoder = open_encoder(workspace, config, device)
    keeps_units = earlier and earlier.config.units == config.units and spells_all(earlier.units, transcripts)
    inventory = workspace.inventory if kind == "characters" else NO_INVENTORY
    if earlier and keeps_units and set(inventory.units) in (set(), set(earlier.units.inventory.units)):
        units = earlier.units
    else:
        units = learn_units(kind, transcripts, config.units.size, inventory)
    if inventory.units and (unlisted := sorted(units.ids.keys() - {SPACE, *inventory.units})):
        warn(f"these characters are not in {workspace.units_file}, so each is a unit too: {name_some(unlisted)}")
    torch.manual_seed(config.training.seed)
    model = AcousticModel(config, units, encoder)
    if encoder:
        encoder.copy_tuned_layers(model.front_end.get_submodule("tuned"))
    if earlier:
        transfer(earlier, model)
    return model
