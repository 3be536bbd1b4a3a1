"""An epoch's batches: utterances of like length together, in random order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrkit.config import Config
from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.recognition.scores import fill_batches
from asrkit.training.examples import Example


class PlannedBatch(NamedTuple):
    examples: list[Example]
    frames: list[int]  # each one's length once it is stretched; the last is the longest
    frame_rate: float = FRAMES_PER_SECOND

    @property
    def labels(self) -> int:
        return sum(len(example.labels) for example in self.examples)

    def part(self, number: int, count: int) -> PlannedBatch:
        return PlannedBatch(self.examples[number::count], self.frames[number::count], self.frame_rate)


def plan_epoch(
    examples: Sequence[Example],
    config: Config,
    batch_seconds: float,
    random: np.random.Generator,
    frame_rate: float = FRAMES_PER_SECOND,
) -> list[PlannedBatch]:
    """Stretching is drawn here, so that batches are sorted by the lengths that the model will see."""
    stretch = 0.0 if config.features.kind == "symbols" else config.augment.stretch
    stretches = 1 + stretch * random.uniform(-1, 1, len(examples))
    frames = np.rint(stretches * [example.frames for example in examples]).astype(np.int64)
    frames = frames.clip(min=[example.fewest_frames for example in examples])
    order = np.lexsort([random.random(len(examples)), frames])
    if size := config.training.batch_utterances:
        batches = [range(first, min(first + size, len(order))) for first in range(0, len(order), size)]
    else:
        batches = fill_batches(frames[order].tolist(), round(batch_seconds * frame_rate))
    return [
        PlannedBatch(
            [examples[index] for index in order[batches[place]]], frames[order[batches[place]]].tolist(), frame_rate
        )
        for place in random.permutation(len(batches))
    ]
