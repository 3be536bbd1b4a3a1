"""That cuDNN is really reached: torch's conditions checked on the CPU, and the autograd node on a GPU."""

import pytest
import torch
from torch.nn import functional

import asrkit
from asrkit.ctc.cuda import cuda_losses, pad_with_certain_blanks
from asrkit.ctc.targets import checked_targets


def torch_would_use_cudnn(log_probs, targets, input_lengths, target_lengths, blank=0, **_):
    """The conditions of torch's overload for lengths in lists, apart from being on a GPU."""
    return (
        torch.backends.cudnn.enabled
        and log_probs.dtype == torch.float32
        and log_probs.is_contiguous()
        and blank == 0
        and (targets.dim(), targets.dtype, targets.device.type) == (1, torch.int32, "cpu")
        and targets.is_contiguous()
        and isinstance(input_lengths, list)
        and isinstance(target_lengths, list)
        and all(length == len(log_probs) for length in input_lengths)
        and all(length <= min(255, len(log_probs)) for length in target_lengths)
    )


def batch(label_counts, frame_counts, blank=0, **tensor_options):
    """As users pass it: batch-first scores transposed, and padded int64 targets with no repeats."""
    logits = torch.randn(len(label_counts), max(frame_counts), 6, **tensor_options).transpose(0, 1)
    targets = (blank + 1 + torch.arange(max(label_counts)) % 5).remainder(6).repeat(len(label_counts), 1)
    return logits, targets, torch.tensor(frame_counts), torch.tensor(label_counts), blank


@pytest.fixture
def dispatch(monkeypatch):
    """Run a batch, and give the label counts of the utterances that each kernel would get."""
    original = functional.ctc_loss

    def run(scores, *arguments):
        taken = {}

        def spy(*call, **options):
            taken["cudnn" if torch_would_use_cudnn(*call, **options) else "native"] = call[3]
            return original(*call, **options)

        monkeypatch.setattr(functional, "ctc_loss", spy)
        _, on_cudnn = cuda_losses(scores, checked_targets(scores.shape, *arguments), from_logits=False)
        assert on_cudnn == len(taken.get("cudnn", ()))
        return taken

    return run


@pytest.mark.parametrize("blank", [0, 2, 5])
def test_the_usual_call_meets_every_condition(dispatch, blank):
    assert dispatch(*batch([3, 7, 1], [20, 9, 4], blank)) == {"cudnn": [3, 7, 1]}


def test_only_long_and_empty_targets_go_to_the_native_kernel(dispatch):
    assert dispatch(*batch([255, 256, 0, 4], [300, 300, 9, 9])) == {"cudnn": [255, 4], "native": [256, 0]}


def test_infeasible_utterances_reach_neither_kernel(dispatch):
    scores, targets, *rest = batch([3, 4, 5], [9, 4, 4])
    targets[1, :2] = 1  # four frames are enough for its labels, but not for the repeat
    assert dispatch(scores, targets, *rest) == {"cudnn": [3]}


def test_only_an_utterances_own_tokens_can_be_too_improbable(dispatch):
    scores, *rest = batch([1, 2, 3, 4], [9, 9, 9, 5])
    scores[3, :2, 2] = -torch.inf  # the first utterance does not use token 2
    scores[3, 2, 0] = -200
    scores[6, 3, 1] = -200  # in padding
    assert dispatch(scores, *rest) == {"cudnn": [1, 4], "native": [2, 3]}


def test_float64_is_not_rounded_for_cudnn(dispatch):
    assert dispatch(*batch([2], [9], dtype=torch.float64)) == {"native": [2]}


def test_cudnn_can_be_turned_off(dispatch):
    with torch.backends.cudnn.flags(enabled=False):
        assert dispatch(*batch([2], [9])) == {"native": [2]}


@pytest.mark.parametrize("spread", [1, 10, 100])
def test_certain_blanks_change_neither_loss_nor_gradient(spread):
    logits, targets, frame_counts, label_counts, blank = batch([3, 7, 0, 4], [30, 7, 5, 7], 3, dtype=torch.float64)
    targets[3] = 1  # repeats, with no frame to spare
    logits = (logits * spread).requires_grad_()
    padded = pad_with_certain_blanks(logits, checked_targets(logits.shape, targets, frame_counts, label_counts, blank))
    results = []
    for scores, lengths in (logits, frame_counts), (padded, torch.tensor([30] * 4)):
        losses = functional.ctc_loss(scores.log_softmax(2), targets, lengths, label_counts, blank, "none")
        results.append((losses, torch.autograd.grad(losses.sum(), logits)))
    torch.testing.assert_close(*results)


def loss_nodes(tensor):
    seen, waiting = set(), [tensor.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return sorted(node.name() for node in seen if "CtcLoss" in node.name())


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("label_counts", "frame_counts", "blank", "dtype", "nodes"),
    [
        ([3, 7, 1], [20, 9, 4], 0, torch.float32, ["CudnnCtcLossBackward0"]),
        ([255, 7], [600, 7], 5, torch.float32, ["CudnnCtcLossBackward0"]),
        ([3, 7], [20, 9], 0, torch.bfloat16, ["CudnnCtcLossBackward0"]),
        ([256, 0, 4, 9], [300, 9, 9, 3], 2, torch.float32, ["CtcLossBackward0", "CudnnCtcLossBackward0"]),
        ([3], [20], 0, torch.float64, ["CtcLossBackward0"]),
    ],
)
def test_cudnn_runs_and_agrees_with_the_cpu(label_counts, frame_counts, blank, dtype, nodes):
    scores, targets, *rest = batch(label_counts, frame_counts, blank, dtype=dtype)
    results = []
    for device in "cpu", "cuda":
        leaf = scores.to(device, copy=True).requires_grad_()
        losses = asrkit.ctc_loss(leaf, targets.to(device), *rest, reduction="none", zero_infinity=True)
        results.append((losses.cpu(), torch.autograd.grad(losses.sum(), leaf)[0].cpu().float()))
    assert loss_nodes(losses) == nodes
    torch.testing.assert_close(*results, rtol=1e-2 if dtype == torch.bfloat16 else 1e-4, atol=1e-3)


@pytest.mark.gpu
def test_torchs_own_usual_call_avoids_cudnn():
    scores, targets, *rest = batch([3, 7], [20, 9], device="cuda")
    losses = functional.ctc_loss(scores.requires_grad_().log_softmax(2), targets.cuda(), *rest)
    assert [name.rstrip("01") for name in loss_nodes(losses)] == ["CtcLossBackward"]
