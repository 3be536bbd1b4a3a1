"""Training in two processes under torchrun or with its variables, by gloo on loopback."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from test_resuming import EAGER, metrics, weights
from tones import TINY_MODEL
from torch.nn import functional

from asrkit.config import load_config
from asrkit.stages.training_data import TrainingData
from asrkit.stages.workspace import Workspace
from asrkit.training import gradients
from asrkit.training.batching import PlannedBatch
from asrkit.training.defaults import with_defaults
from asrkit.training.loop import Trainer
from asrkit.training.sizing import Sizing
from asrkit.training.workers import Team, joined_team

BATCHES_AND_PARTS = [(7, 2), (1, 2), (6, 5)]  # uneven; too few to go round; several parts a process
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "OMP_NUM_THREADS": "1"}
KILLED_IN_EPOCH_FOUR = f"""
import os, signal
from interruptions import interrupted
with interrupted(epoch=4, batch=1 if os.environ["RANK"] == "1" else None, number=signal.SIGKILL):
    exec({EAGER!r})
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def python(*arguments, **variables):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | ENVIRONMENT | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, env=environment, cwd=Path(__file__).parent, **pipes)


def torchrun(*arguments):
    address = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    return python("-m", "torch.distributed.run", "--nproc-per-node=2", *address, *arguments)


def two_workers(*arguments):
    """As torchrun starts them, without waiting for it to import torch too."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    return [python(*arguments, RANK=rank, **shared) for rank in "01"]


def finished(*processes, statuses=None):
    """The first one's output and messages."""
    try:
        outputs = [process.communicate(timeout=180) for process in processes]
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == (statuses or [0] * len(processes)), outputs
    return outputs[0]


def trainer_and_batch(exp, team, utterances, parts):
    """A network with neither noise nor batch statistics."""
    config = with_defaults(load_config(None, [*TINY_MODEL, "model.encoder=bilstm", "model.dropout=0"]), False)
    model, training, dev, _ = TrainingData(Workspace(exp), config).prepare(team.device)
    examples = sorted(training.examples[:utterances], key=lambda example: example.frames)
    trainer = Trainer(model, training, dev, Sizing(1, 4.0, parts, "float32"), team)
    return trainer, PlannedBatch(examples, [example.frames for example in examples])


def gradient(trainer, batch):
    trainer.gradients.compute(trainer.gradients.own_parts(batch, trainer.parts, [0]), 0.0, trainer.threads)
    return {name: tensor.grad for name, tensor in trainer.model.named_parameters()}


def plain_gradient(trainer, batch):
    model, labels = trainer.model, [torch.from_numpy(example.labels) for example in batch.examples]
    logits, lengths = model(*trainer.training.features.batch([example.id for example in batch.examples]))
    counts = torch.tensor(list(map(len, labels)))
    loss = functional.ctc_loss(logits.log_softmax(2).transpose(0, 1), torch.cat(labels), lengths, counts, 0, "sum")
    names, tensors = zip(*model.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss / counts.sum(), tensors), strict=True))


@pytest.mark.parametrize(("utterances", "parts"), BATCHES_AND_PARTS)
def test_the_parts_of_one_process_sum_to_the_joint_batchs_gradient(trained, monkeypatch, utterances, parts):
    monkeypatch.setattr(gradients, "augment", lambda features, *_: features)
    trainer, batch = trainer_and_batch(trained, Team(torch.device("cpu")), utterances, parts)
    with trainer.own_threads() as trainer.threads:
        torch.testing.assert_close(gradient(trainer, batch), plain_gradient(trainer, batch), atol=1e-5, rtol=1e-4)


def test_two_processes_gradients_equal_one_processs_on_the_joint_batch(trained):
    finished(*two_workers(__file__, trained))
    for utterances, parts in BATCHES_AND_PARTS:
        expected = plain_gradient(*trainer_and_batch(trained, Team(torch.device("cpu")), utterances, 1))
        for rank in range(2):
            found = safetensors.torch.load_file(trained / f"{utterances}-{parts}-{rank}")
            torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_a_killed_workers_run_resumes_to_an_unbroken_ones_weights(cli, trained):
    # The last batch of each epoch has one utterance for two processes. Priors and rounds need their messages too.
    settings = ["training.batch_utterances=47", "criterion.kind=viterbi", "criterion.rounds=3", "training.epochs=6"]
    command = ["train", trained, *TINY_MODEL, *settings, "--device", "cpu"]
    out, err = finished(torchrun("-m", "asrkit", *command, "--name", "unbroken"))
    assert (out.count("Wrote"), err.count("epoch 6/6")) == (1, 1)

    command_to_kill = [*command, "--name", "killed"]
    workers = two_workers("-c", KILLED_IN_EPOCH_FOUR, *command_to_kill)
    assert "lost contact with another" in finished(*workers, statuses=[1, -signal.SIGKILL])[1]
    assert "Resuming after epoch" in finished(*two_workers("-m", "asrkit", *command_to_kill))[1]
    assert weights(trained, "killed") == weights(trained, "unbroken")

    # One thread, as each worker has. More would round differently, which can move a boundary at each realignment.
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        cli(*command, "training.batch_parts=2", "--name", "alone")
    finally:
        torch.set_num_threads(cores)
    losses = ([row["train_loss"] for row in metrics(trained, name)[:3]] for name in ("alone", "unbroken"))
    assert next(losses) == pytest.approx(next(losses), rel=1e-3)


if __name__ == "__main__":
    gradients.augment = lambda features, *_: features
    with joined_team("cpu") as team:
        for utterances, parts in BATCHES_AND_PARTS:
            found = gradient(*trainer_and_batch(Path(sys.argv[1]), team, utterances, parts))
            safetensors.torch.save_file(found, f"{sys.argv[1]}/{utterances}-{parts}-{team.rank}")
