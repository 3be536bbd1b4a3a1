"""Running a model over many utterances."""

from collections.abc import Iterable, Iterator

from asrkit.features.normalisation import NormalisedFeatures
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel
from asrkit.models.padding import bucketed


def fill_batches(frames_shortest_first: Iterable[int], budget: int) -> list[range]:
    """Runs of neighbours that fit the budget of padded frames. An utterance over it is a batch by itself."""
    batches: list[range] = []
    for index, frames in enumerate(frames_shortest_first):
        if batches and (len(batches[-1]) + 1) * bucketed(frames) <= budget:
            batches[-1] = range(batches[-1].start, index + 1)
        else:
            batches.append(range(index, index + 1))
    return batches


def batches_of(model: AcousticModel, features: NormalisedFeatures, utterances: Iterable[str]) -> list[list[str]]:
    """Shortest first."""
    ordered = sorted(utterances, key=features.frames)
    batches = fill_batches(map(features.frames, ordered), round(model.batch_seconds * model.input_rate))
    return [ordered[batch.start : batch.stop] for batch in batches]


def log_probabilities(
    model: AcousticModel, features: NormalisedFeatures, utterances: Iterable[str]
) -> Iterator[tuple[str, Matrix]]:
    """Each utterance with its (frames, outputs) log-probabilities in float32, shortest first."""
    if model.training:
        model.eval()
    for names in batches_of(model, features, utterances):
        inputs, lengths = features.batch(names, bucketed(features.frames(names[-1])))
        yield from zip(names, model.score_batch(inputs, lengths), strict=True)
