"""The loss on each route: the CPU kernels, the CUDA module's logic run on the CPU, and a real GPU."""

import numba
import numpy as np
import pytest
import torch
from enumeration import enumerated_loss
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import asrkit
from asrkit.ctc import chain
from asrkit.ctc.cpu import as_batch, batch_posteriors, cpu_losses
from asrkit.ctc.cuda import cuda_losses
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.loss import utterance_losses
from asrkit.ctc.targets import checked_targets
from asrkit.ctc.topology import Topology

ROUTES = {
    "cpu": cpu_losses,
    "cuda-logic": lambda scores, *rest: cuda_losses(scores, *rest)[0],
    "gpu": lambda scores, *rest: utterance_losses(scores.cuda(), *rest).values.cpu(),
}
on_every_route = pytest.mark.parametrize("route", ["cpu", "cuda-logic", pytest.param("gpu", marks=pytest.mark.gpu)])


def targets_for(scores, transcripts, frame_counts=None, blank=0):
    labels = torch.tensor([label for transcript in transcripts for label in transcript], dtype=torch.long)
    frame_counts = frame_counts or [len(scores)] * len(transcripts)
    return checked_targets(scores.shape, labels, frame_counts, [len(t) for t in transcripts], blank)


def loss_and_gradient(route, scores, targets, from_logits=False):
    scores = scores.clone().requires_grad_()
    losses = ROUTES[route](scores, targets, from_logits)
    return losses.detach(), torch.autograd.grad(losses.sum(), scores)[0]


def torch_reference(logits, targets):
    logits = logits.double().requires_grad_()
    labels, label_counts, frame_counts = map(torch.from_numpy, targets[:3])
    losses = functional.ctc_loss(
        logits.log_softmax(2), labels, frame_counts, label_counts, targets.blank, reduction="none"
    )
    return losses.detach(), torch.autograd.grad(losses.sum(), logits)[0]


def random_transcripts(counts, vocabulary):
    return [torch.randint(1, vocabulary, (count,)).tolist() for count in counts]


@on_every_route
@given(
    frames=st.integers(1, 5),
    blank=st.integers(0, 2),
    offsets=st.lists(st.integers(1, 2), max_size=3),
    spread=st.sampled_from([1.0, 30.0, 900.0]),
    forbidden_share=st.sampled_from([0.0, 0.3]),
    seed=st.integers(0, 1000),
)
def test_unnormalised_scores_match_enumerated_paths(route, frames, blank, offsets, spread, forbidden_share, seed):
    torch.manual_seed(seed)
    labels = [(blank + offset) % 3 for offset in offsets]
    scores = torch.randn(frames, 1, 3, dtype=torch.float64) * spread
    scores[torch.rand(scores.shape) < forbidden_share] = -torch.inf
    loss, gradient = loss_and_gradient(route, scores, targets_for(scores, [labels], blank=blank))

    expected = enumerated_loss(scores.requires_grad_()[:, 0], labels, blank)
    torch.testing.assert_close(loss[0], expected.detach(), rtol=1e-10, atol=1e-9)
    slope = torch.autograd.grad(expected, scores)[0] if expected.isfinite() else torch.zeros_like(scores)
    torch.testing.assert_close(gradient, slope, rtol=0, atol=1e-9)


@on_every_route
@pytest.mark.parametrize("from_logits", [False, True])
def test_gradcheck(route, from_logits):
    scores = torch.randn(7, 3, 4, dtype=torch.float64, requires_grad=True)
    targets = targets_for(scores, [[0, 0, 3], [], [1]], [7, 4, 5], blank=2)
    assert torch.autograd.gradcheck(lambda x: ROUTES[route](x, targets, from_logits), scores, nondet_tol=1e-12)


