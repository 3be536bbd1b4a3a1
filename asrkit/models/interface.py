"""What recognition needs of a model, whether it was trained here or published."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from asrkit.ctc.topology import Topology
from asrkit.features.store import Matrix
from asrkit.records import Precision
from asrkit.text.units import Units

Samples = NDArray[np.float32]  # one channel, in [-1, 1]


class SpeechModel(ABC):
    units: Units
    topology: Topology
    has_spikes: bool  # whether it marks a label with a spike, rather than in all of its frames
    sample_rate: int
    # Output frame i stands for frame_shift seconds from frame_offset + i * frame_shift.
    frame_shift: float
    frame_offset: float
    window_seconds: float  # the most that it should hear at once

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @property
    @abstractmethod
    def precision(self) -> Precision: ...

    @property
    @abstractmethod
    def batch_seconds(self) -> float: ...

    @abstractmethod
    def score_waveforms(self, waveforms: Sequence[Samples]) -> list[Matrix]:
        """Each one's (frames, outputs) log-probabilities. Several threads may call it at once."""
