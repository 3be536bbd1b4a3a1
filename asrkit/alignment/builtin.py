"""The prior as a model in its own right: English, quick and with nothing to download, but a poor recogniser."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from asrkit.alignment import prior
from asrkit.alignment.sounds import LISTENED_SECONDS, as_evidence, listen
from asrkit.ctc.topology import Topology
from asrkit.experiment import ModelLocation
from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.features.store import Matrix
from asrkit.models.interface import Samples, SpeechModel
from asrkit.records import BUILTIN_MODEL, Precision
from asrkit.text.units import BLANK, Units


class BuiltinModel(SpeechModel):
    units = Units("phones", [BLANK, *("ah0" if phone == "ax" else phone for phone in prior.PHONES)])
    topology = Topology(len(units.tokens), units.blank, "sub_units", prior.PARTS, silence=True)
    has_spikes = False
    sample_rate, frame_shift, frame_offset = prior.RATE, 1 / FRAMES_PER_SECOND, 0.0
    window_seconds = 10.0

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @property
    def precision(self) -> Precision:
        return "float32"

    @property
    def batch_seconds(self) -> float:
        return LISTENED_SECONDS

    def score_waveforms(self, waveforms: Sequence[Samples]) -> list[Matrix]:
        # The topology's columns are the prior's classes, in order, less the last.
        each = (as_evidence(rows).likelihoods[:, : self.topology.outputs] for rows in listen(waveforms))
        return [np.log(rows / rows.sum(axis=1, keepdims=True)) for rows in each]


class _BuiltinLocation(ModelLocation):
    @property
    def units(self) -> Units:
        return BuiltinModel.units

    @property
    def files(self) -> list[Path]:
        return []


BUILTIN = _BuiltinLocation(BUILTIN_MODEL, Path(BUILTIN_MODEL))
