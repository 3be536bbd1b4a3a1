"""A published CTC model, with its own head and vocabulary."""

from collections.abc import Sequence

import torch

from asrkit.ctc.topology import Topology
from asrkit.devices import choose_precision
from asrkit.features.store import Matrix
from asrkit.models.interface import Samples, SpeechModel
from asrkit.models.pretrained.files import PublishedFiles
from asrkit.models.pretrained.loading import load_network, published_weights
from asrkit.models.pretrained.network import batch_seconds
from asrkit.models.pretrained.vocabulary import read_units
from asrkit.records import Precision


class PublishedModel(SpeechModel):
    has_spikes = True

    def __init__(self, files: PublishedFiles, device: torch.device, precision: Precision = "auto") -> None:
        shape, layers = files.shape, files.shape.num_hidden_layers
        read_units(files)  # an encoder with no vocabulary is refused before it is loaded
        self._device, precision = device, choose_precision(precision, device)
        self.network = load_network(
            shape, layers, True, files.weights, lambda: published_weights(files, layers, True), device, precision
        )
        self.units = read_units(files, self.network.outputs)
        self.topology = Topology(len(self.units.tokens), self.units.blank)
        self.sample_rate, self.frame_shift = shape.sampling_rate, shape.hop / shape.sampling_rate
        self.frame_offset = shape.first_centre / shape.sampling_rate - self.frame_shift / 2
        self.window_seconds = shape.window_seconds

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def precision(self) -> Precision:
        return self.network.precision

    @property
    def batch_seconds(self) -> float:
        return batch_seconds(self.network.shape, self.device)

    def score_waveforms(self, waveforms: Sequence[Samples]) -> list[Matrix]:
        return [scores.log_softmax(dim=1).numpy() for scores in self.network.run(waveforms)]
