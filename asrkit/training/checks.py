"""What training measures about itself: the loss against a reference, and the model on dev."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asrkit.console import inform
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.loss import utterance_losses
from asrkit.ctc.targets import Targets
from asrkit.errors import AsrkitError
from asrkit.models.acoustic import AcousticModel
from asrkit.recognition.scores import batch_scores, batches_of
from asrkit.records import Metric
from asrkit.scoring.error_rate import Conventions, score_transcripts
from asrkit.search.best_path import best_path
from asrkit.training.checkpoint import Metrics
from asrkit.training.examples import DevSet
from asrkit.training.workers import Team, Threads

# Relative. Float32 sums over thousands of frames stay well inside these; a wrong kernel does not.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 5e-2


def check_against_reference(logits: Tensor, targets: Targets) -> None:
    """Compare this device's loss of logits (frames, utterances, tokens) with torch's, in float64 on the CPU."""
    ours, exact = logits.detach().float().requires_grad_(), logits.detach().cpu().double().requires_grad_()
    losses = utterance_losses(ours, targets, from_logits=True)
    labels, label_counts, frame_counts = map(torch.from_numpy, targets[:3])
    expected = functional.ctc_loss(exact.log_softmax(2), labels, frame_counts, label_counts, targets.blank, "none")
    (gradient,) = torch.autograd.grad(losses.values.sum(), ours)
    (expected_gradient,) = torch.autograd.grad(expected.sum(), exact)
    loss_error = ((losses.values.cpu() - expected).abs() / expected.clamp(min=1)).max().item()
    gradient_error = ((gradient.cpu() - expected_gradient).norm() / expected_gradient.norm().clamp(min=1)).item()
    kernel = f"cuDNN took {losses.on_cudnn} of {len(expected)} utterances" if ours.is_cuda else "Numba on the CPU"
    found = f"the loss is within {loss_error:.0e} of torch's in float64, and the gradient within {gradient_error:.0e}"
    if not (loss_error < LOSS_TOLERANCE and gradient_error < GRADIENT_TOLERANCE):
        raise AsrkitError(f"the CTC loss is wrong on this machine ({kernel}): {found}; try another --device")
    inform(f"First batch ({kernel}): {found}.")


def dev_metric(model: AcousticModel) -> Metric:
    return "per" if model.units.kind == "phones" else "wer"


class _Judged(NamedTuple):
    words: list[str]
    frames: int
    label_frames: int
    loss: float


def evaluate(model: AcousticModel, dev: DevSet, team: Team, threads: Threads) -> Metrics:
    """The best-path error rate in percent, the full-sum loss per label whatever the criterion, the share of frames
    that are blank, and the sample's hypothesis."""
    topology, with_loss = model.topology, {example.id: example for example in dev.examples}

    def judge(batch: list[str]) -> dict[str, _Judged]:
        found = {}
        for key, log_probs in batch_scores(model, dev.features, batch).items():
            labels, spans, _ = best_path(log_probs, topology)
            loss = -forward_backward(log_probs, topology.graph(with_loss[key].labels))[0] if key in with_loss else 0.0
            found[key] = _Judged(model.units.words(labels), len(log_probs), sum(s.end - s.start for s in spans), loss)
        return found

    model.eval()
    own = threads.run(partial(judge, batch) for batch in team.share(batches_of(model, dev.features, dev.references)))
    judged = dict(sorted(item for found in chain(*team.gathered(list(own))) for item in found.items()))
    hypotheses = {key: item.words for key, item in judged.items()}
    _, frames, label_frames, losses = zip(*judged.values(), strict=True)

    def error_rate(metric: Metric) -> float | None:
        conventions = Conventions(model.units.inventory)
        return score_transcripts(dev.references, hypotheses, metric, dev.phone_map, conventions).counts.error_rate

    return {
        "dev_error_rate": error_rate(dev_metric(model)),
        **({"dev_cer": error_rate("cer")} if dev_metric(model) == "wer" else {}),
        "dev_loss": sum(losses) / max(1, sum(len(example.labels) for example in dev.examples)),
        "blank_rate": 1 - sum(label_frames) / max(1, sum(frames)),
        "sample": " ".join(hypotheses[dev.sample]),
    }
