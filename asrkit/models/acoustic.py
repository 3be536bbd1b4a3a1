"""An acoustic model: a front end, an encoder and a head, with all that it takes to use them."""

import math
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from asrkit.config import Config, config_as_yaml, load_config
from asrkit.ctc.topology import Topology
from asrkit.errors import AsrkitError
from asrkit.features.framing import Framing
from asrkit.features.normalisation import NormalisedFeatures, mean_and_scale
from asrkit.features.store import FeatureStore
from asrkit.models.encoders import Encoder
from asrkit.models.front_ends import ConvFrontEnd, DeepConvFrontEnd, FrontEnd, StackFrontEnd
from asrkit.models.padding import Length, frame_mask, strided_length
from asrkit.models.waveform import WaveformFrontEnd
from asrkit.text.units import Units

_FRONT_ENDS = {
    "conv": ConvFrontEnd,
    "stack": StackFrontEnd,
    "deep_conv": DeepConvFrontEnd,
    "waveform": WaveformFrontEnd,
}
_PRIOR_FLOOR = 1e-5  # dividing by less would bring out a unit that training never saw


class AcousticModel(nn.Module):
    normalisation: Tensor  # (2, dimension): the training set's mean and scale, if normalisation is global
    prior: Tensor  # (outputs,): their running mean in training, if criterion.prior_scale is set

    def __init__(self, config: Config, units: Units) -> None:
        super().__init__()
        self.config, self.units = config, units
        shape = config.topology
        self.topology = Topology(
            len(units.tokens), units.blank, shape.kind, shape.sub_units, bool(shape.silence), shape.label_penalty or 0.0
        )
        self.front_end: FrontEnd = _FRONT_ENDS[config.model.front_end](config.features, config.model)
        self.encoder = Encoder(self.front_end.width, config.model)
        outputs = self.topology.outputs
        output = nn.Linear(self.encoder.width, outputs)
        self.head = nn.Sequential(nn.LayerNorm(self.encoder.width), output)
        if limit := config.model.initial_range:
            for weights in self.parameters():
                if weights.dim() > 1:
                    nn.init.uniform_(weights, -limit, limit)
        # The sum over paths with blanks marks each label with a spike. Other criteria mark all of its frames.
        self.has_spikes = config.criterion.kind == "ctc" and self.topology.has_blanks
        if self.has_spikes:
            # Most frames are blank. Starting there spares the encoder from learning a constant first.
            blanks = np.flatnonzero(self.topology.label_of_column == units.blank)
            output.bias.data[blanks] = math.log(3 * len(units.tokens) / len(blanks))
        self.register_buffer("normalisation", torch.tensor([[0.0], [1.0]]).repeat(1, config.features.dimension))
        if config.criterion.prior_scale:
            self.register_buffer("prior", output.bias.detach().softmax(dim=0))

        rate, framing = config.features.sample_rate, Framing.at(config.features.sample_rate)
        input_length = framing.length if config.features.is_spectral else framing.shift
        first_centre = (self.front_end.centre * framing.shift + input_length / 2) / rate
        # Output frame i stands for frame_shift seconds from frame_offset + i * frame_shift.
        self.frame_shift = float(self.front_end.stride * framing.shift / rate)
        self.frame_offset = first_centre - self.frame_shift / 2

    @property
    def device(self) -> torch.device:
        return self.normalisation.device

    def output_frames(self, input_frames: Length) -> Length:
        return strided_length(input_frames, self.front_end.stride)

    def fewest_input_frames(self, output_frames: int) -> int:
        return math.floor((output_frames - 1) * self.front_end.stride) + 1

    def frame_centres(self, frames: int) -> NDArray[np.float64]:
        return self.frame_offset + (np.arange(frames) + 0.5) * self.frame_shift

    def divided_by_prior(self, scores: Tensor) -> Tensor:
        scale = self.config.criterion.prior_scale
        return scores - scale * self.prior.clamp(min=_PRIOR_FLOOR).log() if scale else scores

    def log_probs(self, logits: Tensor) -> Tensor:
        """What decoding and alignment search."""
        return self.divided_by_prior(logits).log_softmax(dim=-1)

    def fit_normalisation(self, store: FeatureStore) -> None:
        if self.config.features.normalise == "global":
            self.normalisation.copy_(torch.from_numpy(mean_and_scale(np.sum(store.moments, axis=0))))

    def inputs_from(self, store: FeatureStore) -> NormalisedFeatures:
        by_speaker = self.config.features.normalise == "speaker"
        return NormalisedFeatures(store, None if by_speaker else self.normalisation.cpu().numpy())

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised features (utterances, frames, dimension) to logits (utterances, output frames, outputs).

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


def load_model(directory: Path, device: torch.device, weights: Path | None = None) -> AcousticModel:
    """`weights` takes the place of the model's final ones."""
    config = load_config(str(directory / "config.yaml"))
    try:
        if config.units.kind == "auto":
            raise RuntimeError("config.yaml does not give units.kind")
        model = AcousticModel(config, Units.load(directory, config.units.kind))
        model.load_state_dict(safetensors.torch.load_file(weights or directory / "model.safetensors"))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise AsrkitError(f"{directory}: the model's files are damaged or do not match: {error}") from error
    return model.to(device).eval()
