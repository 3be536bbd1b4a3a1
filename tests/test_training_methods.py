"""The optimiser, the dropout, the phone head, and the sizes that training chooses."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from asrkit.config import load_config
from asrkit.models.acoustic import AcousticModel
from asrkit.models.noise import Dropout, drawing_from
from asrkit.text.units import Units
from asrkit.training.examples import Example
from asrkit.training.learner import Learner, phone_loss
from asrkit.training.muon import Muon
from asrkit.training.sizing import choose_sizing
from asrkit.training.workers import Team

CPU = torch.device("cpu")


def model_with(*settings):
    return AcousticModel(load_config(None, ["units.kind=phones", *settings]), Units("phones", ["<blk>", "a", "b"]))


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (24, 8, 3, 3)])
def test_muon_takes_the_steps_of_torchs(shape):
    ours = [torch.randn(shape) for _ in range(2)]
    theirs = [matrix.flatten(1).clone() for matrix in ours]
    start = [matrix.clone() for matrix in theirs]
    muon, reference = Muon(ours, torch.float32), torch.optim.Muon(theirs, lr=0.1, weight_decay=0.2, ns_steps=3)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            other.grad = torch.randn_like(other)
            one.grad = other.grad.clone().view(shape)
        for task in muon.tasks(0.1, 0.1 * 0.2):
            task()
        reference.step()
    for one, other, first in zip(ours, theirs, start, strict=True):
        assert one.flatten(1).dist(other) < 0.02 * first.dist(other)  # torch's is in bfloat16


def test_muon_leaves_heads_and_single_channel_filters_to_adam():
    learner = Learner(model_with("model.encoder=conv_bilstm", "model.layers=2"), phones=5)
    hidden = set(learner.hidden_matrices())
    names = {name.split(".")[-2] for name, tensor in learner.named_parameters() if tensor in hidden}
    assert names == {"second", "projection", "expand", "contract", "forwards", "backwards"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_keeps_the_mean_and_follows_its_threads_generator(dtype):
    values, dropout, outputs = torch.ones(7, 201, 101, dtype=dtype).transpose(0, 2), Dropout(0.3), []
    for seed in 1, 1, 2:
        with drawing_from(np.random.default_rng(seed), CPU):
            outputs.append(dropout(values))
    assert [torch.equal(outputs[0], output) for output in outputs[1:]] == [True, False]
    assert (outputs[0] == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert outputs[0].float().mean() == pytest.approx(1, abs=0.01)
    assert torch.equal(dropout.eval()(values), values)


def test_the_phone_loss_skips_unknown_and_overlong_pronunciations():
    logits, lengths = torch.randn(3, 6, 4, requires_grad=True), torch.tensor([5, 6, 2])
    phones = [np.array([1, 3, 3], np.int32), None, np.array([1, 2, 3], np.int32)]
    loss = phone_loss(logits, lengths, [Example("u", np.array([1]), 6, 1, phones=row) for row in phones])
    expected = functional.ctc_loss(logits[0].log_softmax(1), torch.tensor([1, 3, 3]), (5,), (3,), reduction="sum")
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (loss, expected)))


def test_a_pooled_output_is_centred_between_the_frames_that_it_joins():
    fine, pooled = model_with(), model_with("model.pool=2")
    np.testing.assert_allclose(pooled.frame_centres(4), fine.frame_centres(8).reshape(4, 2).mean(axis=1))


@pytest.mark.parametrize("encoder", ["conv", "conv_bilstm"])
def test_pooling_keeps_padding_out(encoder):
    model, features = model_with("model.pool=2", f"model.encoder={encoder}").eval(), torch.randn(2, 64, 40)
    together, lengths = model(features, torch.tensor([39, 64]))
    torch.testing.assert_close(together[:1, : lengths[0]], model(features[:1, :39], torch.tensor([39]))[0])


@pytest.mark.parametrize(
    ("hours", "cores", "processes", "expected"),
    [(0.5, 2, 1, (85, 51, 2)), (0.5, 64, 1, (85, 51, 7)), (100, 2, 1, (20, 60, 2)), (100, 1, 8, (20, 240, 8))],
)
def test_epochs_batches_and_parts_follow_the_corpus_and_the_machine(monkeypatch, hours, cores, processes, expected):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    training = SimpleNamespace(examples=[Example("u", np.array([1]), 600, 1)] * round(hours * 600))
    sizing = choose_sizing(model_with(), training, Team(CPU, 0, processes))
    assert (sizing.epochs, sizing.batch_seconds, sizing.batch_parts) == expected
