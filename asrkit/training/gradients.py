"""A batch's gradient, as the sum of its parts'.

The parts run side by side on cores or in processes, or else one after another. Each has its own randomness and
batch statistics, so the sum is the same either way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.models.noise import drawing_from
from asrkit.models.padding import strided_length
from asrkit.parallel import ordered_map
from asrkit.training.augmentation import augment
from asrkit.training.batching import PlannedBatch
from asrkit.training.criteria import Criterion
from asrkit.training.learner import Learner, phone_loss
from asrkit.training.workers import Team, Threads

_PREFETCHING_THREADS = 4


@dataclass
class Part:
    batch: PlannedBatch
    weight: float  # of its summed loss; 0 where it only keeps a process in step with the others
    random: np.random.Generator
    inputs: Tensor | None = None


class Outcome(NamedTuple):
    loss: Tensor  # the criterion's, summed
    on_cudnn: int  # utterances
    outputs: Tensor  # Criterion.output_sums


class Gradients:
    def __init__(self, learner: Learner, criterion: Criterion, team: Team, in_bfloat16: bool) -> None:
        self.learner, self.criterion, self.team, self.in_bfloat16 = learner, criterion, team, in_bfloat16
        self.model, self.parameters = learner.model, list(learner.parameters())
        self._twins: list[Learner] = []
        self._together = nn.parallel.DistributedDataParallel(learner) if team.size > 1 else None

    def own_parts(self, batch: PlannedBatch, count: int, seed: Sequence[int]) -> list[Part]:
        """This process's share of the batch's `count` parts. It always has one."""
        weight = 1 / max(1, batch.labels)
        numbers = self.team.share(range(min(count, len(batch.examples))))
        parts = [Part(batch.part(number, count), weight, np.random.default_rng([*seed, number])) for number in numbers]
        return parts or [Part(batch.part(0, len(batch.examples)), 0.0, np.random.default_rng(seed))]

    def _inputs(self, part: Part) -> Tensor:
        features = self.criterion.training.features.batch([example.id for example in part.batch.examples])[0]
        return augment(features, part.batch, self.model.config, part.random)

    def prefetched(self, batches: Iterator[list[Part]]) -> Iterator[list[Part]]:
        """For a GPU, threads read and augment ahead, into pinned memory. A CPU has no cores to spare for that."""

        def load(parts: list[Part]) -> list[Part]:
            for part in parts:
                with torch.cuda.device(self.team.device):
                    part.inputs = self._inputs(part).pin_memory()
            return parts

        return ordered_map(load, batches, _PREFETCHING_THREADS) if self.team.device.type == "cuda" else batches

    def _objective(self, network: nn.Module, part: Part, share_done: float) -> tuple[Tensor, Outcome]:
        model, device, frames = self.model, self.team.device, torch.tensor(part.batch.frames)
        inputs = (self._inputs(part) if part.inputs is None else part.inputs).to(device, non_blocking=True)
        mixed = torch.autocast(device.type, torch.bfloat16, enabled=self.in_bfloat16, cache_enabled=False)
        with drawing_from(part.random, device), mixed:
            logits, phone_logits = network(inputs, frames)
        lengths = model.output_frames(frames)
        losses = self.criterion.losses(logits, lengths, part.batch, share_done)
        objective = loss = losses.values.sum()
        if phone_logits is not None:
            phones = phone_loss(phone_logits, strided_length(frames, model.front_end.stride), part.batch.examples)
            objective = loss + model.config.criterion.phone_weight * phones
        counts, outputs = int(part.weight > 0), self.criterion.output_sums(logits.detach(), lengths)
        return objective * part.weight, Outcome(counts * loss.detach(), counts * losses.on_cudnn, counts * outputs)

    def _alone(self, network: Learner, part: Part, share_done: float) -> tuple[Sequence[Tensor], Outcome]:
        objective, outcome = self._objective(network, part, share_done)
        return torch.autograd.grad(objective, self.parameters, materialize_grads=True), outcome

    def compute(self, parts: Sequence[Part], share_done: float, threads: Threads) -> Outcome:
        """Leave the gradient of the whole batch's loss per label in the parameters. The outcome is this process's."""
        if not self.model.training:
            self.learner.train()
        self._twins += [self.learner.twin() for _ in range(len(parts) - 1 - len(self._twins))]
        if self._together:  # it takes the mean over the processes
            for part in parts:
                part.weight *= self.team.size
        pairs = list(zip([self.learner, *self._twins], parts, strict=False))[bool(self._together) :]
        total: tuple[Tensor, ...] = ()
        outcomes = []
        for gradients, outcome in threads.run(partial(self._alone, *pair, share_done) for pair in pairs):
            outcomes.append(outcome)
            total = torch._foreach_add(total, tuple(gradients)) if total else tuple(gradients)
        for index, tensor in enumerate(self.parameters):
            # Autograd may give two parameters one tensor, and the fused optimiser needs each in its parameter's layout.
            tensor.grad = total[index].to(tensor.dtype, copy=len(pairs) == 1).contiguous() if total else None
        if self._together:  # this pass adds to the sum so far, and shares the result
            objective, outcome = self._objective(self._together, parts[0], share_done)
            objective.backward()
            outcomes.append(outcome)
        return Outcome(*map(sum, zip(*outcomes, strict=True)))  # type: ignore[arg-type]
