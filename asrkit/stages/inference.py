"""What `decode` and `align` share: a model's scores for each utterance of a set."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import torch

from asrkit.console import inform, progress
from asrkit.devices import describe
from asrkit.features.store import Matrix
from asrkit.models.acoustic import AcousticModel
from asrkit.parallel import ordered_map
from asrkit.recognition.scores import log_probabilities
from asrkit.stages.features import open_features
from asrkit.stages.workspace import Workspace

Result = TypeVar("Result")


class ScoredSet:
    def __init__(self, workspace: Workspace, model: AcousticModel, set_name: str) -> None:
        self.model, self.set_name = model, set_name
        self.store = open_features(workspace, model.config.features, set_name)

    def seconds(self, utterance: str) -> float:
        return self.store.index[utterance].seconds

    def map(
        self, activity: str, work: Callable[[str, Matrix], Result], utterances: Collection[str], threaded: bool = False
    ) -> Iterator[tuple[str, Result]]:
        """Call `work` on each utterance's log-probabilities. Threads pay only if it mostly runs without the GIL."""
        inform(f"{activity} {len(utterances)} utterances of {self.set_name} on {describe(self.model.device)}.")
        scored = log_probabilities(self.model, self.model.inputs_from(self.store), utterances)
        threads = torch.get_num_threads() if threaded else 1
        with progress(activity, len(utterances)) as advance:
            for result in ordered_map(lambda item: (item[0], work(*item)), scored, threads):
                yield result
                advance(1)
