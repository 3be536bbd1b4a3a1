"""Running a model over many utterances."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from asrkit.features.normalisation import NormalisedFeatures
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel

_BATCH_FRAMES = {"cpu": 6_000, "cuda": 100_000}  # padded input frames: to fit the cache, or to fill a GPU
FRAME_BUCKET = 32  # each new shape costs the convolution libraries a compilation, so lengths are rounded up


def bucketed(frames: int) -> int:
    return max(1, -(-frames // FRAME_BUCKET)) * FRAME_BUCKET


def fill_batches(frames_shortest_first: Iterable[int], budget: int) -> list[range]:
    """Runs of neighbours that fit the budget of padded frames. An utterance over it is a batch by itself."""
    batches: list[range] = []
    for index, frames in enumerate(frames_shortest_first):
        if batches and (len(batches[-1]) + 1) * bucketed(frames) <= budget:
            batches[-1] = range(batches[-1].start, index + 1)
        else:
            batches.append(range(index, index + 1))
    return batches


def log_probabilities(
    model: AcousticModel, features: NormalisedFeatures, utterances: Iterable[str]
) -> Iterator[tuple[str, Matrix]]:
    """Each utterance with its (frames, outputs) log-probabilities in float32, shortest first."""
    model.eval()
    ordered = sorted(utterances, key=features.frames)
    for batch in fill_batches(map(features.frames, ordered), _BATCH_FRAMES[model.device.type]):
        names = ordered[batch.start : batch.stop]
        inputs, lengths = features.batch(names, bucketed(features.frames(names[-1])))
        # TensorFloat-32 rounds differently for each shape, which would make outputs depend on the batch.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            logits, lengths = model(inputs.to(model.device), lengths)
            scores: np.ndarray = model.log_probs(logits).cpu().numpy()
        for name, padded, length in zip(names, scores, lengths.tolist(), strict=True):
            yield name, padded[:length]
