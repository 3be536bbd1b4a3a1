"""The randomness inside a network in training. Threads that share torch's generator would draw in no fixed order."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16  # a dropout rate is rounded to one of so many
_thread = threading.local()


@contextmanager
def drawing_from(random: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Inside, this thread's noise follows from `random`."""
    if device.type == "cuda":
        torch.cuda.manual_seed(int(random.integers(2**62)))
    _thread.random = random
    try:
        yield
    finally:
        del _thread.random


def _random() -> np.random.Generator:
    return getattr(_thread, "random", None) or np.random.default_rng(int(torch.randint(2**62, ())))


def normal_like(values: Tensor) -> Tensor:
    generator = torch.Generator(values.device).manual_seed(int(_random().integers(2**62)))
    return torch.empty_like(values).normal_(generator=generator)


class Dropout(nn.Dropout):
    """On a CPU, torch's spends as long on its random numbers as a small layer does on its products."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        draws = _random().bit_generator.random_raw(-(-values.numel() // 4)).view(np.uint16)
        kept = torch.from_numpy((draws >= round(self.p * _LEVELS)).view(np.uint8))
        scales = torch.empty_like(values)  # with the same order in memory
        return values * scales.copy_(kept.as_strided(scales.shape, scales.stride())).div_(1 - self.p)
