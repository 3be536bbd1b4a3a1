"""An acoustic model: a front end, an encoder and a head, with all that it takes to use them."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from asrkit.config import Config, config_as_yaml, stored_config
from asrkit.ctc.topology import Topology
from asrkit.devices import choose_precision
from asrkit.errors import AsrkitError
from asrkit.features.framing import FRAMES_PER_SECOND, Framing
from asrkit.features.normalisation import (
    NormalisedFeatures,
    lone_statistics,
    mean_and_scale,
    normalised_batch,
    usual_speaker,
)
from asrkit.features.store import FeatureStore, Matrix
from asrkit.models.encoders import Encoder
from asrkit.models.front_ends import ConvFrontEnd, DeepConvFrontEnd, FrontEnd, StackFrontEnd
from asrkit.models.interface import Samples, SpeechModel
from asrkit.models.padding import bucketed, masked, strided_length
from asrkit.models.waveform import WaveformFrontEnd
from asrkit.records import Precision
from asrkit.text.units import Units
lazy from asrkit.features.spectral import compute_features
lazy from asrkit.models.pretrained.encoder import PretrainedEncoder
lazy from asrkit.models.pretrained.front_end import PretrainedFrontEnd

_FRONT_ENDS = {
    "conv": ConvFrontEnd,
    "stack": StackFrontEnd,
    "deep_conv": DeepConvFrontEnd,
    "waveform": WaveformFrontEnd,
}
_PRIOR_FLOOR = 1e-5  # dividing by less would bring out a unit that training never saw
_BATCH_SECONDS = {"cpu": 60.0, "cuda": 1000.0}  # padded: to fit the cache, or to fill a GPU
_WINDOW_SECONDS = 10.0
_CUDNN_FLAGS = threading.Lock()


@contextmanager
def _without_tf32() -> Iterator[None]:
    """It rounds differently for each shape, which would make outputs depend on the batch. The flag is global."""
    with _CUDNN_FLAGS, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def _new_front_end(config: Config, pretrained: PretrainedEncoder | None) -> FrontEnd:
    if pretrained:
        return PretrainedFrontEnd(pretrained, config.model, config.pretrained.noise or 0.0)
    front_end: FrontEnd = _FRONT_ENDS[config.model.front_end](config.features, config.model)
    return front_end


class AcousticModel(nn.Module, SpeechModel):
    normalisation: Tensor  # (2, dimension): the training set's mean and scale, or its usual speaker's
    prior: Tensor  # (outputs,): their running mean in training, if criterion.prior_scale is set

    def __init__(self, config: Config, units: Units, pretrained: PretrainedEncoder | None = None) -> None:
        super().__init__()
        self.config, self.units, self.pretrained = config, units, pretrained
        paths = config.topology
        self.topology = Topology(
            len(units.tokens), units.blank, paths.kind, paths.sub_units, bool(paths.silence), paths.label_penalty or 0.0
        )
        self.front_end = _new_front_end(config, pretrained)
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
        dimension = (pretrained or config.features).dimension
        self.register_buffer("normalisation", torch.tensor([[0.0], [1.0]]).repeat(1, dimension))
        if config.criterion.prior_scale:
            self.register_buffer("prior", output.bias.detach().softmax(dim=0))

        if pretrained:
            shape = pretrained.shape
            rate, shift, centre = shape.sampling_rate, shape.hop, shape.first_centre
        else:
            rate, (length, shift) = config.features.sample_rate, Framing.at(config.features.sample_rate)
            centre = (length if config.features.is_spectral else shift) / 2
        self.sample_rate, self.input_rate = rate, rate / shift if pretrained else FRAMES_PER_SECOND
        self.stride = self.front_end.stride * config.model.pool  # input frames an output frame
        self.frame_shift = float(self.stride * shift / rate)
        first_centre = self.front_end.centre + float(self.stride - self.front_end.stride) / 2
        self.frame_offset = (first_centre * shift + centre) / rate - self.frame_shift / 2
        self.window_seconds = pretrained.shape.window_seconds if pretrained else _WINDOW_SECONDS

    @property
    def device(self) -> torch.device:
        return self.normalisation.device

    @property
    def precision(self) -> Precision:
        return choose_precision(self.pretrained.precision, self.device) if self.pretrained else "float32"

    @property
    def batch_seconds(self) -> float:
        return self.pretrained.batch_seconds if self.pretrained else _BATCH_SECONDS[self.device.type]

    def pretrained_parameters(self) -> list[Tensor]:
        return [tensor for name, tensor in self.named_parameters() if name.startswith("front_end.tuned.")]

    def output_frames[Length: (int, Tensor)](self, input_frames: Length) -> Length:
        return strided_length(input_frames, self.stride)

    def fewest_input_frames(self, output_frames: int) -> int:
        return math.floor((output_frames - 1) * self.stride) + 1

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
        elif self.config.features.normalise == "speaker":
            self.normalisation.copy_(torch.from_numpy(usual_speaker(store.moments)))

    def inputs_from(self, store: FeatureStore) -> NormalisedFeatures:
        by_speaker = self.config.features.normalise == "speaker"
        return NormalisedFeatures(store, None if by_speaker else self.normalisation.cpu().numpy())

    def encoded(self, features: Tensor, lengths: Tensor) -> list[Tensor]:
        """The encoder's input, and each of its layers' output."""
        on_device = lengths.to(features.device, non_blocking=True)
        hidden = self.front_end(masked(features, on_device), on_device)
        layers: list[Tensor] = self.encoder(hidden, strided_length(on_device, self.front_end.stride))
        return layers

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised features (utterances, frames, dimension) to logits (utterances, output frames, outputs).

        Lengths come and go on the CPU, where the loss reads them without waiting for a GPU.
        """
        return self.head(self.encoded(features, lengths)[-1]), self.output_frames(lengths)

    def score_batch(self, features: Tensor, lengths: Tensor) -> list[Matrix]:
        """Each utterance's (frames, outputs) log-probabilities in float32."""
        with torch.inference_mode(), _without_tf32() if self.device.type == "cuda" else nullcontext():
            logits, lengths = self(features.to(self.device), lengths)
            scores = self.log_probs(logits).cpu().numpy()
        return [padded[:length] for padded, length in zip(scores, lengths.tolist(), strict=True)]

    def score_waveforms(self, waveforms: Sequence[Samples]) -> list[Matrix]:
        config, usual = self.config.features, self.normalisation.cpu().numpy()
        if config.kind == "symbols":
            raise AsrkitError("this model reads the toy task's symbols, not audio")
        matrices = self.pretrained.features(waveforms) if self.pretrained else compute_features(waveforms, config)
        statistics = [usual] * len(matrices)
        if config.normalise == "speaker":
            statistics = [lone_statistics(matrix, usual, config.kind == "waveform") for matrix in matrices]
        return self.score_batch(*normalised_batch(matrices, statistics, bucketed(max(map(len, matrices)))))


def save_model(model: AcousticModel, directory: Path) -> None:
    (directory / "config.yaml").write_text(config_as_yaml(model.config), encoding="utf-8")
    model.units.save(directory)
    if model.pretrained:
        model.pretrained.save(directory)
    (directory / "model.safetensors").write_bytes(safetensors.torch.save(weights_of(model)))


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """A copy on the CPU. cuDNN keeps an LSTM's weights in one buffer, which safetensors would refuse."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def load_model(directory: Path, device: torch.device, weights: Path | None = None) -> AcousticModel:
    """`weights` takes the place of the model's final ones."""
    config = stored_config(directory)
    try:
        if config.units.kind == "auto":
            raise RuntimeError("config.yaml does not give units.kind")
        pretrained = None
        if config.features.kind == "pretrained":
            pretrained = PretrainedEncoder.load(directory, config.pretrained, device)
        model = AcousticModel(config, Units.load(directory, config.units.kind), pretrained)
        model.load_state_dict(safetensors.torch.load_file(weights or directory / "model.safetensors"))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise AsrkitError(f"{directory}: the model's files are damaged or do not match: {error}") from error
    return model.to(device).eval()
