"""What training says about itself, and what it does when things go wrong."""

import sys

import numpy as np
import pytest
import safetensors.torch
import soundfile
from interruptions import interrupted
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_resuming import metrics
from tones import TINY_MODEL, write_tone_corpus

from asrkit.features.store import FeatureStore
from asrkit.training import loop


def test_a_sample_and_the_blank_rate_are_shown_inside_a_long_epoch_too(cli, trained, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    lines = cli("train", trained, "--name", "m", *TINY_MODEL, "--device", "cpu").err.splitlines()
    said, heard = (line.split(maxsplit=1)[1] for line in lines[-2:])
    assert said == heard == metrics(trained, "m")[-1]["sample"]
    assert any("epoch 12/12  100% done" in line and " blank " in line for line in lines)
    assert metrics(trained, "m") == metrics(trained, "default")  # looking changes nothing


def test_tensorboard_has_each_epoch_once_after_a_resume(cli, trained):
    command = ["train", trained, "--name", "m", *TINY_MODEL, "training.epochs=3", "--tensorboard"]
    with interrupted(epoch=3):
        cli(*command, status=130)
    cli(*command)
    events = EventAccumulator(str(trained / "models/m/tensorboard")).Reload()
    expected = [(row["epoch"], pytest.approx(row["dev_loss"])) for row in metrics(trained, "m")]
    assert [(event.step, event.value) for event in events.Scalars("dev_loss")] == expected


def test_without_tensorboard_nothing_is_overwritten(cli, trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    assert "pip install tensorboard" in cli("train", trained, "--tensorboard", "--overwrite", status=1).err
    assert (trained / "models/default/model.safetensors").exists()


def test_a_batch_that_is_not_finite_is_named_and_leaves_no_trace(cli, trained, monkeypatch):
    bad, read = (trained / "data/train/text").read_text("utf-8").split()[0], FeatureStore.__getitem__
    monkeypatch.setattr(
        FeatureStore, "__getitem__", lambda store, key: read(store, key) * (np.nan if key == bad else 1)
    )
    lines = cli("train", trained, "--name", "m", *TINY_MODEL, "criterion.prior_scale=0.1").err.splitlines()
    assert [bad in line for line in lines if "not finite" in line] == [True] * 12
    assert [row["skipped_batches"] for row in metrics(trained, "m")] == [1] * 12
    assert metrics(trained, "m")[-1]["dev_error_rate"] < 15
    assert all(
        one.isfinite().all() for one in safetensors.torch.load_file(trained / "models/m/model.safetensors").values()
    )


def test_divergence_stops_training(cli, trained):
    output = cli("train", trained, "--name", "m", *TINY_MODEL, "training.learning_rate=1e9", status=1).err
    assert "lower training.learning_rate" in output
    assert output.count("not finite") >= loop.MOST_BAD_BATCHES


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["training.learning_rate=1e-6"], "learning_rate=1e-06 is very low"),
        (["training.learning_rate=2e-4", "training.batch_seconds=100"], "4 updates are too few"),
    ],
)
def test_blank_output_is_explained(cli, trained, settings, cause):
    output = cli("train", trained, "--name", "m", *TINY_MODEL, "training.epochs=2", *settings)
    assert output.err.count(cause) == output.out.count(cause) == 1


def test_crowded_labels_are_named_as_the_cause(cli, trained):
    text = trained / "data/train/text"
    text.write_text(text.read_text("utf-8").replace("\n", " é\n"), "utf-8")
    settings = ["training.epochs=1", "training.learning_rate=2e-4", "model.stride=6", "model.pool=2"]
    assert "lower model.stride" in cli("train", trained, "--name", "m", *TINY_MODEL, *settings).out


def test_silent_audio_is_named_as_the_cause(cli, tmp_path):
    for path in write_tone_corpus(tmp_path / "tones", recordings=2).rglob("*.wav"):
        soundfile.write(path, np.zeros(32000), 16000)
    cli("prep", "folder", tmp_path / "tones", tmp_path / "exp")
    assert "probably silent" in cli("train", tmp_path / "exp", *TINY_MODEL, "training.epochs=1").out


def test_a_model_that_learns_is_not_doubted(cli, trained):
    assert "writes nothing" not in cli("train", trained, *TINY_MODEL).out
