"""What the loop trains on and checks itself against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.ctc.targets import Targets
from asrkit.errors import AsrkitError, name_with_reasons
from asrkit.features.normalisation import NormalisedFeatures
from asrkit.models.acoustic import AcousticModel
from asrkit.records import PhoneMap, Transcripts

LONGEST_SECONDS = 300  # the loss needs memory for frames times labels: about a gigabyte at this length


class Example(NamedTuple):
    id: str
    labels: NDArray[np.int64]
    frames: int  # of input
    fewest_frames: int  # of input that still fit the labels
    times: NDArray[np.float64] | None = None  # (labels, 2): each label's start and end, where an alignment is given
    phones: NDArray[np.int32] | None = None  # for the second head, where they are known


@dataclass(frozen=True)
class TrainingSet:
    features: NormalisedFeatures
    examples: list[Example]
    phone_outputs: int = 0  # of the second head


@dataclass(frozen=True)
class DevSet:
    features: NormalisedFeatures
    examples: list[Example]  # for the loss: those that the model can spell and that have enough frames
    references: Transcripts  # for the error rate: all
    phone_map: PhoneMap

    @cached_property
    def sample(self) -> str:
        """The utterance that is shown as training goes: one of middling length."""
        spoken = sorted((len(words), key) for key, words in self.references.items() if words)
        return spoken[len(spoken) // 2][1]

    def only_sample(self) -> DevSet:
        return DevSet(self.features, [], {self.sample: self.references[self.sample]}, self.phone_map)


def _too_long() -> str:
    return f"longer than {LONGEST_SECONDS} s: cut it, as `prep folder --cut` does"


def require_some_short(durations: Mapping[str, Mapping[str, float]]) -> None:
    """By each set's seconds, so that hours of features are not computed in vain. A set without them passes."""
    if all(seconds and min(seconds.values()) > LONGEST_SECONDS for seconds in durations.values()):
        reasons = dict.fromkeys(chain.from_iterable(durations.values()), _too_long())
        raise AsrkitError(f"no training utterance can be used: {name_with_reasons(reasons)}")


def make_examples(
    model: AcousticModel, features: NormalisedFeatures, transcripts: Mapping[str, Sequence[str]]
) -> tuple[list[Example], dict[str, str]]:
    """The usable examples, and why each other one is not."""
    examples, unusable = [], {}
    for key, words in transcripts.items():
        tokens = model.units.spell(words)
        if unknown := [token for token in tokens if token not in model.units.ids]:
            unusable[key] = f"{unknown[0]} is not one of the model's units"
            continue
        labels = np.array([model.units.ids[token] for token in tokens], dtype=np.int64)
        needed, frames = max(1, model.topology.frames_needed(labels)), features.frames(key)
        if frames > LONGEST_SECONDS * model.input_rate:
            unusable[key] = _too_long()
        elif not (len(labels) or model.topology.has_filler):
            unusable[key] = "its transcript is empty, and the topology has neither blank nor silence"
        elif model.output_frames(frames) < needed:
            unusable[key] = f"too short: {model.output_frames(frames)} frames for labels that need {needed}"
        else:
            examples.append(Example(key, labels, frames, model.fewest_input_frames(needed)))
    return examples, unusable


def with_phones(training: TrainingSet, phones: Transcripts) -> TrainingSet:
    ids = {phone: number for number, phone in enumerate(sorted(set(chain.from_iterable(phones.values()))), start=1)}
    examples = [
        item._replace(phones=np.array([ids[phone] for phone in phones[item.id]], np.int32))
        if item.id in phones
        else item
        for item in training.examples
    ]
    return TrainingSet(training.features, examples, len(ids) + 1 if ids else 0)


def targets_of(examples: Sequence[Example], output_frames: Sequence[int], blank: int) -> Targets:
    labels = [example.labels for example in examples]
    return Targets(np.concatenate(labels), np.array([len(row) for row in labels]), np.array(output_frames), blank)
