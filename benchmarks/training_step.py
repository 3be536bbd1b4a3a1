"""Seconds of audio trained per second, beside a plain PyTorch loop with the same network and batches.

usage: python benchmarks/training_step.py EXP [--device cuda] [PRESET...]

EXP is a new directory. The plain loop has torch's dropout, CTC loss and AdamW as they come. Both read and augment
their batches with asrkit's code.
"""

import argparse
import multiprocessing
from pathlib import Path

import numpy as np
import torch
from timing import DATA, asrkit_json, median_seconds, print_table
from torch import nn
from torch.nn import functional

from asrkit.config import load_config
from asrkit.devices import choose_device, describe, has_fast_bfloat16, reuse_between_steps
from asrkit.models.noise import Dropout
from asrkit.models.padding import strided_length
from asrkit.stages.training_data import TrainingData
from asrkit.stages.workspace import Workspace
from asrkit.training.augmentation import augment
from asrkit.training.defaults import with_defaults
from asrkit.training.loop import Trainer
from asrkit.training.sizing import choose_sizing
from asrkit.training.workers import Team

MATRIX_SIZE, ROUNDS, RANDOM = 2048, 5, np.random.default_rng(0)


def finish(device):
    if device.type == "cuda":
        torch.cuda.synchronize()


def matrix_rate(device, dtype):
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=device, dtype=dtype)
    return 2 * MATRIX_SIZE**3 / median_seconds({"": lambda: (matrix @ matrix, finish(device))}, rounds=7)[""]


def new_trainer(exp, preset, device, *settings):
    config = with_defaults(load_config(preset, settings), corpus_has_phones=False)
    model, training, dev, _ = TrainingData(Workspace(exp), config).prepare(device)
    return Trainer(model, training, dev, choose_sizing(model, training, Team(device)), Team(device))


def inputs(trainer, batch):
    features = trainer.training.features.batch([example.id for example in batch.examples])[0]
    return augment(features, batch, trainer.model.config, RANDOM).to(trainer.model.device)


def useful_operations(trainer):
    """Those of the products in an epoch's forward and backward passes, less the padding's share."""
    total, batches = 0, trainer.plan(1)

    def count(module, arguments, output):
        nonlocal total
        if isinstance(module, nn.LSTM):
            total += output[0][..., 0].numel() * (module.weight_ih_l0.numel() + module.weight_hh_l0.numel())
        else:
            total += output.numel() * module.weight[0].numel()

    network, features = trainer.learner, inputs(trainer, batches[0])
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.LSTM):
            module.register_forward_hook(count)
    with torch.no_grad():
        network(features, torch.tensor(batches[0].frames))
    return 6 * total / features[..., 0].numel() * sum(sum(batch.frames) for batch in batches)


def torch_ctc(logits, lengths, targets):
    labels = torch.from_numpy(np.concatenate(targets, dtype=np.int64)).to(logits.device)
    log_probs = logits.float().log_softmax(2).transpose(0, 1)
    counts = torch.tensor([len(row) for row in targets])
    return functional.ctc_loss(log_probs, labels, lengths, counts, reduction="sum", zero_infinity=True)


def plain_loop(exp, preset, device, in_bfloat16, *settings):
    trainer = new_trainer(exp, preset, device, *settings)
    network, model, optimiser = trainer.learner, trainer.model, torch.optim.AdamW(trainer.learner.parameters())
    for module in network.modules():
        if isinstance(module, Dropout):
            module.__class__ = nn.Dropout

    def epoch(number):
        for batch in trainer.plan(number):
            frames = torch.tensor(batch.frames)
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits, phone_logits = network(inputs(trainer, batch), frames)
            loss = torch_ctc(logits, model.output_frames(frames), [example.labels for example in batch.examples])
            if phone_logits is not None:
                phones = [example.phones for example in batch.examples]
                loss = loss + torch_ctc(phone_logits, strided_length(frames, model.front_end.stride), phones)
            optimiser.zero_grad()
            (loss / batch.labels).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()

    return trainer, epoch


def our_loop(exp, preset, device, optimiser):
    reuse_between_steps()
    trainer = new_trainer(exp, preset, device, f"training.optimiser={optimiser}")

    def epoch(number):
        batches = trainer.plan(number)
        with trainer.own_threads() as trainer.threads:
            for batch, parts in zip(batches, trainer.steps(number, batches), strict=True):
                trainer.step(batch, parts, epochs_done=trainer.epochs / 2)

    return trainer, epoch


def serve(connection, loop, exp, preset, device_name, option):
    """Each loop has a process, so that it runs as it would alone."""
    device = choose_device(device_name)
    trainer, epoch = loop(exp, preset, device, option)
    for number in range(1, ROUNDS + 2):
        connection.recv()
        epoch(number)
        connection.send(finish(device))
    connection.recv()
    seconds = sum(example.frames for example in trainer.training.examples) / trainer.model.input_rate
    connection.send((seconds, useful_operations(trainer)))


def row(exp, preset, device):
    loops = {"autocast": (plain_loop, True)} if has_fast_bfloat16(device) else {}
    loops |= {"plain": (plain_loop, False), "adamw": (our_loop, "adamw"), "muon": (our_loop, "muon")}
    peak = matrix_rate(device, torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)
    context, asks = multiprocessing.get_context("spawn"), {}
    for name, (loop, option) in loops.items():
        near, far = context.Pipe()
        context.Process(target=serve, args=(far, loop, exp, preset, str(device), option), daemon=True).start()
        asks[name] = lambda near=near: near.send(None) or near.recv()
    seconds = median_seconds(asks, ROUNDS)
    audio, operations = [ask() for ask in asks.values()][-1]
    for process in multiprocessing.active_children():
        process.join()
    rate = operations / seconds["muon"]
    return [
        f"`{preset}`",
        *(f"{audio / seconds[name]:,.0f}" if name in seconds else "" for name in ("plain", "autocast")),
        *(f"{audio / seconds[name]:,.0f}, {seconds['plain'] / seconds[name]:.2f}x" for name in ("adamw", "muon")),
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
    print_table(
        ["Preset", "Plain loop", "With autocast", "asrkit, AdamW", "asrkit, Muon", "Share of the matrix rate"], rows
    )


if __name__ == "__main__":
    main()
