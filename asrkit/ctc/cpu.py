"""The loss on the CPU: the rescaled chain first, and logarithms where that proves inaccurate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asrkit.ctc.chain import Batch, Integers, Posteriors, fill_gradient, fill_posteriors, row_width
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.targets import Targets
from asrkit.ctc.topology import frames_needed, standard_graph
from asrkit.parallel import run_shares

# Waking a thread costs about as much as this many scores or trellis cells.
_CELLS_PER_THREAD = 100_000


def _across_threads(batch: Batch, work: Callable[[Integers], None]) -> None:
    """Give each thread a run of neighbours: interleaved utterances would share cache lines."""
    cells = np.cumsum(batch.frame_counts * (batch.rows.shape[1] + np.diff(batch.label_offsets)))
    threads = min(torch.get_num_threads(), len(cells), 1 + cells[-1] // _CELLS_PER_THREAD)
    bounds = [0, *np.searchsorted(cells, cells[-1] * np.arange(1, threads) / threads, "right"), len(cells)]
    run_shares(lambda share: work(np.arange(bounds[share], bounds[share + 1])), threads)


def _redo_in_logarithms(batch: Batch, n: int, result: Posteriors) -> None:
    frames = batch.frame_counts[n]
    labels = batch.labels[batch.label_offsets[n] : batch.label_offsets[n + 1]]
    if frames < frames_needed(labels):
        result.log_likelihoods[n] = -np.inf
        return
    tokens, columns = np.unique(np.append(labels, batch.blank), return_inverse=True)
    rows = n * batch.utterance_step + np.arange(frames) * batch.frame_step
    scores = batch.rows[rows[:, None], tokens].astype(np.float64)
    if batch.from_logits:
        scores -= result.normalisers[n, :frames, None]
    graph = standard_graph(columns[:-1], blank=columns[-1])
    result.log_likelihoods[n], occupancy = forward_backward(scores, graph)
    result.occupancies[n, :frames, : len(labels)] = occupancy[:, graph.positions >= 0]


def batch_posteriors(batch: Batch) -> Posteriors:
    utterances = len(batch.frame_counts)
    padded_frames = len(batch.rows) // utterances
    width = row_width(np.diff(batch.label_offsets).max())
    result = Posteriors(
        log_likelihoods=np.empty(utterances),
        accurate=np.empty(utterances, dtype=np.bool_),
        occupancies=np.empty((utterances, padded_frames, width), dtype=batch.rows.dtype),
        normalisers=np.empty((utterances, padded_frames)),
    )

    def work(share: Integers) -> None:
        fill_posteriors(batch, share, result)
        for n in share[~result.accurate[share]]:
            _redo_in_logarithms(batch, n, result)

    _across_threads(batch, work)
    return result


def as_batch(scores: Tensor, targets: Targets, from_logits: bool) -> Batch:
    """View scores (frames, utterances, vocabulary) as rows; a transposed batch-first tensor is not copied."""
    frames, utterances, vocabulary = scores.shape
    batch_first = scores.transpose(0, 1)
    stored, steps = (batch_first, (frames, 1)) if batch_first.is_contiguous() else (scores, (1, utterances))
    rows = stored.detach().contiguous().numpy().reshape(-1, vocabulary)
    offsets = np.concatenate([[0], targets.label_counts.cumsum()])
    return Batch(rows, *steps, targets.frame_counts, targets.labels, offsets, targets.blank, from_logits)


class _CpuCtcLoss(torch.autograd.Function):
    """Per-utterance losses of `scores`, whose values `batch` holds."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, batch: Batch) -> Tensor:
        ctx.batch, ctx.posteriors = batch, batch_posteriors(batch)
        if batch.from_logits:  # backward reads them again, so let autograd notice an in-place change
            ctx.save_for_backward(scores)
        ctx.shape = scores.shape
        return torch.from_numpy(-ctx.posteriors.log_likelihoods).to(scores.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, loss_gradients: Tensor) -> tuple[Tensor, None]:
        _ = ctx.saved_tensors
        batch: Batch = ctx.batch
        weights = loss_gradients.double().contiguous().numpy()
        gradient = np.empty_like(batch.rows)
        _across_threads(batch, lambda share: fill_gradient(batch, share, ctx.posteriors, weights, gradient))
        vocabulary = gradient.shape[1]
        strides = (batch.frame_step * vocabulary, batch.utterance_step * vocabulary, 1)
        return torch.from_numpy(gradient).as_strided(ctx.shape, strides), None


def cpu_losses(scores: Tensor, targets: Targets, from_logits: bool) -> Tensor:
    losses: Tensor = _CpuCtcLoss.apply(scores, as_batch(scores, targets, from_logits))
    return losses
