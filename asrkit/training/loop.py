"""The one training loop."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from asrkit.config import TrainingConfig
from asrkit.console import inform, progress, warn
from asrkit.devices import has_fast_bfloat16
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import AcousticModel, weights_of
from asrkit.training.augmentation import augment
from asrkit.training.batching import plan_epoch
from asrkit.training.checkpoint import History, Metrics, restore_checkpoint, save_checkpoint
from asrkit.training.checks import dev_metric, evaluate
from asrkit.training.criteria import Criterion
from asrkit.training.examples import DevSet, TrainingSet
from asrkit.training.optimisation import Optimiser
from asrkit.training.snapshots import save_snapshot, snapshot_epochs

# Unless training.epochs says otherwise, a small corpus gets enough epochs for this many updates.
DEFAULT_UPDATES, DEFAULT_EPOCH_RANGE = 3000, (20, 400)
MOST_BAD_BATCHES = 10  # in a row


def default_epochs(training: TrainingSet, config: TrainingConfig, frame_rate: float) -> int:
    batches = sum(example.frames for example in training.examples) / frame_rate / config.batch_seconds
    if config.batch_utterances:
        batches = len(training.examples) / config.batch_utterances
    return int(np.clip(math.ceil(DEFAULT_UPDATES / batches), *DEFAULT_EPOCH_RANGE))


class Trainer:
    """Each epoch draws its randomness from the seed and its own number, so a resumed run repeats an unbroken one."""

    def __init__(self, model: AcousticModel, training: TrainingSet, dev: DevSet) -> None:
        self.model, self.training, self.dev = model, training, dev
        self.config = config = model.config.training
        self.epochs = config.epochs or default_epochs(training, config, model.input_rate)
        automatic = config.precision == "auto" and has_fast_bfloat16(model.device)
        self.in_bfloat16 = automatic or config.precision == "bfloat16"
        self.criterion = Criterion(model, training)
        self.optimiser = Optimiser(
            model, config, self.epochs, model.pretrained_parameters(), model.config.pretrained.learning_rate
        )
        self.bad_batches = 0

    def run(self, checkpoint: Path, metrics_file: Path, snapshots: Path) -> History:
        """Train, from the checkpoint if there is one, and leave the best weights in the model."""
        history = History()
        if checkpoint.exists():
            history = restore_checkpoint(checkpoint, self.model, self.optimiser.adam)
            inform(f"Resuming after epoch {len(history.epochs)}.")
        self.criterion.realigned = history.realigned

        def write_metrics() -> None:
            write_atomically(metrics_file, "".join(f"{json.dumps(row)}\n" for row in history.epochs).encode())

        with progress("Training", self.epochs, done=len(history.epochs)) as advance:
            write_metrics()
            for epoch in range(len(history.epochs) + 1, self.epochs + 1):
                started = time.perf_counter()
                if self.config.snapshots and epoch - 1 in snapshot_epochs(self.epochs):
                    save_snapshot(snapshots, self.model, epoch - 1)
                if epoch == self.optimiser.adam_epochs + 1:
                    inform(f"Fine-tuning by SGD from the weights of epoch {history.best['epoch']}.")
                    self.model.load_state_dict(history.best_weights)
                metrics = {"epoch": epoch, **self._train_epoch(epoch, advance)}
                with self._averaged_weights(history, epoch):
                    metrics |= evaluate(self.model, self.dev)
                    history.epochs.append(metrics | {"seconds": round(time.perf_counter() - started, 3)})
                    if history.best["epoch"] == epoch:
                        history.best_weights = weights_of(self.model)
                save_checkpoint(checkpoint, self.model, self.optimiser.adam, history)
                write_metrics()
                self._report(history)
        self.model.load_state_dict(history.best_weights)
        return history

    def _train_epoch(self, epoch: int, advance: Callable[[float], None]) -> Metrics:
        self.criterion.start_epoch(epoch, self.epochs)
        model, device = self.model.train(), self.model.device
        random = np.random.default_rng([self.config.seed, epoch])
        torch.manual_seed(random.integers(2**62))
        batches = plan_epoch(self.training.examples, model.config, random, model.input_rate)
        total_loss, total_labels, on_cudnn = 0.0, 0, 0
        for step, batch in enumerate(batches):
            names = [example.id for example in batch.examples]
            labels = sum(len(example.labels) for example in batch.examples)
            features = augment(self.training.features.batch(names)[0].to(device), batch, model.config, random)
            epochs_done = epoch - 1 + (step + 0.5) / len(batches)
            with self.optimiser.noisy_weights():
                with torch.autocast(device.type, torch.bfloat16, enabled=self.in_bfloat16):
                    logits, lengths = model(features, torch.tensor(batch.frames))
                losses = self.criterion.losses(logits, lengths, batch, epochs_done / self.epochs)
                loss = losses.values.sum()
                is_finite = self.optimiser.backward(loss / max(1, labels))
            if is_finite:
                self.optimiser.step(epochs_done, max(1, labels) / len(names))
                self.bad_batches, total_loss, total_labels = 0, total_loss + loss.item(), total_labels + labels
            else:
                self._note_bad_batch(names)
            on_cudnn += losses.on_cudnn
            advance(1 / len(batches))
        return {
            "train_loss": total_loss / max(1, total_labels),
            "learning_rate": self.optimiser.learning_rate(epochs_done),
            "cudnn_share": on_cudnn / len(self.training.examples),
        }

    @contextmanager
    def _averaged_weights(self, history: History, epoch: int) -> Iterator[None]:
        """Inside, the model has the running mean of its weights, if that is what is judged and kept."""
        if not self.config.averaging:
            yield
            return
        own, share = weights_of(self.model), min(1.0, 1 / (self.config.averaging * epoch))
        history.averaged = {
            name: history.averaged.get(name, tensor).lerp(tensor, share) if tensor.is_floating_point() else tensor
            for name, tensor in own.items()
        }
        self.model.load_state_dict(history.averaged)
        yield
        self.model.load_state_dict(own)

    def _note_bad_batch(self, names: list[str]) -> None:
        warn(f"skipped a batch whose gradient is not finite: {name_some(names)}")
        self.bad_batches += 1
        if self.bad_batches == MOST_BAD_BATCHES:
            raise AsrkitError("training has diverged; lower training.learning_rate and pass --overwrite")

    def _report(self, history: History) -> None:
        latest = history.epochs[-1]
        parts = [
            f"epoch {latest['epoch']:>{len(str(self.epochs))}}/{self.epochs}",
            f"loss {latest['train_loss']:.3f}",
            f"dev loss {latest['dev_loss']:.3f}",
            f"{dev_metric(self.model).upper()} {latest['dev_error_rate']:5.1f}%",
            f"CER {latest['dev_cer']:5.1f}%" if "dev_cer" in latest else "",
            f"blank {latest['blank_rate']:4.0%}" if self.model.topology.has_filler else "",
            f"cuDNN {latest['cudnn_share']:.1%}" if self.model.device.type == "cuda" else "",
            f"{latest['seconds']:.1f} s",
            "best" if history.best is latest else "",
        ]
        inform("  ".join(filter(None, parts)))
