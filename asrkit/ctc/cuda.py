"""The loss on CUDA: cuDNN for each utterance that it can take, and torch's own kernel for the rest.

torch calls cuDNN only for float32 scores, blank 0, concatenated int32 targets of at most 255 labels, and
equal input lengths; otherwise it uses its own kernel in silence. This module arranges all of those.
Nothing in it needs a GPU to run, so the CPU tests cover the same lines.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from asrkit.ctc.targets import Targets
from asrkit.ctc.topology import frames_needed

CUDNN_MOST_LABELS = 255
# cuDNN takes a softmax in float32, which blurs probabilities below e^-87 and then loses them.
CUDNN_LOWEST_LOG_PROB = -80.0
# Stands in for -inf, at which torch's gradient is NaN. A larger one would swamp float64 sums.
_IMPOSSIBLE = -1e9


def pad_with_certain_blanks(scores: Tensor, targets: Targets) -> Tensor:
    """Make every utterance as long as the batch, without changing its loss or its gradient.

    A complete path can cross frames where the blank is certain in exactly one way, and no other path can.
    """
    frames, _, vocabulary = scores.shape
    real = np.arange(frames)[:, None, None] < targets.frame_counts[:, None]
    certain_blank = np.where(np.arange(vocabulary) == targets.blank, 0.0, _IMPOSSIBLE)
    return torch.where(
        torch.from_numpy(real).to(scores.device, non_blocking=True),
        scores.clamp(min=_IMPOSSIBLE),
        torch.from_numpy(certain_blank).to(scores, non_blocking=True),
    )


def _lowest_log_probs(log_probs: Tensor, targets: Targets) -> NDArray[np.float32]:
    """Each utterance's lowest log-probability over its real frames and its own tokens."""
    frames, utterances, vocabulary = log_probs.shape
    real = np.arange(frames)[:, None, None] < targets.frame_counts[:, None]
    lowest = log_probs.detach().where(torch.from_numpy(real).to(log_probs.device, non_blocking=True), 0.0).amin(dim=0)
    used = np.zeros((utterances, vocabulary), dtype=np.bool_)
    used[np.repeat(np.arange(utterances), targets.label_counts), targets.labels] = True
    used[:, targets.blank] = True
    return np.where(used, lowest.cpu().numpy(), 0.0).min(axis=1)


def cudnn_can_take(log_probs: Tensor, targets: Targets) -> NDArray[np.bool_]:
    """Which utterances cuDNN computes correctly, of those that have enough frames."""
    if log_probs.dtype != torch.float32 or not torch.backends.cudnn.enabled:
        return np.zeros(len(targets.label_counts), dtype=np.bool_)
    # For an empty target cuDNN reports a loss of 0.
    right_length = (targets.label_counts > 0) & (targets.label_counts <= CUDNN_MOST_LABELS)
    return right_length & (_lowest_log_probs(log_probs, targets) > CUDNN_LOWEST_LOG_PROB)


def _on_cudnn(log_probs: Tensor, targets: Targets) -> Tensor:
    frames, utterances, _ = log_probs.shape
    if targets.blank:
        log_probs = log_probs.roll(-targets.blank, dims=2)
    labels = torch.from_numpy((targets.labels - targets.blank) % log_probs.shape[2]).int()
    return functional.ctc_loss(
        log_probs.contiguous(),
        labels,
        [frames] * utterances,  # type: ignore[arg-type]
        targets.label_counts.tolist(),
        reduction="none",
    )


def _on_native_kernel(log_probs: Tensor, targets: Targets) -> Tensor:
    # These are the long or badly scored utterances, whose large sums float32 would blur.
    losses = functional.ctc_loss(
        log_probs.double(),
        torch.from_numpy(targets.labels).to(log_probs.device),
        targets.frame_counts.tolist(),
        targets.label_counts.tolist(),
        blank=targets.blank,
        reduction="none",
    )
    return losses.to(log_probs.dtype)


def cuda_losses(scores: Tensor, targets: Targets, from_logits: bool) -> tuple[Tensor, int]:
    """Per-utterance losses, and how many of them cuDNN computed."""
    padded = pad_with_certain_blanks(scores, targets)
    log_probs = padded.log_softmax(dim=2)
    feasible = targets.frame_counts >= [frames_needed(labels) for labels in targets.transcripts()]
    for_cudnn = feasible & cudnn_can_take(log_probs, targets)

    if for_cudnn.all():
        losses = _on_cudnn(log_probs, targets)
    else:
        losses = log_probs[0, :, 0] * 0.0 + torch.inf  # stays in the graph even if no utterance is feasible
        for kernel, chosen in (_on_cudnn, for_cudnn), (_on_native_kernel, feasible & ~for_cudnn):
            if chosen.any():
                places = torch.from_numpy(np.flatnonzero(chosen)).to(scores.device, non_blocking=True)
                losses = losses.index_copy(0, places, kernel(log_probs[:, places], targets.select(chosen)))
    if not from_logits:
        # Both kernels' gradients are right only behind a log_softmax. This undoes its normalisation.
        losses = losses - padded.logsumexp(dim=2).sum(dim=0)
    return losses.masked_fill(losses > -_IMPOSSIBLE / 2, torch.inf), int(for_cudnn.sum())
