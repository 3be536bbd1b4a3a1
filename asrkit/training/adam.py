"""AdamW by torch's function. Its optimiser classes import its compiler, which takes nearly as long as torch itself."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_BETAS, _EPSILON = (0.9, 0.98), 1e-8


class Group(NamedTuple):
    parameters: Sequence[Tensor]
    weight_decay: float = 0.0
    rate_share: float = 1.0


def _new_state(tensor: Tensor) -> dict[str, Tensor]:
    """These names are part of a checkpoint's format."""
    return {"step": tensor.new_zeros(()), "exp_avg": torch.zeros_like(tensor), "exp_avg_sq": torch.zeros_like(tensor)}


class AdamW:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        self.states = {tensor: _new_state(tensor) for group in groups for tensor in group.parameters}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for parameters, decay, share in self._groups:
            gradients = {tensor: tensor.grad for tensor in parameters if tensor.grad is not None}
            means, squares, steps = (
                [self.states[tensor][name] for tensor in gradients] for name in ("exp_avg", "exp_avg_sq", "step")
            )
            adamw(
                list(gradients),
                list(gradients.values()),
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                maximize=False,
                lr=rate * share,
                weight_decay=decay,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                eps=_EPSILON,
            )
