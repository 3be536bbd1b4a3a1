"""What training minimises: the sum over all paths (CTC), the best path (Viterbi), or a given one (framewise)."""

import math
import threading
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asrkit.ctc.graph import Integers
from asrkit.ctc.graph_loss import graph_losses
from asrkit.ctc.loss import Losses, utterance_losses
from asrkit.ctc.viterbi import viterbi
from asrkit.models.acoustic import AcousticModel
from asrkit.models.padding import masked
from asrkit.recognition.scores import batch_scores, batches_of
from asrkit.training.batching import PlannedBatch
from asrkit.training.checks import check_against_reference
from asrkit.training.examples import Example, TrainingSet, targets_of
from asrkit.training.given_paths import Bounds, bounds_of_path, bounds_of_times, nearest_path, uniform_bounds
from asrkit.training.workers import Team

PRIOR_UPDATE = 0.02  # the weight of each batch in the running mean of the outputs
_PADDING = -100  # what cross_entropy ignores


def given_path(
    model: AcousticModel, example: Example, frames: int, stretch: float = 1.0, bounds: Bounds | None = None
) -> Integers:
    """The output for each frame: by `bounds`, else by the example's times, else spread evenly."""
    graph, seconds = model.topology.graph(example.labels), example.frames / model.input_rate
    if bounds is None and example.times is not None:
        bounds = bounds_of_times(graph, example.times, seconds)
    elif bounds is None:
        bounds = uniform_bounds(graph, seconds)
    return graph.tokens[nearest_path(graph, bounds, model.frame_centres(frames) / stretch)]


class Criterion:
    def __init__(self, model: AcousticModel, training: TrainingSet, team: Team | None = None) -> None:
        self.model, self.training, self.config = model, training, model.config.criterion
        self.team = team or Team(model.device)
        self.realigned: dict[str, Bounds] = {}  # this round's alignments, once the start has been replaced
        self._follows_each_batch = False
        self._checked = threading.Lock()  # taken for good by the thread that checks the loss

    def start_epoch(self, epoch: int, epochs: int, is_resumed: bool = False) -> None:
        """Viterbi training learns its start for one round, and its own alignments after that."""
        rounds_done, epochs_into_round = divmod(epoch - 1, math.ceil(epochs / self.config.rounds))
        if self.config.kind != "viterbi" or rounds_done == 0:
            return
        self._follows_each_batch = self.config.realign == "batch"
        if self.config.realign == "round" and epochs_into_round == 0 and not is_resumed:
            for realigned in self.team.gathered(dict(self._realign())):
                self.realigned.update(realigned)

    def _realign(self) -> Iterator[tuple[str, Bounds]]:
        model, features = self.model, self.training.features
        examples = {example.id: example for example in self.training.examples}
        for batch in self.team.share(batches_of(model, features, examples)):
            for key, log_probs in batch_scores(model, features, batch).items():
                graph = model.topology.graph(examples[key].labels)
                yield key, bounds_of_path(graph, viterbi(log_probs, graph)[1], model.frame_offset, model.frame_shift)

    def losses(self, logits: Tensor, lengths: Tensor, batch: PlannedBatch, share_done: float = 1.0) -> Losses:
        """For logits (utterances, frames, outputs), in nats."""
        logits = logits.float()
        if self.config.kind == "ctc":
            return self._full_sum(logits, lengths, batch.examples, share_done)
        paths = torch.from_numpy(self._paths(logits.detach(), lengths, batch)).to(logits.device, non_blocking=True)
        frame_losses = functional.cross_entropy(logits.flatten(0, 1), paths.flatten(), reduction="none")
        return Losses(frame_losses.view_as(paths).sum(dim=1), on_cudnn=0)

    def _paths(self, logits: Tensor, lengths: Tensor, batch: PlannedBatch) -> Integers:
        """(utterances, frames): the output that each frame should have."""
        paths = np.full(logits.shape[:2], _PADDING)
        scores = self.model.log_probs(logits).cpu().numpy() if self._follows_each_batch else None
        for n, (example, frames) in enumerate(zip(batch.examples, lengths.tolist(), strict=True)):
            if scores is None:
                stretch = batch.frames[n] / example.frames
                paths[n, :frames] = given_path(self.model, example, frames, stretch, self.realigned.get(example.id))
            else:
                graph = self.model.topology.graph(example.labels)
                paths[n, :frames] = graph.tokens[viterbi(scores[n, :frames], graph)[1]]
        return paths

    def output_sums(self, logits: Tensor, lengths: Tensor) -> Tensor:
        """Each output's probability, summed over the real frames. Empty unless there are priors to keep."""
        if not self.config.prior_scale:
            return torch.empty(0)
        return masked(logits.float().softmax(dim=2), lengths.to(logits.device, non_blocking=True)).sum(dim=(0, 1))

    def update_prior(self, output_sums: Tensor) -> None:
        if self.config.prior_scale:
            sums = self.team.summed(output_sums)
            self.model.prior.lerp_(sums / sums.sum(), PRIOR_UPDATE)

    def _full_sum(self, logits: Tensor, lengths: Tensor, examples: Sequence[Example], share_done: float) -> Losses:
        topology, scores = self.model.topology, logits
        sharpness = min(1.0, share_done / self.config.annealing) if self.config.annealing else 1.0
        from_logits = topology.kind == "standard" and not self.config.prior_scale and sharpness == 1
        if not from_logits:
            scores = self.model.divided_by_prior(logits.log_softmax(dim=2))
            # The sums see the scores flattened and normalised, and their gradient passes straight to the scores.
            scores = scores + ((sharpness * scores).log_softmax(dim=2) - scores).detach()
        if topology.kind != "standard":
            return Losses(graph_losses(scores, lengths.tolist(), [topology.graph(item.labels) for item in examples]), 0)
        targets = targets_of(examples, lengths.tolist(), topology.blank)
        if not self._checked.locked() and logits.isfinite().all() and self._checked.acquire(blocking=False):
            check_against_reference(logits.transpose(0, 1), targets)
        return utterance_losses(scores.transpose(0, 1), targets, from_logits)
