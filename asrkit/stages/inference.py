"""What `decode` and `align` share: a model's scores for each utterance of a set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike

from asrkit.console import inform, progress
from asrkit.devices import describe
from asrkit.errors import AsrkitError, raise_problems
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel
from asrkit.models.interface import SpeechModel
from asrkit.parallel import ordered_map
from asrkit.recognition.recordings import Recording, as_one_matrix, score_recordings
from asrkit.recognition.scores import log_probabilities
from asrkit.stages.features import open_features
from asrkit.stages.workspace import Workspace

Result = TypeVar("Result")

_LONGEST_HEARD_WHOLE = 300  # seconds


class ScoredSet(ABC):
    model: SpeechModel
    set_name: str
    utterances: dict[str, float]  # each one's seconds

    def seconds(self, utterance: str) -> float:
        return self.utterances[utterance]

    @abstractmethod
    def _scores(self, utterances: Collection[str]) -> Iterator[tuple[str, Matrix]]: ...

    def map(
        self, activity: str, work: Callable[[str, Matrix], Result], utterances: Collection[str], threaded: bool = False
    ) -> Iterator[tuple[str, Result]]:
        """Call `work` on each utterance's log-probabilities. Threads pay only if it mostly runs without the GIL."""
        inform(f"{activity} {len(utterances)} utterances of {self.set_name} on {describe(self.model.device)}.")
        threads = torch.get_num_threads() if threaded else 1
        with progress(activity, len(utterances)) as advance:
            for result in ordered_map(lambda item: (item[0], work(*item)), self._scores(utterances), threads):
                yield result
                advance(1)


class _FromFeatures(ScoredSet):
    model: AcousticModel

    def __init__(self, workspace: Workspace, model: AcousticModel, set_name: str) -> None:
        self.model, self.set_name, self._store = model, set_name, open_features(workspace, model, set_name)
        self.utterances = {key: entry.seconds for key, entry in self._store.index.items()}

    def _scores(self, utterances: Collection[str]) -> Iterator[tuple[str, Matrix]]:
        return log_probabilities(self.model, self.model.inputs_from(self._store), utterances)


class _FromAudio(ScoredSet):
    def __init__(self, workspace: Workspace, model: SpeechModel, set_name: str, dtype: DTypeLike) -> None:
        if workspace.holds_symbols(set_name):
            raise AsrkitError(f"{set_name} holds symbols, and a published model needs audio")
        self.model, self.set_name, self._dtype = model, set_name, dtype
        self._by_id = {utterance.id: utterance for utterance in workspace.utterances(set_name)}
        durations = workspace.durations(set_name)
        self.utterances = {key: durations.get(key, 0.0) for key in self._by_id}

    def _scores(self, utterances: Collection[str]) -> Iterator[tuple[str, Matrix]]:
        problems, chosen = [], [self._by_id[key] for key in utterances]
        recordings = (Recording(utterance.audio, *(utterance.segment or ())[1:]) for utterance in chosen)
        for key, (recording, pieces) in zip(utterances, score_recordings(self.model, recordings), strict=True):
            log_probs = as_one_matrix(pieces, self.model, self._dtype)
            self.utterances[key] = recording.seconds
            if recording.error:
                problems.append(str(recording.error))
            else:
                yield key, log_probs
        raise_problems(sorted(set(problems)))


def scored_set(workspace: Workspace, model: SpeechModel, set_name: str, any_length: bool = False) -> ScoredSet:
    """A model trained here reads stored features, and a published one the audio.

    With `any_length`, a set with a very long utterance is heard in windows, and its scores have half precision.
    """
    is_long = any_length and max(workspace.durations(set_name).values(), default=0.0) > _LONGEST_HEARD_WHOLE
    if isinstance(model, AcousticModel) and not is_long:
        return _FromFeatures(workspace, model, set_name)
    return _FromAudio(workspace, model, set_name, np.float16 if is_long else np.float32)
