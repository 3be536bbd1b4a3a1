"""An acoustic model: a front end, an encoder and a head, with all that it takes to use them."""

import math
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from asrkit.config import Config, config_as_yaml, load_config
from asrkit.errors import AsrkitError
from asrkit.features.framing import Framing
from asrkit.features.normalisation import NormalisedFeatures, mean_and_scale
from asrkit.features.store import FeatureStore
from asrkit.models.encoders import Encoder
from asrkit.models.front_ends import ConvFrontEnd, StackFrontEnd
from asrkit.models.padding import Length, frame_mask, strided_length
from asrkit.text.units import Units


class AcousticModel(nn.Module):
    normalisation: Tensor  # (2, dimension): the training set's mean and scale, if normalisation is global

    def __init__(self, config: Config, units: Units) -> None:
        super().__init__()
        self.config, self.units = config, units
        front_end = ConvFrontEnd if config.model.front_end == "conv" else StackFrontEnd
        self.front_end = front_end(config.features, config.model)
        self.encoder = Encoder(self.front_end.width, config.model)
        output = nn.Linear(self.encoder.width, len(units.tokens))
        # Most frames are blank. Starting there spares the encoder from learning a constant first.
        output.bias.data[units.blank] = math.log(3 * len(units.tokens))
        self.head = nn.Sequential(nn.LayerNorm(self.encoder.width), output)
        self.register_buffer("normalisation", torch.tensor([[0.0], [1.0]]).repeat(1, config.features.dimension))

        rate, framing = config.features.sample_rate, Framing.at(config.features.sample_rate)
        first_centre = (self.front_end.centre * framing.shift + framing.length / 2) / rate
        # Output frame i stands for frame_shift seconds from frame_offset + i * frame_shift.
        self.frame_shift = config.model.stride * framing.shift / rate
        self.frame_offset = first_centre - self.frame_shift / 2

    @property
    def device(self) -> torch.device:
        return self.normalisation.device

    def output_frames(self, input_frames: Length) -> Length:
        return strided_length(input_frames, self.config.model.stride)

    def fit_normalisation(self, store: FeatureStore) -> None:
        if self.config.features.normalise == "global":
            self.normalisation.copy_(torch.from_numpy(mean_and_scale(np.sum(store.moments, axis=0))))

    def inputs_from(self, store: FeatureStore) -> NormalisedFeatures:
        by_speaker = self.config.features.normalise == "speaker"
        return NormalisedFeatures(store, None if by_speaker else self.normalisation.cpu().numpy())

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised features (utterances, frames, dimension) to logits (utterances, output frames, tokens).

        Lengths come and go on the CPU, where the loss reads them without waiting for a GPU.
        """
        on_device = lengths.to(features.device, non_blocking=True)
        hidden = self.front_end(features * frame_mask(on_device, features.shape[1]), on_device)
        return self.head(self.encoder(hidden, self.output_frames(on_device))[-1]), self.output_frames(lengths)


def save_model(model: AcousticModel, directory: Path) -> None:
    (directory / "config.yaml").write_text(config_as_yaml(model.config), encoding="utf-8")
    model.units.save(directory)
    (directory / "model.safetensors").write_bytes(safetensors.torch.save(weights_of(model)))


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """A copy on the CPU. cuDNN keeps an LSTM's weights in one buffer, which safetensors would refuse."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def load_model(directory: Path, device: torch.device) -> AcousticModel:
    config = load_config(str(directory / "config.yaml"))
    try:
        if config.units.kind == "auto":
            raise RuntimeError("config.yaml does not give units.kind")
        model = AcousticModel(config, Units.load(directory, config.units.kind))
        model.load_state_dict(safetensors.torch.load_file(directory / "model.safetensors"))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise AsrkitError(f"{directory}: the model's files are damaged or do not match: {error}") from error
    return model.to(device).eval()
