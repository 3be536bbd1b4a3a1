"""All that resuming needs, in one safetensors file, so that a checkpoint is whole or absent."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import weights_of
from asrkit.training.given_paths import Bounds

Metrics = dict[str, Any]


@dataclass
class History:
    epochs: list[Metrics] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    averaged: dict[str, Tensor] = field(default_factory=dict)  # the running mean of the weights, if one is kept
    realigned: dict[str, Bounds] = field(default_factory=dict)  # of Viterbi training's current round

    @property
    def best(self) -> Metrics:
        """The epoch with the lowest dev error; of equals, the latest, which has trained longest.

        CER is added to WER, because by WER alone a model that writes nothing beats one that nearly spells.
        """
        return min(reversed(self.epochs), key=lambda metrics: metrics["dev_error_rate"] + metrics.get("dev_cer", 0))


def save_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, history: History) -> None:
    groups = {"model": weights_of(model), "best": history.best_weights, "averaged": history.averaged}
    groups |= {str(index): state for index, state in optimiser.state_dict()["state"].items()}
    if history.realigned:
        groups["realigned"] = {"bounds": torch.from_numpy(np.concatenate(list(history.realigned.values())))}
    sizes = {key: len(bounds) for key, bounds in history.realigned.items()}
    metadata = {"epochs": json.dumps(history.epochs), "realigned": json.dumps(sizes)}
    tensors = {f"{group}/{name}": tensor.cpu() for group, named in groups.items() for name, tensor in named.items()}
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def restore_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> History:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            epochs = json.loads(file.metadata()["epochs"])
            sizes = json.loads(file.metadata().get("realigned", "{}"))
            for key in file.keys():  # noqa: SIM118 (the file is not a dict)
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except safetensors.SafetensorError as error:
        raise AsrkitError(f"{path} is damaged ({error}); pass --overwrite to train from the start") from error
    model.load_state_dict(groups.pop("model"))
    history = History(epochs, groups.pop("best"), groups.pop("averaged", {}))
    if sizes:
        pieces = groups.pop("realigned")["bounds"].split(list(sizes.values()))
        history.realigned = {key: piece.numpy() for key, piece in zip(sizes, pieces, strict=True)}
    state = {int(index): tensors for index, tensors in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return history
