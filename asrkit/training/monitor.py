"""What training says about itself: lines on the terminal, metrics.jsonl, and TensorBoard's events."""

import json
import shutil
from pathlib import Path
from typing import Any

from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically
from asrkit.models.acoustic import AcousticModel
from asrkit.training.checkpoint import History, Metrics
from asrkit.training.checks import dev_metric
from asrkit.training.examples import DevSet

_SAMPLES_SHOWN = 10  # in a whole training
_SAMPLE_WIDTH = 100


def tensorboard_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise AsrkitError("--tensorboard needs the package: pip install tensorboard") from error
    return SummaryWriter


class Monitor:
    def __init__(self, model: AcousticModel, dev: DevSet, epochs: int, metrics_file: Path, events: Path | None) -> None:
        self.model, self.dev, self.epochs, self.metrics_file, self.events = model, dev, epochs, metrics_file, events
        self._writer: Any = None

    def start(self, history: History) -> None:
        """Epochs after the checkpoint will be trained again, so what was written of them goes."""
        self._write_metrics(history)
        if self.events:
            shutil.rmtree(self.events, ignore_errors=True)
            self._writer = tensorboard_writer()(self.events)
            for metrics in history.epochs:
                self._write_events(metrics)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write_metrics(self, history: History) -> None:
        lines = (json.dumps(row) + "\n" for row in history.epochs)
        write_atomically(self.metrics_file, "".join(lines).encode())

    def _write_events(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            if isinstance(value, str):
                self._writer.add_text(name, f"    {value}", metrics["epoch"])  # indented, so it is not read as Markdown
            elif name != "epoch":
                self._writer.add_scalar(name, value, metrics["epoch"])
        self._writer.flush()

    def _show_sample(self, hypothesis: str) -> None:
        for name, text in ("said ", " ".join(self.dev.references[self.dev.sample])), ("heard", hypothesis):
            inform(
                f"  {name}  {text[: _SAMPLE_WIDTH - 3] + '...' if len(text) > _SAMPLE_WIDTH else text or '(nothing)'}"
            )

    def _number(self, epoch: int) -> str:
        return f"epoch {epoch:>{len(str(self.epochs))}}/{self.epochs}"

    def within_epoch(self, epoch: int, share: float, loss: float, of_sample: Metrics) -> None:
        inform(f"{self._number(epoch)}  {share:4.0%} done  loss {loss:.3f}  blank {of_sample['blank_rate']:4.0%}")
        self._show_sample(of_sample["sample"])

    def after_epoch(self, history: History) -> None:
        latest = history.epochs[-1]
        self._write_metrics(history)
        if self._writer:
            self._write_events(latest)
        parts = [
            self._number(latest["epoch"]),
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
        if (self.epochs - latest["epoch"]) % max(1, self.epochs // _SAMPLES_SHOWN) == 0:
            self._show_sample(latest.get("sample", ""))
