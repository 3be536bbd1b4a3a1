"""A stopped run loses nothing: the same command ends with the weights of an unbroken one."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from interruptions import interrupted
from tones import LEXICON, TINY_MODEL, write_recording

from asrkit.stages import train
from asrkit.training import gradients, sizing

# The command, with a checkpoint after every step, so that a kill is likely to fall inside the writing of one.
EAGER = """
from asrkit.training import loop
loop.CHECKPOINT_SECONDS, loop.MOST_CHECKPOINT_SHARE = 0, 1e9
from asrkit.cli.main import main
main()
"""


def weights(exp, name):
    return (exp / "models" / name / "model.safetensors").read_bytes()


def metrics(exp, name):
    lines = (exp / "models" / name / "metrics.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) | {"seconds": None} for line in lines]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_inside_the_epoch(cli, trained, number):
    command = ["train", trained, "--name", "broken", "--device", "cpu", *TINY_MODEL, "--overwrite"]
    with interrupted(epoch=4, batch=5, number=number):
        assert "Stopped in epoch 4, and saved" in cli(*command, status=128 + number).err
    assert "unfinished  3 epochs so far" in cli("status", trained).out
    assert "no finished model" in cli("decode", trained, "--model", "broken", status=1).err

    assert "Resuming after epoch 3 and 6 batches" in cli(*command).err
    assert weights(trained, "broken") == weights(trained, "default")
    assert metrics(trained, "broken") == metrics(trained, "default")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_sigkill_at_any_moment(cli, trained):
    arguments = ["train", trained, "--name", "killed", "--device", "cpu", *TINY_MODEL]
    command = [sys.executable, "-c", EAGER, *arguments]
    for delay in 0.0, 0.07:
        with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
            next(line for line in process.stderr if line.startswith("epoch"))
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert "Resuming" in cli(*arguments).err
    assert weights(trained, "killed") == weights(trained, "default")
    assert metrics(trained, "killed") == metrics(trained, "default")


def test_changed_settings_or_data_are_not_resumed(cli, trained):
    command = ["train", trained, "--name", "m", *TINY_MODEL]
    with interrupted(epoch=1):
        cli(*command, status=130)
    assert "training.seed was 1" in cli(*command, "training.seed=2", status=1).err
    text = trained / "data/train/text"
    text.write_text(text.read_text("utf-8").replace(" ab", " ba", 1), "utf-8")
    assert "data/train/text has changed" in cli(*command, status=1).err
    assert "Resuming" not in cli(*command, "--overwrite").err


def test_another_networks_checkpoint_is_refused(cli, trained):
    command = ["train", trained, "--name", "m", *TINY_MODEL, "model.width=16"]
    with interrupted(epoch=1):
        cli(*command, status=130)
    shutil.copytree(trained / "models/default/checkpoints", trained / "models/m/checkpoints", dirs_exist_ok=True)
    assert "another network's weights" in cli(*command, status=1).err


def test_another_machine_keeps_the_batches_and_gives_the_same_weights(cli, trained, monkeypatch):
    """Two cores take a part each. One core takes both in turn."""
    (trained / "lang").mkdir(exist_ok=True)
    (trained / "lang/lexicon.txt").write_text(LEXICON, "utf-8")
    command = ["train", trained, *TINY_MODEL, "training.epochs=4", "training.batch_seconds=null", "--device", "cpu"]
    cores = torch.get_num_threads()
    monkeypatch.setattr(sizing, "_SMALLEST_PART", 2)
    monkeypatch.setattr("asrkit.devices.allocated_cores", lambda: 2)
    try:
        torch.set_num_threads(2)
        unbroken = cli(*command, "--name", "unbroken", "--json")
        with interrupted(epoch=2, batch=1):
            cli(*command, "--name", "moved", status=130)
        torch.set_num_threads(1)
        monkeypatch.setattr(sizing, "_SMALLEST_BATCH", 3)
        monkeypatch.setattr(train, "has_fast_bfloat16", lambda device: False)
        assert cli(*command, "--name", "moved", "--json")["sizing"] == unbroken["sizing"]
        assert cli(*command, "--name", "fresh", "--json")["sizing"]["batch_parts"] == 1
    finally:
        torch.set_num_threads(cores)
    assert unbroken["sizing"]["batch_parts"] == 2
    assert weights(trained, "moved") == weights(trained, "unbroken")


def test_a_device_with_less_memory_accumulates_the_same_batch(cli, trained, monkeypatch):
    network = [*TINY_MODEL, "model.encoder=lstm", "model.dropout=0", "training.epochs=1", "training.optimiser=adamw"]
    monkeypatch.setattr(gradients, "augment", lambda features, *_: features)
    cli("train", trained, *network, "augment.stretch=0", "--name", "whole")
    objective = gradients.Gradients._objective

    def in_little_memory(self, network, part, share_done):
        if len(part.batch.examples) > 2:
            raise torch.OutOfMemoryError
        return objective(self, network, part, share_done)

    monkeypatch.setattr(gradients.Gradients, "_objective", in_little_memory)
    assert "now computed in 2 parts" in cli("train", trained, *network, "augment.stretch=0", "--name", "parts").err
    found = (safetensors.torch.load(weights(trained, name)) for name in ("whole", "parts"))
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_a_run_that_was_stopped_in_an_earlier_release_resumes(cli, tmp_path):
    exp = shutil.copytree(Path(__file__).parent / "stored_checkpoint", tmp_path / "exp")
    earlier = ["training.optimiser=adamw", "criterion.phone_weight=0", "augment.jitter=0", "augment.bend=0"]
    command = ["train", exp, "-c", "toy", "model.width=8", "training.epochs=3", "training.batch_seconds=30", *earlier]
    before = metrics(exp, "toy")
    assert "augment.colour was 0" in cli(*command, status=1).err
    assert "Resuming after epoch 2" in cli(*command, "augment.colour=0").err
    assert metrics(exp, "toy")[:2] == before
    assert metrics(exp, "toy")[2]["train_loss"] < before[1]["train_loss"]


def test_several_sets_train_together_even_with_the_same_ids(cli, trained, tmp_path):
    own = (trained / "data/train/text").read_text("utf-8").split()[0].replace("-", "/")
    write_recording(tmp_path / f"more/{own}.wav", "ab ba")
    (tmp_path / f"more/{own}.txt").write_text("ab bz")
    write_recording(tmp_path / "more/short.wav", "")
    (tmp_path / "more/short.txt").write_text("ab " * 20)
    cli("prep", "folder", tmp_path / "more", trained, "--set", "more")
    command = ["train", trained, *TINY_MODEL, "training.epochs=1", "training.sets=train,more", "--name", "m"]
    output = cli(*command).err
    assert ", 49 utterances" in output
    assert "more/short (too short" in output
    assert "\nz " in (trained / "models/m/tokens.txt").read_text("utf-8")
    (trained / "data/more/text").write_text(f"{own.replace('/', '-')} ab\nshort ab\n")
    assert "data/more/text has changed" in cli(*command, status=1).err
    assert "has no set 'less'" in cli(*command, "training.sets=[train, less]", status=1).err