@on_every_route
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    ("frame_counts", "label_counts", "vocabulary", "spread"),
    [
        ([120, 90, 33, 8, 1], [30, 8, 0, 3, 1], 40, 1),
        ([120, 90, 33, 8, 1], [30, 8, 0, 3, 1], 40, 8),
        ([200, 150], [60, 7], 30, 100),  # confident and wrong
        ([4000, 2500], [700, 20], 30, 2),
        ([60, 50], [25, 20], 2, 1),  # nothing but repeats
    ],
)
def test_float32_logits_match_torch_in_float64(route, batch_first, frame_counts, label_counts, vocabulary, spread):
    logits = torch.randn(max(frame_counts) + 2, len(frame_counts), vocabulary) * spread
    if batch_first:
        logits = logits.transpose(0, 1).contiguous().transpose(0, 1)
    targets = targets_for(logits, random_transcripts(label_counts, vocabulary), frame_counts)
    losses, gradient = loss_and_gradient(route, logits, targets, from_logits=True)
    expected_losses, expected_gradient = torch_reference(logits, targets)
    torch.testing.assert_close(losses.double(), expected_losses, rtol=1e-5, atol=1e-5)
    # Off the CPU kernels the sums are float32 logarithms, whose rounding grows with the loss.
    tolerance = 1e-6 if route == "cpu" else 2e-6 * expected_losses.max().item() + 1e-4
    torch.testing.assert_close(gradient.double(), expected_gradient, rtol=0, atol=tolerance)


@on_every_route
def test_an_utterance_with_too_few_frames_is_infinite_and_leaves_the_others_alone(route):
    scores = torch.randn(6, 3, 4)
    targets = targets_for(scores, [[1, 1, 1], [2, 3], [1]], [4, 6, 0])
    losses, gradient = loss_and_gradient(route, scores, targets)
    assert losses[[0, 2]].tolist() == [torch.inf, torch.inf]
    assert not gradient[:, [0, 2]].any()
    torch.testing.assert_close(losses[1], enumerated_loss(scores[:, 1], [2, 3], 0))


@on_every_route
@pytest.mark.parametrize("from_logits", [False, True])
def test_padding_may_hold_anything(route, from_logits):
    scores = torch.randn(9, 2, 5)
    targets = targets_for(scores, [[1, 2], [3]], [9, 4])
    clean = loss_and_gradient(route, scores, targets, from_logits)
    scores[4:, 1] = torch.nan
    torch.testing.assert_close(loss_and_gradient(route, scores, targets, from_logits), clean)
    assert not clean[1][4:, 1].any()


@on_every_route
@pytest.mark.parametrize("token", [0, 1])
def test_nan_in_a_real_frame_is_not_hidden(route, token):
    scores = torch.randn(9, 2, 5)
    scores[3, 0, token] = torch.nan
    losses, _ = loss_and_gradient(route, scores, targets_for(scores, [[1, 2], [3]]))
    assert losses.isnan().tolist() == [True, False]


def test_logarithms_are_used_only_where_rescaling_fails():
    labels = list(range(1, 21))
    right = torch.full((200, 21), -60.0)
    right[range(200), np.repeat(labels, 10)] = 0.0
    scores = torch.stack([torch.randn(200, 21), right, right.flip(0), right - 5000], dim=1)
    posteriors = batch_posteriors(as_batch(scores, targets_for(scores, [labels] * 4), from_logits=False))
    assert posteriors.accurate.tolist() == [True, True, False, True]


def test_a_best_path_that_underflows_in_both_directions_is_not_lost():
    """Staying on the blank costs 800 nats early and late; leaving it early costs more in the middle."""
    scores = torch.zeros(300, 1, 3, dtype=torch.float64)
    scores[:100, 0] = torch.tensor([-8.0, 0.0, -1e4])
    scores[100:200, 0] = torch.tensor([-40.0, -40.0, 0.0])
    scores[200:, 0] = torch.tensor([-8.0, -1e4, -1e4])
    scores[-1, 0, 1] = 0.0
    targets = targets_for(scores, [[2, 1]])
    torch.testing.assert_close(
        loss_and_gradient("cpu", scores, targets, from_logits=True), torch_reference(scores, targets)
    )


