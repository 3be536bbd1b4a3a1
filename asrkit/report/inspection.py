"""What a model makes of one utterance: its outputs, the trellis, and the error that training would send back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from asrkit.ctc.forward_backward import add_token_occupancy, forward_backward
from asrkit.ctc.viterbi import viterbi
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel
from asrkit.records import Interval
from asrkit.training.criteria import given_path
from asrkit.training.examples import Example


class Curves(NamedTuple):
    """A value for each label at each frame. A label's states are added up, and so are all blanks."""

    title: str
    centres: NDArray[np.float64]  # (frames,) seconds
    values: NDArray[np.float64]  # (frames, vocabulary)
    tokens: list[str]
    blank: int


class Trellis(NamedTuple):
    centres: NDArray[np.float64]
    frame_shift: float
    occupancy: NDArray[np.float64]  # (frames, states)
    best_path: NDArray[np.int64]  # (frames,) states
    names: dict[int, str]  # of each label, at its first state


class TrainingStep(NamedTuple):
    outputs: Curves
    error_signal: Curves


@dataclass
class Inspection:
    id: str
    seconds: float
    is_symbols: bool
    picture: Matrix  # (frames of 10 ms, bands): a spectrogram or the toy task's symbols; it may have no frames
    samples: NDArray[np.float32] | None  # None where the audio is out of reach
    sample_rate: int
    references: dict[str, list[Interval]]  # by tier, the finest first
    outputs: list[Curves] = field(default_factory=list)
    trellis: Trellis | None = None
    why_no_trellis: str = ""
    steps: list[TrainingStep] = field(default_factory=list)


def _by_label(model: AcousticModel, title: str, values: NDArray[np.floating]) -> Curves:
    summed = np.zeros((len(values), model.topology.vocabulary))
    np.add.at(summed.T, model.topology.label_of_column, values.T)
    return Curves(title, model.frame_centres(len(values)), summed, model.units.tokens, model.units.blank)


def output_curves(model: AcousticModel, title: str, log_probs: Matrix) -> Curves:
    return _by_label(model, title, np.exp(log_probs))


def trellis_of(model: AcousticModel, example: Example, log_probs: Matrix) -> Trellis:
    graph = model.topology.graph(example.labels)
    positions, first_states = np.unique(graph.positions, return_index=True)
    tokens = [model.units.tokens[label] for label in example.labels]
    names = dict(zip(first_states[positions >= 0].tolist(), tokens, strict=True))
    occupancy, path = forward_backward(log_probs, graph)[1], viterbi(log_probs, graph)[1]
    return Trellis(model.frame_centres(len(log_probs)), model.frame_shift, occupancy, path, names)


def error_signal(model: AcousticModel, example: Example, log_probs: Matrix) -> NDArray[np.float32]:
    """(frames, outputs): minus the gradient of the model's own criterion at its logits.

    A framewise model is held to the example's times; without any, to its best path.
    """
    graph, kind, frames = model.topology.graph(example.labels), model.config.criterion.kind, len(log_probs)
    target = np.zeros_like(log_probs)
    if kind == "ctc":
        add_token_occupancy(log_probs, graph, target)
    elif kind == "framewise" and example.times is not None:
        target[np.arange(frames), given_path(model, example, frames)] = 1
    else:
        target[np.arange(frames), graph.tokens[viterbi(log_probs, graph)[1]]] = 1
    prior_term = model.divided_by_prior(torch.zeros(log_probs.shape[1], device=model.device)).cpu()
    target -= (torch.from_numpy(log_probs) - prior_term).softmax(dim=1).numpy()
    return target


def training_step(model: AcousticModel, title: str, example: Example, log_probs: Matrix) -> TrainingStep:
    signal = _by_label(model, title, error_signal(model, example, log_probs))
    return TrainingStep(output_curves(model, title, log_probs), signal)
