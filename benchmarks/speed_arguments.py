"""What asrkit's functions and their peers are called with, from the files of speed_inputs.py."""

import json
from itertools import cycle, islice
from pathlib import Path

lazy import numpy as np
lazy import soundfile
lazy import torch


def loss_and_gradient(loss, utterances, frames, tokens, labels):
    torch.manual_seed(9)
    log_probs = torch.randn(frames, utterances, tokens).log_softmax(2).requires_grad_()
    targets = torch.randint(1, tokens, (utterances, labels))
    lengths = [torch.linspace(most, 0.7 * most, utterances).long() for most in (frames, labels)]
    return lambda: torch.autograd.grad(loss(log_probs, targets, *lengths), log_probs)[0].shape


def waveform(name):
    return soundfile.read(f"joined/{name}/speech.wav", dtype="float32")[0]


def transcribed(name):
    """Each file with its text."""
    paths = sorted(Path("utterances", name).glob("*.wav"))
    return [(path, path.with_suffix(".txt").read_text().strip()) for path in paths]


def model_outputs(model, count):
    """The model's tokens, blank and topology, and that many utterances' log-probabilities."""
    arrays = list(np.load(f"scores/{model}.npz").values())
    return json.loads(Path(f"scores/{model}.json").read_text()), list(islice(cycle(arrays), count))


def scores_and_targets(count):
    about, arrays = model_outputs("wav2vec2", count)
    spelt = " ".join(text for _, text in islice(cycle(transcribed("test")), count))
    ids = {" " if token == "<space>" else token: number for number, token in enumerate(about["tokens"])}
    return np.concatenate(arrays), np.array([ids[letter] for letter in spelt])


def trigram(is_wanted):
    return "text/large.arpa" if is_wanted else None
