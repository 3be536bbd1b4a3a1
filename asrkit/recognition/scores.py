"""Running a model over many utterances."""

from collections.abc import Iterable, Iterator, Sequence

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


def batch_scores(model: AcousticModel, features: NormalisedFeatures, batch: Sequence[str]) -> dict[str, Matrix]:
    """For one of `batches_of`: each utterance's (frames, outputs) log-probabilities in float32."""
    if model.training:
        model.eval()
    inputs, lengths = features.batch(batch, bucketed(features.frames(batch[-1])))
    return dict(zip(batch, model.score_batch(inputs, lengths), strict=True))


def log_probabilities(
    model: AcousticModel, features: NormalisedFeatures, utterances: Iterable[str]
) -> Iterator[tuple[str, Matrix]]:
    """For any number of utterances, shortest first."""
    for batch in batches_of(model, features, utterances):
        yield from batch_scores(model, features, batch).items()
