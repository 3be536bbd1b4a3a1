"""What `decode` and `align` share: a model's scores for each utterance of a set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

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
from asrkit.recognition.batches import side_by_side
from asrkit.recognition.recordings import Recording, as_one_matrix, score_recordings
from asrkit.recognition.scores import batch_scores, batches_of
from asrkit.shards import WHOLE, Shard, in_groups
from asrkit.stages.features import open_features
from asrkit.stages.workspace import Workspace

Groups = Sequence[Sequence[str]]  # of utterance ids

_LONGEST_HEARD_WHOLE = 300  # seconds


class ScoredSet(ABC):
    model: SpeechModel
    set_name: str
    utterances: dict[str, float]  # each one's seconds

    def seconds(self, utterance: str) -> float:
        return self.utterances[utterance]

    @abstractmethod
    def _scores(self, groups: Groups) -> Iterator[tuple[str, Matrix]]: ...

    def batches(self) -> Groups:
        """Groups whose scores are, to the last bit, the same with or without the others."""
        return in_groups(list(self.utterances), self.seconds)

    def share(self, groups: Groups, shard: Shard | None) -> Groups:
        return (shard or WHOLE).share(groups, self.seconds)

    def map[Result](
        self, activity: str, work: Callable[[str, Matrix], Result], groups: Groups, threaded: bool = False
    ) -> Iterator[tuple[str, Result]]:
        """Call `work` on each utterance's log-probabilities, group by group. Threads pay only if it frees the GIL."""
        count = sum(map(len, groups))
        inform(f"{activity} {count} utterances of {self.set_name} on {describe(self.model.device)}.")
        threads = torch.get_num_threads() if threaded else 1
        with progress(activity, count) as advance:
            for result in ordered_map(lambda item: (item[0], work(*item)), self._scores(groups), threads):
                yield result
                advance(1)


class _FromFeatures(ScoredSet):
    model: AcousticModel

    def __init__(self, workspace: Workspace, model: AcousticModel, set_name: str) -> None:
        store = open_features(workspace, model, set_name)
        self.model, self.set_name, self._features = model, set_name, model.inputs_from(store)
        self.utterances = {key: entry.seconds for key, entry in store.index.items()}

    def batches(self) -> Groups:
        return batches_of(self.model, self._features, self.utterances)

    def _scores(self, groups: Groups) -> Iterator[tuple[str, Matrix]]:
        # A batch for each core. The count is the whole set's, so that shards compute just as one job does.
        cores = torch.get_num_threads()
        workers = min(cores, len(self.batches()) or 1) if self.model.device.type == "cpu" else 1
        batches = (batch for group in groups for batch in batches_of(self.model, self._features, group))
        tasks = ((batch, cores // workers) for batch in batches)
        for scores in side_by_side(partial(batch_scores, self.model, self._features), tasks, workers):
            yield from scores.items()


class _FromAudio(ScoredSet):
    def __init__(self, workspace: Workspace, model: SpeechModel, set_name: str, dtype: DTypeLike) -> None:
        if workspace.holds_symbols(set_name):
            raise AsrkitError(f"{set_name} holds symbols, and a published model needs audio")
        self.model, self.set_name, self._dtype = model, set_name, dtype
        self._by_id = {utterance.id: utterance for utterance in workspace.utterances(set_name)}
        durations = workspace.durations(set_name)
        self.utterances = {key: durations.get(key, 0.0) for key in self._by_id}

    def _scores(self, groups: Groups) -> Iterator[tuple[str, Matrix]]:
        problems = []
        for group in groups:
            recordings = (Recording.of(self._by_id[key]) for key in group)
            for key, (recording, pieces) in zip(group, score_recordings(self.model, recordings), strict=True):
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
