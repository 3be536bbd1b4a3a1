"""From weights to a network that is ready to run. Its 8-bit form is made once, and cached."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch

from asrkit.cache import cache_entry, fill_entry
from asrkit.console import inform
from asrkit.corpora.demo import example_speech
from asrkit.devices import has_exact_int8
from asrkit.errors import AsrkitError
from asrkit.models.pretrained.architecture import Shape
from asrkit.models.pretrained.checkpoint import read_weights
from asrkit.models.pretrained.dense import Weights
from asrkit.models.pretrained.files import PublishedFiles
from asrkit.models.pretrained.network import Network, converted
from asrkit.records import Precision

NETWORKS_KEPT = 6
_LAYOUT = 1  # of the cached tensors, and the method that fits them
_EXAMPLES = 8  # utterances, of about two seconds


def published_weights(files: PublishedFiles, layers: int, has_head: bool) -> Weights:
    try:
        return converted(read_weights(files.weights), files.shape, layers, has_head)
    except KeyError as error:
        raise AsrkitError(f"{files.name} lacks the tensor {error}, so it is not a CTC model of its type") from error


def _filled(network: Network, weights: Weights) -> Network:
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False).eval()


def _new_network(shape: Shape, layers: int, weights: Weights) -> Network:
    """A language's adapter brings a head of its own size, so the weights decide that."""
    head = [len(tensor) for name, tensor in sorted(weights.items()) if name.startswith("head.")]
    return Network(shape, layers, head[-1] if head else None)


def _save(network: Network, path: Path) -> None:
    try:
        safetensors.torch.save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, path)
    except safetensors.SafetensorError as error:  # a full disk
        raise OSError(str(error)) from error


def _stored(shape: Shape, layers: int, entry: Path) -> Network | None:
    with suppress(OSError, RuntimeError, safetensors.SafetensorError):
        weights = safetensors.torch.load_file(entry / "int8.safetensors")
        (network := _new_network(shape, layers, weights)).use_int8()
        return _filled(network, weights)
    return None


def load_network(
    shape: Shape,
    layers: int,
    has_head: bool,
    sources: Sequence[Path],
    read: Callable[[], Weights],
    device: torch.device,
    precision: Precision,
) -> Network:
    """`read` gives the weights, which follow from the files in `sources`."""
    entry = cache_entry("networks", sources, (_LAYOUT, shape, layers, has_head, has_exact_int8()))
    if precision == "int8" and (stored := _stored(shape, layers, entry)):
        return stored
    try:
        network = _filled(_new_network(shape, layers, weights := read()), weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[:2][-1].strip()
        raise AsrkitError(f"{sources[0]}: the weights do not match the model's configuration: {cause}") from error
    del weights
    if precision == "int8":
        inform("Converting the network to 8 bits, once.")
        network.use_int8([torch.from_numpy(samples) for samples in example_speech(_EXAMPLES)])
        fill_entry(entry, lambda directory: _save(network, directory / "int8.safetensors"), NETWORKS_KEPT)
        return _stored(shape, layers, entry) or network  # so that the first run rounds as later ones do
    network.use_floats(precision)
    return network.to(device)
