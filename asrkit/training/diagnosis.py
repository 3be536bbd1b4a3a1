"""Why a model writes nothing. CTC starts out blank, so this matters only once training is well under way."""

import numpy as np

from asrkit.models.acoustic import AcousticModel
from asrkit.training.examples import TrainingSet

_LOOKED_AT = 50  # utterances
_USUAL_RATES = (1e-4, 2e-2)
_MOST_CROWDED = 0.6  # of the frames, taken by labels
_FEWEST_UPDATES = 300
_FEWEST_EXAMPLES_OF_A_UNIT = 5  # at the median


def likely_cause_of_blanks(model: AcousticModel, training: TrainingSet, updates: int) -> str:
    """`updates` is how many the whole of training has."""
    examples, rate = training.examples, model.config.training.learning_rate
    some = examples[:: max(1, len(examples) // _LOOKED_AT)]
    if np.median([training.features.store[example.id].std(axis=0).max() for example in some]) < 1e-3:
        return "the features hardly vary, so the audio is probably silent; listen to it, and to each of its channels"
    if not _USUAL_RATES[0] <= rate <= _USUAL_RATES[1]:
        return f"training.learning_rate={rate:g} is very {'low' if rate < _USUAL_RATES[0] else 'high'}; try 0.003"
    crowding = sum(example.fewest_frames for example in some) / sum(example.frames for example in some)
    if crowding > _MOST_CROWDED:
        return f"the labels need {crowding:.0%} of the frames; lower model.stride, or use units.kind=bpe"
    if updates < _FEWEST_UPDATES:
        return f"{updates} updates are too few; raise training.epochs, or lower training.batch_seconds"
    counts = np.bincount(np.concatenate([example.labels for example in examples]))
    if np.median(counts[counts > 0]) < _FEWEST_EXAMPLES_OF_A_UNIT:
        return "most units occur only a few times; use more speech, smaller units, or -c pretrained"
    return "the transcripts may not belong to their audio; listen to a few, or check them with `asrkit align`"