def test_the_chain_kernel_equals_the_general_one():
    scores = torch.randn(80, 1, 6, dtype=torch.float64) * 3
    labels = [1, 1, 4, 2, 2, 2, 5, 3, 1]
    posteriors = batch_posteriors(as_batch(scores, targets_for(scores, [labels]), from_logits=False))
    total, occupancy = forward_backward(scores[:, 0].numpy(), Topology(scores.shape[2]).graph(np.array(labels)))
    assert posteriors.accurate[0]
    assert posteriors.log_likelihoods[0] == pytest.approx(total, rel=1e-13)
    np.testing.assert_allclose(posteriors.occupancies[0, :, :9], occupancy[:, 1::2], atol=1e-12)


@pytest.mark.parametrize(("dtype", "limit", "tolerance"), [(np.float32, 87, 3e-7), (np.float64, 708, 1e-15)])
def test_the_vectorised_exp_equals_numpys(dtype, limit, tolerance):
    points = np.array([*np.linspace(-limit, limit, 5001), -np.inf, np.nan], dtype=dtype)
    results = np.empty_like(points)
    numba.njit(chain._fill_exp.py_func)(points, results)
    np.testing.assert_allclose(results, np.exp(points.astype(np.float64)), rtol=tolerance)


@pytest.mark.parametrize("shift", [-2000, -100, -60, 75, 100, 2000])
def test_logits_far_from_zero(shift):
    logits = torch.randn(9, 2, 5) + shift
    targets = targets_for(logits, [[1, 2], [3]])
    results = loss_and_gradient("cpu", logits, targets, from_logits=True)
    torch.testing.assert_close(results, torch_reference(logits, targets), check_dtype=False, rtol=1e-6, atol=1e-6)


def test_threads_do_not_change_the_result():
    logits = torch.randn(400, 9, 100)
    targets = targets_for(logits, random_transcripts(range(9, 0, -1), 100), [400] + [30] * 8)
    threads, results = torch.get_num_threads(), []
    for count in 1, 4:
        torch.set_num_threads(count)
        results.append(loss_and_gradient("cpu", logits, targets, from_logits=True))
    torch.set_num_threads(threads)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("shape", "targets", "input_lengths", "target_lengths"),
    [
        ((9, 3, 5), [[1, 2, -1], [3, 3, 3], [-1, -1, -1]], torch.tensor([9, 4, 5]), torch.tensor([2, 3, 0])),
        ((9, 2, 5), [1, 2, 4], (9, 6), [2, 1]),
        ((9, 5), [1, 2, 4], torch.tensor(8), torch.tensor(3)),
    ],
)
def test_it_takes_what_torch_takes(device, reduction, shape, targets, input_lengths, target_lengths):
    logits = torch.randn(shape, device=device, requires_grad=True)
    results = []
    for function in asrkit.ctc_loss, functional.ctc_loss:
        arguments = (logits.log_softmax(-1), torch.tensor(targets, device=device), input_lengths, target_lengths)
        loss = function(*arguments, reduction=reduction, zero_infinity=True)
        results.append((loss, torch.autograd.grad(loss.sum(), logits)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_computed_in_float32(dtype):
    scores = torch.randn(4, 1, 3).to(dtype).requires_grad_()
    loss = asrkit.ctc_loss(scores, torch.tensor([[1]]), [4], [1])
    loss.backward()
    torch.testing.assert_close(loss, enumerated_loss(scores[:, 0].float(), [1], 0))
    assert scores.grad.dtype == dtype


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": torch.tensor([[1, 5]])}, "targets hold 5"),
        ({"targets": torch.tensor([[1, 0]])}, "not the blank"),
        ({"targets": torch.tensor([1, 2, 3])}, "targets has shape"),
        ({"input_lengths": [7]}, "has 6 frames"),
        ({"input_lengths": [6, 6]}, "2 entries for a batch of 1"),
        ({"input_lengths": torch.tensor([0.8])}, "whole numbers"),
        ({"target_lengths": [-1]}, "negative"),
        ({"blank": 5}, "blank is 5"),
        ({"reduction": "average"}, "choose 'mean'"),
        ({"log_probs": torch.zeros(0, 1, 5)}, "not empty"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"log_probs": torch.zeros(6, 1, 5), "targets": torch.tensor([[1, 2]])}
    with pytest.raises(ValueError, match=message):
        asrkit.ctc_loss(**{**arguments, "input_lengths": [6], "target_lengths": [2], **change})
