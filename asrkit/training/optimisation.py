"""From a gradient to new weights: Muon and AdamW, then SGD if the schedule asks, with clipping and weight noise."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.config import TrainingConfig
from asrkit.models.noise import drawing_from, normal_like
from asrkit.training.adam import AdamW, Group
from asrkit.training.muon import Muon
from asrkit.training.workers import Threads

_MUON_RATE = 2.7  # times AdamW's


class Optimiser:
    def __init__(
        self,
        model: nn.Module,
        config: TrainingConfig,
        epochs: int,
        hidden: Sequence[Tensor] = (),
        dtype: torch.dtype = torch.float32,
        pretrained: Sequence[Tensor] = (),
        pretrained_rate: float = 0.0,
    ) -> None:
        """Muon takes the `hidden` matrices, and multiplies in `dtype`. The `pretrained` parameters follow the same
        schedule up to their own rate, and do not decay."""
        self.config = config
        self.adam_epochs = max(1, epochs - round(config.sgd_share * epochs))
        self.parameters = list(model.parameters())
        new = [tensor for tensor in self.parameters if tensor not in set(pretrained)]
        self.matrices = [tensor for tensor in new if tensor.dim() > 1]
        for_muon = set(hidden) if config.optimiser == "muon" else set()
        self.muon = Muon([tensor for tensor in self.matrices if tensor in for_muon], dtype)
        self.adam = AdamW(
            [
                Group([tensor for tensor in self.matrices if tensor not in for_muon], config.weight_decay),
                Group([tensor for tensor in new if tensor.dim() <= 1]),
                Group(pretrained, rate_share=pretrained_rate / config.learning_rate),
            ]
        )

    def learning_rate(self, epochs_done: float) -> float:
        """Adam's rises linearly, then holds or falls along half a cosine to zero."""
        config, share_done = self.config, epochs_done / self.adam_epochs
        if share_done > 1:
            return config.sgd_learning_rate
        if share_done < config.warmup:
            return config.learning_rate * share_done / config.warmup
        if config.schedule == "constant":
            return config.learning_rate
        return config.learning_rate * (1 + math.cos(math.pi * (share_done - config.warmup) / (1 - config.warmup))) / 2

    @contextmanager
    def noisy_weights(self, seed: Sequence[int]) -> Iterator[None]:
        """Inside, the weights carry Gaussian noise. The step that follows applies to the clean ones."""
        noisy = [tensor.data for tensor in self.matrices] if self.config.weight_noise else []
        clean = [tensor.clone() for tensor in noisy]
        if noisy:
            with drawing_from(np.random.default_rng(seed), noisy[0].device):
                for tensor in noisy:
                    tensor.add_(normal_like(tensor), alpha=self.config.weight_noise)
        try:
            yield
        finally:
            for tensor, saved in zip(noisy, clean, strict=True):
                tensor.copy_(saved)

    def clip(self) -> bool:
        """Limit the gradient's norm, and say whether it is finite."""
        return bool(nn.utils.clip_grad_norm_(self.parameters, self.config.clip_norm, foreach=True).isfinite())

    @torch.no_grad()
    def _descend(self, rate: float, labels_per_utterance: float) -> None:
        """Plain SGD. Published rates are for a loss per utterance, whereas Adam ignores the scale."""
        for tensor in self.parameters:
            if tensor.grad is not None:
                gradient = tensor.grad.mul_(labels_per_utterance).add_(tensor, alpha=self.config.sgd_weight_decay)
                tensor.sub_(gradient, alpha=rate)

    def step(self, epochs_done: float, labels_per_utterance: float, threads: Threads) -> None:
        rate = self.learning_rate(epochs_done)
        if epochs_done > self.adam_epochs:
            self._descend(rate, labels_per_utterance)
        else:
            tasks = list(self.muon.tasks(_MUON_RATE * rate, self.config.weight_decay * rate))
            tasks.append(partial(self.adam.step, rate))
            list(threads.run(tasks))
