"""A batch's transcripts and lengths, checked and kept on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asrkit.ctc.topology import check_labels

Lengths = Tensor | Sequence[int] | int


class Targets(NamedTuple):
    labels: NDArray[np.int64]  # all transcripts, end to end
    label_counts: NDArray[np.int64]  # (utterances,)
    frame_counts: NDArray[np.int64]  # (utterances,)
    blank: int

    def transcripts(self) -> list[NDArray[np.int64]]:
        return np.split(self.labels, self.label_counts.cumsum()[:-1])

    def select(self, chosen: NDArray[np.bool_]) -> Targets:
        labels = self.labels[np.repeat(chosen, self.label_counts)]
        return Targets(labels, self.label_counts[chosen], self.frame_counts[chosen], self.blank)


def _on_host(values: Lengths, name: str) -> NDArray[np.int64]:
    array = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    integers = array.astype(np.int64)
    if array.dtype.kind == "f" and (integers != array).any():
        raise ValueError(f"{name} must be whole numbers")
    return integers


def checked_targets(
    shape: torch.Size, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int
) -> Targets:
    """Read the arguments of torch's `ctc_loss`, for scores of shape (frames, utterances, vocabulary)."""
    frames, utterances, vocabulary = shape
    labels = _on_host(targets, "targets")
    frame_counts = _on_host(input_lengths, "input_lengths").reshape(-1)
    label_counts = _on_host(target_lengths, "target_lengths").reshape(-1)
    for name, counts in ("input_lengths", frame_counts), ("target_lengths", label_counts):
        if len(counts) != utterances:
            raise ValueError(f"{name} has {len(counts)} entries for a batch of {utterances}")
        if counts.min() < 0:
            raise ValueError(f"{name} holds {counts.min()}; a length cannot be negative")
    if frame_counts.max() > frames:
        raise ValueError(f"input_lengths holds {frame_counts.max()}, but log_probs has {frames} frames")
    if labels.ndim == 2 and len(labels) == utterances and labels.shape[1] >= label_counts.max():
        labels = labels[np.arange(labels.shape[1]) < label_counts[:, None]]
    elif labels.ndim != 1 or len(labels) != label_counts.sum():
        raise ValueError(
            f"targets has shape {labels.shape}, but target_lengths needs ({label_counts.sum()},) "
            f"or ({utterances}, {label_counts.max()} or more)"
        )
    check_labels(labels, vocabulary, blank)
    return Targets(labels, label_counts, frame_counts, int(blank))
