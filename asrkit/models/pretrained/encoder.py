"""A published encoder under a new head. Its frozen layers make features; any others are the model's front end."""

import math
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import safetensors.torch
import torch

from asrkit.config import PretrainedConfig
from asrkit.devices import choose_precision
from asrkit.errors import AsrkitError
from asrkit.features.store import Matrix
from asrkit.models.interface import Samples
from asrkit.models.pretrained.architecture import Shape, read_json
from asrkit.models.pretrained.checkpoint import read_weights
from asrkit.models.pretrained.dense import Weights
from asrkit.models.pretrained.files import PublishedFiles
from asrkit.models.pretrained.loading import load_network, published_weights
from asrkit.models.pretrained.network import Network, batch_seconds
from asrkit.records import Precision

_DESCRIPTION, _WEIGHTS = "encoder.json", "encoder.safetensors"  # in a model's directory


class _Description(msgspec.Struct):
    shape: Shape
    identity: str  # of the published weights, so that all models on them share their features


def _layer_number(name: str) -> int:
    """Of a Network's tensor: from 1, and 0 for the stem."""
    return int(found[1]) + 1 if (found := re.match(r"layers\.(\d+)", name)) else 0


class PretrainedEncoder:
    def __init__(
        self,
        description: _Description,
        config: PretrainedConfig,
        device: torch.device,
        sources: Sequence[Path],
        read: Callable[[int], Weights],
    ) -> None:
        """`read` gives the weights up to a layer, as far as `sources` hold them."""
        self.shape, self.identity, self._sources, self.read = description.shape, description.identity, sources, read
        depth = self.shape.num_hidden_layers
        usual = range(depth // 4, math.ceil(depth * 5 / 6) + 1)
        self.kept = sorted(set(config.layers or usual))  # the head reads these
        if self.kept[-1] > depth:
            raise AsrkitError(f"pretrained.layers has {self.kept[-1]}, but {config.encoder} has only {depth} layers")
        self.frozen = self.frozen_by(config)
        self.tuned = range(self.frozen + 1, self.kept[-1] + 1)
        # Features are the sum of these, if there are any, and then the first tuned layer's input, if there is one.
        self.summed = [layer for layer in self.kept if layer <= self.frozen]
        self.dimension = (bool(self.summed) + bool(self.tuned)) * self.shape.hidden_size
        self.device = device
        self.precision: Precision = "auto"
        self._network: Network | None = None
        self._loading = threading.Lock()

    def frozen_by(self, config: PretrainedConfig) -> int:
        """The highest layer that is not tuned. Those above the highest that the head reads are never run."""
        return 0 if config.unfreeze == "all" else max(0, self.kept[-1] - config.unfreeze)

    @property
    def batch_seconds(self) -> float:
        return batch_seconds(self.shape, self.device)

    @classmethod
    def of(
        cls, files: PublishedFiles, identity: str, config: PretrainedConfig, device: torch.device
    ) -> PretrainedEncoder:
        description = _Description(files.shape, identity)
        return cls(description, config, device, files.weights, lambda layers: published_weights(files, layers, False))

    @classmethod
    def load(cls, directory: Path, config: PretrainedConfig, device: torch.device) -> PretrainedEncoder:
        def read(layers: int) -> Weights:
            weights = read_weights([directory / _WEIGHTS])
            return {name: tensor for name, tensor in weights.items() if _layer_number(name) <= layers}

        description = read_json((directory / _DESCRIPTION).resolve(strict=True), _Description)
        return cls(description, config, device, [directory / _WEIGHTS], read)

    def copy_tuned_layers(self, layers: torch.nn.Module) -> None:
        """Into modules named by their numbers."""
        for name, tensor in (self.read(self.kept[-1]) if self.tuned else {}).items():
            if (number := _layer_number(name)) > self.frozen:
                layers.get_parameter(f"{number}.{name.split('.', 2)[2]}").data.copy_(tensor)

    def save(self, directory: Path) -> None:
        """The frozen layers travel with the model, which then needs neither the Hub nor its cache."""
        (directory / _DESCRIPTION).write_bytes(msgspec.json.encode(_Description(self.shape, self.identity)))
        weights = {name: tensor.contiguous() for name, tensor in self.read(self.frozen).items()}
        (directory / _WEIGHTS).write_bytes(safetensors.torch.save(weights))

    def features(self, waveforms: Sequence[Samples]) -> list[Matrix]:
        """Each one's (frames, dimension)."""
        with self._loading:
            if self._network is None:
                source = self._sources, lambda: self.read(self.frozen)
                precision = choose_precision(self.precision, self.device)
                self._network = load_network(self.shape, self.frozen, False, *source, self.device, precision)
        return [rows.numpy() for rows in self._network.run(waveforms, self.summed, bool(self.tuned))]
