"""A pretrained encoder's outputs for a set's utterances, to be stored as its features."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

import numpy as np

from asrkit.errors import AsrkitError, raise_problems
from asrkit.features.extraction import column_moments, read_utterance
from asrkit.features.store import Extracted
from asrkit.models.interface import Samples
from asrkit.models.pretrained.encoder import PretrainedEncoder
from asrkit.recognition.batches import run_in_batches
from asrkit.records import Utterance

_CORE_SECONDS, _CONTEXT_SECONDS = 30, 2  # a longer utterance is heard in parts, since attention's cost is quadratic


def encode_utterances(groups: Sequence[Sequence[Utterance]], encoder: PretrainedEncoder) -> Iterator[Extracted]:
    """In the order given. Unreadable files are reported together, at the end."""
    rate, hop, problems = encoder.shape.sampling_rate, encoder.shape.hop, []
    core, context = _CORE_SECONDS * rate // hop, _CONTEXT_SECONDS * rate // hop  # frames

    def parts(utterances: Sequence[Utterance]) -> Iterator[tuple[tuple[Utterance, float, int], Samples]]:
        for utterance in utterances:
            try:
                samples, seconds = read_utterance(utterance, rate)
            except AsrkitError as error:
                problems.append(str(error))
                continue
            for first in range(0, max(1, encoder.shape.frames(len(samples))), core):
                before = min(first, context)
                yield (utterance, seconds, before), samples[(first - before) * hop : (first + core + context) * hop]

    batch = round(encoder.batch_seconds * rate)
    encoded = chain.from_iterable(run_in_batches(encoder.features, parts(one), batch, encoder.device) for one in groups)
    for (utterance, seconds), group in groupby(encoded, key=lambda item: item[0][:2]):
        features = np.concatenate([rows[before : before + core] for (_, _, before), rows in group])
        yield Extracted(utterance.id, utterance.speaker, seconds, features, column_moments(features))
    raise_problems(sorted(set(problems)))
