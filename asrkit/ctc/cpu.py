"""The loss on the CPU: the rescaled chain first, and logarithms where that proves inaccurate."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asrkit.ctc.chain import (
    Batch,
    Posteriors,
    fill_gradient,
    fill_posteriors,
    fill_totals,
    row_width,
    subtract_normalisers,
)
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.targets import Targets
from asrkit.ctc.topology import Topology, frames_needed
from asrkit.ctc.torch_threads import run_all

# Scores or trellis states in one task: enough that taking the GIL between tasks costs little.
_CELLS_PER_TASK = 200_000


def _in_tasks(work: Callable[[int, int], object], count: int, cells: int) -> list[Callable[[], object]]:
    """Cut work(0, count) into pieces that are worth a thread's while."""
    step = -(-count // (cells // _CELLS_PER_TASK + 1))
    return [partial(work, first, min(first + step, count)) for first in range(0, count, step)]


def _redo_in_logarithms(batch: Batch, n: int, result: Posteriors) -> None:
    frames = batch.frame_counts[n]
    labels = batch.labels[batch.label_offsets[n] : batch.label_offsets[n + 1]]
    if frames < frames_needed(labels):
        result.log_likelihoods[n] = -np.inf
        return
    tokens, columns = np.unique(np.append(labels, batch.blank), return_inverse=True)
    rows = n * batch.utterance_step + np.arange(frames) * batch.frame_step
    scores = batch.rows[rows[:, None], tokens].astype(np.float64)
    graph = Topology(len(tokens), blank=columns[-1]).graph(columns[:-1])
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
        totals=np.empty(len(batch.rows)),
        normalisers=np.empty(len(batch.rows)),
    )

    def sum_paths(first: int, end: int) -> None:
        fill_posteriors(batch, first, end, result)
        for n in range(first, end):
            if not result.accurate[n]:
                _redo_in_logarithms(batch, n, result)

    def sum_rows(first: int, end: int) -> None:
        fill_totals(batch.rows[first:end], result.totals[first:end], result.normalisers[first:end])

    tasks = _in_tasks(sum_paths, utterances, 2 * result.occupancies.size)
    if batch.from_logits:
        tasks += _in_tasks(sum_rows, len(batch.rows), batch.rows.size // 2)
    run_all(tasks)
    if batch.from_logits:
        subtract_normalisers(batch, result)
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
        _ = ctx.saved_tensors  # raises if they have changed
        batch, posteriors = ctx.batch, ctx.posteriors
        weights = loss_gradients.double().contiguous().numpy()
        gradient = np.empty_like(batch.rows)

        def fill(first: int, end: int) -> None:
            fill_gradient(batch, first, end, posteriors, weights, gradient)

        run_all(_in_tasks(fill, len(gradient), gradient.size // 2))
        vocabulary = gradient.shape[1]
        strides = (batch.frame_step * vocabulary, batch.utterance_step * vocabulary, 1)
        return torch.from_numpy(gradient).as_strided(ctx.shape, strides), None


def cpu_losses(scores: Tensor, targets: Targets, from_logits: bool) -> Tensor:
    losses: Tensor = _CpuCtcLoss.apply(scores, as_batch(scores, targets, from_logits))
    return losses
