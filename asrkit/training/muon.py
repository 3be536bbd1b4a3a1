"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

torch's takes no convolution kernels, and always multiplies in bfloat16, which many CPUs only emulate.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

_MOMENTUM = 0.95
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315  # a polynomial that drives singular values towards 1
_ITERATIONS = 3  # the usual five train no better here
_CACHED_WEIGHTS = 2**17  # a core updates about so many at once


def orthogonalised(matrices: Tensor) -> Tensor:
    """For (count, rows, columns), with singular values of at most 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    for _ in range(_ITERATIONS):
        gram = matrices.mT @ matrices if is_tall else matrices @ matrices.mT  # whichever is smaller
        factor = gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrices = matrices.baddbmm(*((matrices, factor) if is_tall else (factor, matrices)), beta=_LINEAR)
    return matrices


class Muon:
    def __init__(self, matrices: Sequence[Tensor], dtype: torch.dtype) -> None:
        self.matrices, self.dtype = matrices, dtype
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]
        by_shape: dict[torch.Size, list[int]] = {}
        for index, matrix in sorted(enumerate(matrices), key=lambda item: -item[1].numel()):
            by_shape.setdefault(matrix.shape, []).append(index)
        self._alike: list[list[int]] = []
        for shape, indices in by_shape.items():
            size = max(1, _CACHED_WEIGHTS // shape.numel()) if matrices[0].is_cpu else len(indices)
            self._alike += [indices[first : first + size] for first in range(0, len(indices), size)]

    @torch.no_grad()
    def _update(self, indices: list[int], rate: float, decay: float) -> None:
        matrices, momenta = ([tensors[index] for index in indices] for tensors in (self.matrices, self.momenta))
        gradients = [matrix.grad for matrix in matrices if matrix.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov's look ahead
        directions = torch.stack(gradients).flatten(2)
        directions = directions.div_(directions.norm(dim=(1, 2), keepdim=True) + 1e-12).to(self.dtype)
        _, rows, columns = directions.shape
        steps = orthogonalised(directions).float().view(-1, *matrices[0].shape).unbind()
        torch._foreach_mul_(matrices, 1 - decay)
        torch._foreach_sub_(matrices, steps, alpha=rate * max(1, rows / columns) ** 0.5)

    def tasks(self, rate: float, decay: float) -> Iterable[Callable[[], None]]:
        """One step, in pieces that may run side by side, the largest first. It uses up the gradients."""
        return [partial(self._update, indices, rate, decay) for indices in self._alike]
