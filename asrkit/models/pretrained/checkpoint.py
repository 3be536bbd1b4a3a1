"""A published model's tensors, by name. Nothing in its files can run code."""

import pickle
from collections.abc import Iterable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from asrkit.errors import AsrkitError
from asrkit.models.pretrained.dense import Weights


def read_weights(paths: Iterable[Path]) -> Weights:
    """Later files replace tensors of earlier ones, as a language's adapter does. They are mapped, not copied."""
    weights: Weights = {}
    for path in paths:
        try:
            is_pickle = path.suffix == ".bin"
            found = torch.load(path, "cpu", weights_only=True) if is_pickle else safetensors.torch.load_file(path)
        except pickle.UnpicklingError as error:
            raise AsrkitError(f"{path} is damaged, or holds more than tensors and could run code") from error
        except OSError, MemoryError:
            raise
        except Exception as error:  # a damaged pickle fails with any class of error
            raise AsrkitError(f"{path} is damaged ({error}); delete it and get it again") from error
        if not isinstance(found, dict) or not all(isinstance(k, str) and isinstance(found[k], Tensor) for k in found):
            raise AsrkitError(f"{path} holds something other than named tensors; save the model with save_pretrained")
        weights |= found
    return weights


class Checkpoint:
    """The tensors whose names start with a prefix, in float32."""

    def __init__(self, weights: Weights, prefix: str = "") -> None:
        self._weights, self._prefix = weights, prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._weights

    def __getitem__(self, name: str) -> Tensor:
        return self._weights[self._prefix + name].float()

    def under(self, name: str) -> Checkpoint:
        return Checkpoint(self._weights, f"{self._prefix}{name}.")

    def layer(self, name: str, scale: float = 1.0) -> Weights:
        """Its weight and its bias, which is zero if it has none."""
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else torch.zeros(len(weight))
        return {"weight": weight, "bias": bias} if scale == 1 else {"weight": weight * scale, "bias": bias * scale}

    def convolution(self, name: str) -> Weights:
        """As a Dense takes it: (outputs, taps * inputs)."""
        layer = self.layer(name)
        return layer | {"weight": layer["weight"].transpose(1, -1).flatten(1)}

    def projections(self, head_size: int) -> Weights:
        """Queries, keys and values as one layer."""
        parts = self.layer("q_proj", head_size**-0.5), self.layer("k_proj"), self.layer("v_proj")
        return {name: torch.cat([part[name] for part in parts]) for name in ("weight", "bias")}


def named(modules: dict[str, Weights | Tensor]) -> Weights:
    """{"up": {"weight": w}} gives {"up.weight": w}."""
    flat: Weights = {}
    for name, value in modules.items():
        flat |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return flat
