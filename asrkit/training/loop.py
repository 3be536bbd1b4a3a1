"""The one training loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from asrkit.console import inform, progress, warn
from asrkit.errors import AsrkitError, name_some
from asrkit.models.acoustic import AcousticModel, weights_of
from asrkit.training.batching import PlannedBatch, plan_epoch
from asrkit.training.checkpoint import History, Metrics, Tally, restore_checkpoint, save_checkpoint
from asrkit.training.checks import evaluate
from asrkit.training.criteria import Criterion
from asrkit.training.diagnosis import likely_cause_of_blanks
from asrkit.training.examples import DevSet, TrainingSet
from asrkit.training.gradients import Gradients, Part
from asrkit.training.learner import Learner
from asrkit.training.monitor import Monitor
from asrkit.training.optimisation import Optimiser
from asrkit.training.sizing import Sizing
from asrkit.training.snapshots import save_snapshot, snapshot_epochs
from asrkit.training.stopping import Stopped, signals_put_off
from asrkit.training.workers import Team, Threads, threads_for

MOST_BAD_BATCHES = 10  # in a row
CHECKPOINT_SECONDS, MOST_CHECKPOINT_SHARE = 10.0, 0.02  # so often, unless that would take more of the time
REPORT_SECONDS = 60.0  # within a long epoch
_BLANK, _BLANK_TOO_LONG = 0.998, 0.4  # the share of frames, and of training
_USELESS = 95.0  # percent; words among long silences also leave most frames blank


class Files(NamedTuple):
    checkpoint: Path
    metrics: Path
    snapshots: Path
    events: Path | None  # for TensorBoard


class Trainer:
    """Each step draws its randomness from the seed and its own number, so a resumed run repeats an unbroken one."""

    def __init__(self, model: AcousticModel, training: TrainingSet, dev: DevSet, sizing: Sizing, team: Team) -> None:
        self.model, self.training, self.dev, self.sizing, self.team = model, training, dev, sizing, team
        self.config, self.epochs, self.parts = model.config.training, sizing.epochs, sizing.batch_parts
        self.learner, self.criterion = Learner(model, training.phone_outputs), Criterion(model, training, team)
        self.optimiser = Optimiser(
            self.learner,
            self.config,
            self.epochs,
            self.learner.hidden_matrices(),
            getattr(torch, sizing.precision),
            model.pretrained_parameters(),
            model.config.pretrained.learning_rate,
        )
        self.gradients = Gradients(self.learner, self.criterion, team, sizing.precision == "bfloat16")
        self.history, self.threads = History(), Threads()
        self.cause_of_blanks = ""
        self._signals: list[int] = []
        self._next_checkpoint = self._next_report = self._counted_until = 0.0

    def run(self, files: Files) -> History:
        """Train, from the checkpoint if there is one, and leave the best weights in the model."""
        if files.checkpoint.exists():
            self.history = restore_checkpoint(files.checkpoint, self.learner, self.optimiser)
            batches = f" and {self.history.tally.batches} batches" * bool(self.history.tally.batches)
            inform(f"Resuming after epoch {len(self.history.epochs)}{batches}.")
        history, self.files = self.history, files
        self.criterion.realigned = history.realigned
        self.monitor = Monitor(self.model, self.dev, self.epochs, files.metrics, files.events)
        self._next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
        with ExitStack() as stack:
            self._signals = stack.enter_context(signals_put_off())
            self.threads = stack.enter_context(self.own_threads())
            advance = stack.enter_context(progress("Training", self.epochs, done=len(history.epochs)))
            if self.team.leads:
                stack.enter_context(closing(self.monitor)).start(history)
            for epoch in range(len(history.epochs) + 1, self.epochs + 1):
                self._counted_until, self._next_report = time.monotonic(), time.monotonic() + REPORT_SECONDS
                self._start_epoch(epoch)
                self._train_epoch(epoch, advance)
                self._finish_epoch(epoch)
            self._save()
        self.model.load_state_dict(history.best_weights)
        return history

    def own_threads(self) -> AbstractContextManager[Threads]:
        return threads_for(self.parts if self.team.size == 1 and self.team.device.type == "cpu" else 1)

    def plan(self, epoch: int) -> list[PlannedBatch]:
        random = np.random.default_rng([self.config.seed, epoch])
        examples, seconds = self.training.examples, self.sizing.batch_seconds
        return plan_epoch(examples, self.model.config, seconds, random, self.model.input_rate)

    def steps(self, epoch: int, batches: list[PlannedBatch], first: int = 0) -> Iterator[list[Part]]:
        return self.gradients.prefetched(
            self.gradients.own_parts(batches[step], self.parts, [self.config.seed, epoch, step + 1])
            for step in range(first, len(batches))
        )

    def _start_epoch(self, epoch: int) -> None:
        history, is_resumed = self.history, bool(self.history.tally.batches)
        if not is_resumed:
            if self.config.snapshots and epoch - 1 in snapshot_epochs(self.epochs) and self.team.leads:
                save_snapshot(self.files.snapshots, self.model, epoch - 1)
            if epoch == self.optimiser.adam_epochs + 1:
                inform(f"Fine-tuning by SGD from the weights of epoch {history.best['epoch']}.")
                self.model.load_state_dict(history.best_weights)
        self.criterion.start_epoch(epoch, self.epochs, is_resumed)

    def _train_epoch(self, epoch: int, advance: Callable[[float], None]) -> None:
        batches, tally = self.plan(epoch), self.history.tally
        advance(tally.batches / len(batches))
        while tally.batches < len(batches):
            try:
                for parts in self.steps(epoch, batches, tally.batches):
                    epochs_done = epoch - 1 + (tally.batches + 0.5) / len(batches)
                    must_stop = self.step(batches[tally.batches], parts, epochs_done)
                    advance(1 / len(batches))
                    self._between_steps(epoch, tally.batches / len(batches), must_stop)
            except torch.OutOfMemoryError as error:
                if self.team.size > 1 or self.parts >= len(batches[tally.batches].examples):
                    remedy = "raise training.batch_parts" if self.team.size > 1 else "cut the longest utterances"
                    raise AsrkitError(f"{self.team.device} is out of memory; {remedy}") from error
                self.parts *= 2
                inform(f"{self.team.device} is out of memory, so each batch is now computed in {self.parts} parts.")

    def step(self, batch: PlannedBatch, parts: list[Part], epochs_done: float) -> bool:
        """One update. Returns whether any process has been asked to stop."""
        tally, buffers = self.history.tally, list(self.model.buffers())
        before = [tensor.clone() for tensor in buffers]
        with self.optimiser.noisy_weights([self.config.seed, 0, len(self.history.epochs), tally.batches]):
            outcome = self.gradients.compute(parts, epochs_done / self.epochs, self.threads)
        is_finite = self.optimiser.clip()
        own = [outcome.loss.item(), outcome.on_cudnn, len(self._signals)]
        loss, on_cudnn, signals = self.team.summed(torch.tensor(own, dtype=torch.float64)).tolist()
        tally.batches, tally.on_cudnn = tally.batches + 1, tally.on_cudnn + round(on_cudnn)
        tally.learning_rate = self.optimiser.learning_rate(epochs_done)
        if is_finite:
            self.optimiser.step(epochs_done, max(1, batch.labels) / len(batch.examples), self.threads)
            self.criterion.update_prior(outcome.outputs)
            tally.loss, tally.labels, tally.bad_in_a_row = tally.loss + loss, tally.labels + batch.labels, 0
        else:
            for tensor, saved in zip(buffers, before, strict=True):  # or batch normalisation would keep the NaN
                tensor.copy_(saved)
            self._note_bad_batch(batch)
        return bool(signals)

    def _note_bad_batch(self, batch: PlannedBatch) -> None:
        tally = self.history.tally
        warn(f"skipped a batch whose gradient is not finite: {name_some([example.id for example in batch.examples])}")
        tally.skipped, tally.bad_in_a_row = tally.skipped + 1, tally.bad_in_a_row + 1
        if tally.bad_in_a_row >= MOST_BAD_BATCHES:
            raise AsrkitError("training has diverged; lower training.learning_rate and pass --overwrite")

    def _count_time(self) -> None:
        now = time.monotonic()
        self.history.tally.seconds += now - self._counted_until
        self._counted_until = now

    def _save(self) -> None:
        if self.team.leads:
            started = time.monotonic()
            save_checkpoint(self.files.checkpoint, self.learner, self.optimiser, self.history)
            pause = max(CHECKPOINT_SECONDS, (time.monotonic() - started) / MOST_CHECKPOINT_SHARE)
            self._next_checkpoint = time.monotonic() + pause

    def _between_steps(self, epoch: int, share: float, must_stop: bool) -> None:
        self._count_time()
        if must_stop or time.monotonic() >= self._next_checkpoint:
            self._save()
        if must_stop:
            inform(f"Stopped in epoch {epoch}, and saved. The same command resumes.")
            raise Stopped
        if self.team.leads and time.monotonic() >= self._next_report:
            of_sample = evaluate(self.model, self.dev.only_sample(), Team(self.team.device), self.threads)
            self.monitor.within_epoch(epoch, share, self.history.tally.mean_loss, of_sample)
            self._next_report = time.monotonic() + REPORT_SECONDS

    def _finish_epoch(self, epoch: int) -> None:
        history, tally = self.history, self.history.tally
        self.team.take_leaders(self.model.buffers())
        metrics: Metrics = {
            "epoch": epoch,
            "train_loss": tally.mean_loss,
            "learning_rate": tally.learning_rate,
            "cudnn_share": tally.on_cudnn / len(self.training.examples),
            "skipped_batches": tally.skipped,
        }
        with self._averaged_weights(epoch):
            metrics |= evaluate(self.model, self.dev, self.team, self.threads)
            self._count_time()
            history.epochs.append(metrics | {"seconds": round(tally.seconds, 3)})
            if history.best["epoch"] == epoch:
                history.best_weights = weights_of(self.model)
        history.tally = Tally(bad_in_a_row=tally.bad_in_a_row)
        if self.team.leads:
            self.monitor.after_epoch(history)
        if metrics["blank_rate"] < _BLANK or metrics["dev_error_rate"] < _USELESS:
            self.cause_of_blanks = ""
        elif epoch >= _BLANK_TOO_LONG * self.epochs and not self.cause_of_blanks:
            self.cause_of_blanks = likely_cause_of_blanks(self.model, self.training, tally.batches * self.epochs)
            warn(f"the model still writes nothing. The likely cause: {self.cause_of_blanks}")

    @contextmanager
    def _averaged_weights(self, epoch: int) -> Iterator[None]:
        """Inside, the model has the running mean of its weights, if that is what is judged and kept."""
        if not self.config.averaging:
            yield
            return
        history, own, share = self.history, weights_of(self.model), min(1.0, 1 / (self.config.averaging * epoch))
        history.averaged = {
            name: history.averaged.get(name, tensor).lerp(tensor, share) if tensor.is_floating_point() else tensor
            for name, tensor in own.items()
        }
        self.model.load_state_dict(history.averaged)
        yield
        self.model.load_state_dict(own)
