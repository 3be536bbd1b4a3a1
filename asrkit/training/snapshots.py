"""The weights at a few points of training, from which the report shows how the outputs took shape."""

import math
from pathlib import Path

import safetensors.torch

from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import AcousticModel, weights_of

_SHARES_OF_TRAINING = (0.0, 0.04, 0.12, 0.35)  # most of the change comes early


def snapshot_epochs(epochs: int) -> set[int]:
    return {math.ceil(share * epochs) for share in _SHARES_OF_TRAINING}


def save_snapshot(directory: Path, model: AcousticModel, epochs_done: int) -> None:
    directory.mkdir(exist_ok=True)
    write_atomically(directory / f"{epochs_done}.safetensors", safetensors.torch.save(weights_of(model)))


def find_snapshots(directory: Path) -> dict[int, Path]:
    """By the number of epochs done, earliest first."""
    return dict(sorted((int(path.stem), path) for path in directory.glob("*.safetensors") if path.stem.isdecimal()))
