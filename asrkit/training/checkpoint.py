"""All that resuming needs, in one safetensors file, so that a checkpoint is whole or absent."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import weights_of
from asrkit.training.given_paths import Bounds
from asrkit.training.learner import Learner
from asrkit.training.optimisation import Optimiser

Metrics = dict[str, Any]


@dataclass
class Tally:
    """Of the epoch under way."""

    batches: int = 0
    loss: float = 0.0
    labels: int = 0
    on_cudnn: int = 0  # utterances
    skipped: int = 0  # batches
    bad_in_a_row: int = 0
    learning_rate: float = 0.0  # the latest
    seconds: float = 0.0

    @property
    def mean_loss(self) -> float:
        return self.loss / max(1, self.labels)


@dataclass
class History:
    epochs: list[Metrics] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    averaged: dict[str, Tensor] = field(default_factory=dict)  # the running mean of the weights, if one is kept
    realigned: dict[str, Bounds] = field(default_factory=dict)  # of Viterbi training's current round

    @property
    def best(self) -> Metrics:
        """The epoch with the lowest dev error; of equals, the latest, which has trained longest.

        CER is added to WER, because by WER alone a model that writes nothing beats one that nearly spells.
        """
        return min(reversed(self.epochs), key=lambda metrics: metrics["dev_error_rate"] + metrics.get("dev_cer", 0))


def save_checkpoint(path: Path, learner: Learner, optimiser: Optimiser, history: History) -> None:
    groups = {"model": weights_of(learner.model), "best": history.best_weights, "averaged": history.averaged}
    groups |= {str(index): state for index, state in enumerate(optimiser.adam.states.values())}
    groups["muon"] = {str(index): momentum for index, momentum in enumerate(optimiser.muon.momenta)}
    groups["phone_head"] = weights_of(learner.phone_head) if learner.phone_head else {}
    if history.realigned:
        groups["realigned"] = {"bounds": torch.from_numpy(np.concatenate(list(history.realigned.values())))}
    sizes = {key: len(bounds) for key, bounds in history.realigned.items()}
    metadata = {"epochs": json.dumps(history.epochs), "realigned": json.dumps(sizes)}
    metadata["tally"] = json.dumps(asdict(history.tally))
    tensors = {f"{group}/{name}": tensor.cpu() for group, named in groups.items() for name, tensor in named.items()}
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def _restore(path: Path, learner: Learner, optimiser: Optimiser) -> History:
    groups: dict[str, dict[str, Tensor]] = {}
    with safetensors.safe_open(path, "pt") as file:
        epochs = json.loads(file.metadata()["epochs"])
        sizes = json.loads(file.metadata().get("realigned", "{}"))
        tally = Tally(**json.loads(file.metadata().get("tally", "{}")))
        for key in file.keys():  # noqa: SIM118 (the file is not a dict)
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    expected = {name: tensor.shape for name, tensor in learner.model.state_dict().items()}
    if {name: tensor.shape for name, tensor in groups["model"].items()} != expected:
        raise ValueError("it holds another network's weights")
    learner.model.load_state_dict(groups.pop("model"))
    if learner.phone_head:
        learner.phone_head.load_state_dict(groups.pop("phone_head"))
    for index, momentum in groups.pop("muon", {}).items():
        optimiser.muon.momenta[int(index)].copy_(momentum)
    history = History(epochs, tally, groups.pop("best", {}), groups.pop("averaged", {}))
    if sizes:
        pieces = groups.pop("realigned")["bounds"].split(list(sizes.values()))
        history.realigned = {key: piece.numpy() for key, piece in zip(sizes, pieces, strict=True)}
    states = list(optimiser.adam.states.values())
    for index, saved in groups.items():
        for name, tensor in states[int(index)].items():
            tensor.copy_(saved[name])
    return history


def restore_checkpoint(path: Path, learner: Learner, optimiser: Optimiser) -> History:
    try:
        return _restore(path, learner, optimiser)
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise AsrkitError(f"{path} is damaged ({error}); delete it to train from the start") from error
