"""Seconds of audio trained per second, beside a plain PyTorch loop with the same network and batches.

usage: python benchmarks/training_step.py EXP [--device cuda] [PRESET...]

EXP is a new directory. The plain loop has torch's dropout, CTC loss and AdamW as they come. Both read and augment
their batches with asrkit's code.
"""

import argparse
import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import DATA, asrkit_json, median_seconds, print_table
from torch import nn
from torch.nn import functional

from asrkit.config import load_config
from asrkit.devices import choose_device, describe
from asrkit.models.noise import Dropout
from asrkit.models.padding import strided_length
from asrkit.stages.training_data import TrainingData
from asrkit.stages.workspace import Workspace
from asrkit.training.augmentation import augment
from asrkit.training.defaults import with_defaults
from asrkit.training.loop import Trainer
from asrkit.training.sizing import choose_sizing
from asrkit.training.workers import Team

MATRIX_SIZE = 2048


def finish(device):
    if device.type == "cuda":
        torch.cuda.synchronize()


def matrix_rate(device, dtype):
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=device, dtype=dtype)
    return 2 * MATRIX_SIZE**3 / median_seconds({"": lambda: (matrix @ matrix, finish(device))}, rounds=7)[""]


def useful_operations(learner, inputs, batches):
    """Those of the products in a forward and a backward pass, less the padding's share."""
    total = 0

    def count(module, arguments, output):
        nonlocal total
        if isinstance(module, nn.LSTM):
            total += output[0][..., 0].numel() * (module.weight_ih_l0.numel() + module.weight_hh_l0.numel())
        else:
            total += output.numel() * module.weight[0].numel()

    network, features = copy.deepcopy(learner), inputs(batches[0])
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.LSTM):
            module.register_forward_hook(count)
    with torch.no_grad():
        network(features.to(learner.model.device), torch.tensor(batches[0].frames))
    return 6 * total / features[..., 0].numel() * sum(sum(batch.frames) for batch in batches)


def torch_ctc(logits, lengths, targets):
    labels = torch.from_numpy(np.concatenate(targets, dtype=np.int64)).to(logits.device)
    log_probs = logits.float().log_softmax(2).transpose(0, 1)
    counts = torch.tensor([len(row) for row in targets])
    return functional.ctc_loss(log_probs, labels, lengths, counts, reduction="sum", zero_infinity=True)


def plain_loop(learner, inputs, batches, in_bfloat16):
    network, device = copy.deepcopy(learner).train(), learner.model.device
    for module in network.modules():
        if isinstance(module, Dropout):
            module.__class__ = nn.Dropout
    model, optimiser = network.model, torch.optim.AdamW(network.parameters())

    def epoch():
        for batch in batches:
            frames = torch.tensor(batch.frames)
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits, phone_logits = network(inputs(batch).to(device), frames)
            loss = torch_ctc(logits, model.output_frames(frames), [example.labels for example in batch.examples])
            if phone_logits is not None:
                phones = [example.phones for example in batch.examples]
                loss = loss + torch_ctc(phone_logits, strided_length(frames, model.front_end.stride), phones)
            optimiser.zero_grad()
            (loss / batch.labels).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()
        finish(device)

    return epoch


def our_epoch(trainer, batches):
    with trainer.own_threads() as trainer.threads:
        for batch, parts in zip(batches, trainer.steps(1, batches), strict=True):
            trainer.step(batch, parts, epochs_done=trainer.epochs / 2)
    finish(trainer.team.device)


def row(exp, preset, device):
    config, team, random = with_defaults(load_config(preset), False), Team(device), np.random.default_rng(0)
    model, training, dev, _ = TrainingData(Workspace(exp), config).prepare(device)
    trainer = Trainer(model, training, dev, choose_sizing(model, training, team), team)
    batches = trainer.plan(1)

    def inputs(batch):
        return augment(training.features.batch([example.id for example in batch.examples])[0], batch, config, random)

    loops = {"float32": plain_loop(trainer.learner, inputs, batches, False)}
    if trainer.sizing.precision == "bfloat16":
        loops["bfloat16"] = plain_loop(trainer.learner, inputs, batches, True)
    seconds = median_seconds(loops | {"asrkit": partial(our_epoch, trainer, batches)}, rounds=3)
    audio, ours = sum(sum(batch.frames) for batch in batches) / model.input_rate, seconds["asrkit"]
    rate = useful_operations(trainer.learner, inputs, batches) / ours
    peak = matrix_rate(device, getattr(torch, trainer.sizing.precision))
    return [
        f"`{preset}`",
        *(f"{audio / seconds[name]:,.0f}" if name in seconds else "" for name in ("float32", "bfloat16", "asrkit")),
        " and ".join(f"{seconds[name] / ours:.1f}x" for name in loops),
        f"{rate / 1e9:,.0f} of {peak / 1e9:,.0f} GFLOP/s, {rate / peak:.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exp", type=Path)
    parser.add_argument("presets", nargs="*", default=["an4", "default", "bilstm"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_intermixed_args()
    device = choose_device(arguments.device)
    asrkit_json("prep", "sphinx", DATA / "an4", arguments.exp)
    print(describe(device))
    rows = [row(arguments.exp, preset, device) for preset in arguments.presets]
    print_table(["Preset", "Plain loop", "With autocast", "asrkit", "Ratios", "Share of the matrix rate"], rows)


if __name__ == "__main__":
    main()
