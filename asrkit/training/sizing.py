"""How long and in what batches to train, where the settings leave that to the corpus and the machine.

It is settled at the first start, so a run that resumes on another machine takes the same steps.
"""

import math

import msgspec
import numpy as np
import torch

from asrkit.devices import has_fast_bfloat16
from asrkit.models.acoustic import AcousticModel
from asrkit.training.examples import TrainingSet
from asrkit.training.workers import Team

UPDATES, EPOCH_RANGE = 3000, (20, 400)  # a small corpus gets enough epochs for so many updates
_BATCH_PER_ROOT_SECOND = 1.2  # 50 s for half an hour of speech, and 720 s for 100 hours
_SMALLEST_BATCH = 10.0  # seconds
_BATCH_PER_CORE, _BATCH_PER_GPU = 30.0, 600.0  # seconds; more is no quicker
_SMALLEST_PART = 7.0  # seconds; less is mostly overhead, and too little for batch normalisation
_MOST_PARAMETERS_IN_PARTS = 10_000_000  # a larger network's products keep several cores busy


class Sizing(msgspec.Struct):
    epochs: int
    batch_seconds: float
    batch_parts: int
    precision: str


def _parts(model: AcousticModel, batch_seconds: float, team: Team) -> int:
    is_large = sum(tensor.numel() for tensor in model.parameters()) > _MOST_PARAMETERS_IN_PARTS
    if team.size > 1 or team.device.type == "cuda" or is_large:
        return team.size
    return max(1, min(torch.get_num_threads(), int(batch_seconds / _SMALLEST_PART)))


def choose_sizing(model: AcousticModel, training: TrainingSet, team: Team) -> Sizing:
    config, seconds = model.config.training, sum(example.frames for example in training.examples) / model.input_rate
    most = _BATCH_PER_GPU if team.device.type == "cuda" else _BATCH_PER_CORE * torch.get_num_threads()
    wanted = np.clip(
        _BATCH_PER_ROOT_SECOND * math.sqrt(seconds), _SMALLEST_BATCH, max(2 * _BATCH_PER_CORE, most * team.size)
    )
    batch_seconds = config.batch_seconds or float(round(wanted))
    if config.batch_utterances:
        batch_seconds = config.batch_utterances * seconds / len(training.examples)
    automatic = "bfloat16" if has_fast_bfloat16(team.device) else "float32"
    return Sizing(
        epochs=config.epochs or int(np.clip(math.ceil(UPDATES * batch_seconds / seconds), *EPOCH_RANGE)),
        batch_seconds=batch_seconds,
        batch_parts=config.batch_parts or _parts(model, batch_seconds, team),
        precision=automatic if config.precision == "auto" else config.precision,
    )
