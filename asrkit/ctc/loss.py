"""The CTC loss, on any device."""

from typing import NamedTuple

import torch
from torch import Tensor

from asrkit.ctc.cpu import cpu_losses
from asrkit.ctc.cuda import cuda_losses
from asrkit.ctc.targets import Lengths, Targets, checked_targets


class Losses(NamedTuple):
    values: Tensor  # (utterances,)
    on_cudnn: int  # how many of them cuDNN computed


def utterance_losses(scores: Tensor, targets: Targets, from_logits: bool) -> Losses:
    """Minus the log of the summed path scores, for scores (frames, utterances, vocabulary).

    `from_logits` folds in a log_softmax, which at large vocabularies costs more than the loss does.
    """
    if scores.dtype != torch.float64:
        scores = scores.float()
    if scores.is_cuda:
        return Losses(*cuda_losses(scores, targets, from_logits))
    return Losses(cpu_losses(scores.cpu(), targets, from_logits).to(scores.device), 0)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The CTC loss. It takes what `torch.nn.functional.ctc_loss` takes.

    log_probs is (frames, utterances, vocabulary), or (frames, vocabulary) for one utterance. It need not be
    normalised: the gradient is the true one, minus each token's occupancy, which equals torch's behind a
    log_softmax. An utterance with no possible path has an infinite loss and a zero gradient.
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {reduction!r}; choose 'mean', 'sum' or 'none'")
    if log_probs.dim() not in (2, 3) or log_probs.numel() == 0:
        raise ValueError(
            f"log_probs has shape {tuple(log_probs.shape)}; it must be (frames, utterances, vocabulary) "
            "or (frames, vocabulary), and not empty"
        )
    batched = log_probs.dim() == 3
    if not batched:
        log_probs, targets = log_probs[:, None], targets.reshape(1, -1)
    checked = checked_targets(log_probs.shape, targets, input_lengths, target_lengths, blank)
    losses = utterance_losses(log_probs, checked, from_logits=False).values
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0.0)
    if reduction == "mean":
        return (losses / torch.from_numpy(checked.label_counts.clip(min=1)).to(losses)).mean()
    if reduction == "sum":
        return losses.sum()
    return losses if batched else losses[0]
