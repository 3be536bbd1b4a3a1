"""All that resuming needs, in one safetensors file, so that a checkpoint is whole or absent."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import weights_of

Metrics = dict[str, Any]


@dataclass
class History:
    epochs: list[Metrics] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> Metrics:
        """The epoch with the lowest dev error; of equals, the latest, which has trained longest.

        CER is added to WER, because by WER alone a model that writes nothing beats one that nearly spells.
        """
        return min(reversed(self.epochs), key=lambda metrics: metrics["dev_error_rate"] + metrics.get("dev_cer", 0))


def save_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, history: History) -> None:
    groups = {"model": weights_of(model), "best": history.best_weights}
    groups |= {str(index): state for index, state in optimiser.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": tensor.cpu() for group, named in groups.items() for name, tensor in named.items()}
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, safetensors.torch.save(tensors, {"epochs": json.dumps(history.epochs)}))


def restore_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> History:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            epochs = json.loads(file.metadata()["epochs"])
            for key in file.keys():  # noqa: SIM118 (the file is not a dict)
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except safetensors.SafetensorError as error:
        raise AsrkitError(f"{path} is damaged ({error}); pass --overwrite to train from the start") from error
    model.load_state_dict(groups.pop("model"))
    history = History(epochs, groups.pop("best"))
    state = {int(index): tensors for index, tensors in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return history
