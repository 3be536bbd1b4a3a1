"""Loss and gradient beside torch's ctc_loss, on random outputs and on a trained model's.

usage: python benchmarks/ctc_loss.py [--device cuda] [--exp DIR]

The trained outputs come from three small models, which are trained in DIR on the TIMIT sample and kept.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from timing import ASRKIT, DATA, median_seconds, print_table, run
from torch import Tensor
from torch.nn import functional

import asrkit
from asrkit.ctc.cpu import as_batch, batch_posteriors
from asrkit.ctc.loss import utterance_losses
from asrkit.ctc.targets import checked_targets
from asrkit.devices import choose_device, describe
from asrkit.models.acoustic import load_model
from asrkit.recognition.scores import log_probabilities
from asrkit.stages.features import open_features
from asrkit.stages.workspace import Workspace

# (utterances, frames, vocabulary, labels), and a model whose outputs have about that many labels a frame.
SHAPES = {
    (32, 300, 62, 38): ["units.kind=phones", "model.stride=1"],
    (16, 800, 32, 200): ["units.kind=characters", "model.stride=2"],
    (32, 400, 1025, 60): ["units.kind=bpe", "units.size=1025", "model.stride=4"],
}


class Batch(NamedTuple):
    logits: Tensor  # (frames, utterances, vocabulary)
    targets: Tensor  # (utterances, labels), padded
    input_lengths: Tensor
    target_lengths: Tensor


def random_batch(utterances: int, frames: int, vocabulary: int, labels: int) -> Batch:
    targets = torch.randint(1, vocabulary, (utterances, labels))
    lengths = (torch.full((utterances,), length) for length in (frames, labels))
    return Batch(torch.randn(frames, utterances, vocabulary), targets, *lengths)


def trained_batch(exp: Path, settings: list[str], utterances: int, frames: int, vocabulary: int) -> Batch:
    """Each row joins the outputs for as many random utterances as fit. A sixth are of unheard speakers."""
    name = settings[0].split("=")[1]
    run(*ASRKIT, "prep", "timit", DATA / "timit-sample", exp, "--phones", "61")
    run(*ASRKIT, "train", exp, "--name", name, "training.epochs=60", "training.batch_seconds=15", *settings)
    workspace = Workspace(exp)
    model = load_model(workspace.model(name), torch.device("cpu"))
    pieces = []
    for set_name in "train", "dev":
        transcripts, _ = workspace.transcripts(set_name, name == "phones")
        features = model.inputs_from(open_features(workspace, model, set_name))
        for key, scores in log_probabilities(model, features, transcripts):
            labels = [
                model.units.ids[token] for token in model.units.spell(transcripts[key]) if token in model.units.ids
            ]
            # Columns that the model lacks repeat its least likely token.
            pieces.append((np.pad(scores, [(0, 0), (0, vocabulary - scores.shape[1])], "minimum"), labels))
    logits, transcripts, lengths = torch.zeros(frames, utterances, vocabulary), [], []
    for row in range(utterances):
        used, transcript = 0, []
        for scores, labels in (pieces[index] for index in torch.randperm(len(pieces))):
            if used + len(scores) <= frames:
                logits[used : used + len(scores), row] = torch.from_numpy(scores)
                used, transcript = used + len(scores), transcript + labels
        transcripts.append(torch.tensor(transcript))
        lengths.append(used)
    targets = torch.nn.utils.rnn.pad_sequence(transcripts, batch_first=True)
    return Batch(logits, targets, torch.tensor(lengths), torch.tensor([len(row) for row in transcripts]))


def measure(batch: Batch, device: torch.device) -> list[str]:
    logits = batch.logits.to(device).requires_grad_()
    log_probs = logits.detach().log_softmax(2).requires_grad_()
    arguments = (batch.targets.to(device), batch.input_lengths, batch.target_lengths)

    def training_path(scores: Tensor) -> Tensor:
        return utterance_losses(scores, checked_targets(scores.shape, *batch[1:], 0), from_logits=True).values.sum()

    def gradient(loss_of, scores: Tensor) -> Tensor:
        (result,) = torch.autograd.grad(loss_of(scores), scores)
        if device.type == "cuda":
            torch.cuda.synchronize()
        return result

    candidates = {
        "torch": partial(gradient, lambda x: functional.ctc_loss(x, *arguments, reduction="sum"), log_probs),
        "ours": partial(gradient, lambda x: asrkit.ctc_loss(x, *arguments, reduction="sum"), log_probs),
        "torch logits": partial(
            gradient, lambda x: functional.ctc_loss(x.log_softmax(2), *arguments, reduction="sum"), logits
        ),
        "ours logits": partial(gradient, training_path, logits),
    }
    torch.testing.assert_close(candidates["ours logits"](), candidates["torch logits"](), atol=2e-2, rtol=0)
    seconds = list(median_seconds(candidates, rounds=5, repeats=15).values())
    targets = checked_targets(logits.shape, *batch[1:], 0)
    if device.type == "cuda":
        quick = utterance_losses(logits, targets, from_logits=True).on_cudnn
    else:
        quick = batch_posteriors(as_batch(logits, targets, from_logits=True)).accurate.sum()
    pairs = [
        f"{1e3 * peer:.2f} / {1e3 * ours:.2f} ms, **{peer / ours:.1f}x**" for peer, ours in (seconds[:2], seconds[2:])
    ]
    return [*pairs, f"{quick} of {len(batch.targets)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--exp", type=Path, default=Path("exp/benchmark-loss"))
    options = parser.parse_args()
    device, rows = choose_device(options.device), []
    for shape, settings in SHAPES.items():
        torch.manual_seed(0)
        random, trained = random_batch(*shape), trained_batch(options.exp, settings, *shape[:3])
        rows.append([", ".join(map(str, shape)), "random", *measure(random, device)])
        described = f"trained, {trained.target_lengths.float().mean():.0f} labels"
        rows.append([", ".join(map(str, shape)), described, *measure(trained, device)])
    print(f"torch {torch.__version__} on {describe(device)}\n")
    quick = "On cuDNN" if device.type == "cuda" else "Rescaled"
    print_table(
        ["Shape", "Outputs", "From log-probabilities: torch / asrkit", "From logits: torch / asrkit", quick], rows
    )


if __name__ == "__main__":
    main()
