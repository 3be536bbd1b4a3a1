"""A published network, or the lower part of one, in the precision that suits the device."""

from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from itertools import compress
from types import ModuleType

import torch
from torch import Tensor, nn

from asrkit.devices import has_fast_bfloat16
from asrkit.models.interface import Samples
from asrkit.models.pretrained.architecture import Shape
from asrkit.models.pretrained.attention import Packing
from asrkit.models.pretrained.checkpoint import named
from asrkit.models.pretrained.dense import Dense, Int8Dense, Weights
from asrkit.records import Precision

_BATCH_ROWS = {"cpu": 800, "cuda": 16_000}  # enough to repay reading the weights, or to fill a GPU
_EXAMPLE_ROWS = 128  # of each call, when 8-bit layers are fitted


def family_of(shape: Shape) -> ModuleType:
    """The module with its Stem, Layer and head, and the functions that find their weights in a checkpoint."""
    return import_module(f"asrkit.models.pretrained.{shape.__struct_config__.tag}")


def converted(weights: Weights, shape: Shape, layers: int, has_head: bool) -> Weights:
    """From a published checkpoint to a Network's weights. A KeyError names a missing tensor."""
    family = family_of(shape)
    parts = {f"layers.{index}": family.layer_weights(weights, shape, index) for index in range(layers)}
    parts |= {"head": family.head_weights(weights, shape)} if has_head else {}
    return named({"stem": family.stem_weights(weights, shape), **parts})


def batch_seconds(shape: Shape, device: torch.device) -> float:
    return _BATCH_ROWS[device.type] * shape.hop / shape.sampling_rate


def normalised(rows: Tensor) -> Tensor:
    return nn.functional.layer_norm(rows, rows.shape[-1:])


class Network(nn.Module):
    """Its weights are unset until they are loaded."""

    def __init__(self, shape: Shape, layers: int, outputs: int | None = None) -> None:
        super().__init__()
        family = family_of(shape)
        self.shape, self.stem = shape, family.Stem(shape)
        self.layers = nn.ModuleList(family.Layer(shape) for _ in range(layers))
        self.outputs, self.head = outputs, family.new_head(shape, outputs) if outputs else nn.Identity()
        self.precision: Precision = "float32"
        self.requires_grad_(False)

    def _denses(self) -> dict[str, Dense]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Dense)}

    def _inputs_of_denses(self, waveforms: Sequence[Tensor]) -> dict[nn.Module, list[Tensor]]:
        seen: dict[nn.Module, list[Tensor]] = {dense: [] for dense in self._denses().values()}

        def keep(dense: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            seen[dense].append(arguments[0][:: 1 + len(arguments[0]) // _EXAMPLE_ROWS].clone())

        with ExitStack() as hooks:
            for dense in seen:
                hooks.enter_context(dense.register_forward_pre_hook(keep))
            self(waveforms)
        return seen

    def use_int8(self, examples: Sequence[Tensor] = ()) -> None:
        """Without example waveforms, the new layers' weights are still to be loaded."""
        seen = self._inputs_of_denses(examples) if examples else {}
        self.precision = "int8"
        denses = self._denses()
        while denses:  # each float layer is freed as it is replaced
            name, dense = denses.popitem()
            self.set_submodule(name, quantised := Int8Dense(dense))
            if seen:
                quantised.fit(dense, torch.cat(seen.pop(dense)))

    def use_floats(self, precision: Precision) -> None:
        """Only the products change. Sums between layers and normalisation stay in float32."""
        self.precision = precision
        for dense in self._denses().values():
            dense.to(getattr(torch, precision))

    def forward(self, waveforms: Sequence[Tensor], summed: Sequence[int] = (), with_last: bool = True) -> Tensor:
        """Packed rows: the sum of some layers' normalised outputs, if any, beside the head's. Layer 0 is the stem."""
        device, precision = waveforms[0].device, self.precision
        if precision == "int8":
            precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
        lengths = [self.shape.frames(len(samples)) for samples in waveforms]
        packing = Packing(lengths, device, getattr(torch, precision))
        rows = self.stem(waveforms, packing)
        sums = [normalised(rows) * (0 in summed)] if summed else []
        for number, layer in enumerate(self.layers, start=1):
            rows = layer(rows, packing)
            if number in summed:
                sums[0] += normalised(rows)
        return torch.cat([*sums, self.head(rows)] if with_last else sums, dim=1)

    def run(self, waveforms: Sequence[Samples], summed: Sequence[int] = (), with_last: bool = True) -> list[Tensor]:
        """Each waveform's (frames, outputs), on the CPU. One too short for a frame has none."""
        device, lengths = next(self.parameters()).device, [self.shape.frames(len(samples)) for samples in waveforms]
        heard = [torch.from_numpy(samples).to(device) for samples in compress(waveforms, lengths)]
        width = self.outputs or (bool(summed) + with_last) * self.shape.hidden_size
        with torch.inference_mode():
            rows = self(heard, summed, with_last) if heard else torch.empty(0, width)
        return list(rows.cpu().split(lengths))
