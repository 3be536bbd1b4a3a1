"""The small network that comes with asrkit: which part of which English phone a frame is, and whether a phone starts.

It was fitted on synthetic speech alone, by scripts/train_alignment_prior.py. Frame i is the 10 ms from i / 100 s.
"""

from functools import cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.config import FeatureConfig
from asrkit.features.framing import Framing
from asrkit.features.spectral import compute_features
from asrkit.features.store import Matrix
from asrkit.models.interface import Samples

WEIGHTS = Path(__file__).with_name("prior.safetensors")
RATE = 16000
PHONES = (
    "aa ae ah ao aw ax ay b ch d dh eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th uh uw v w y z zh".split()
)
VOWELS = frozenset(phone for phone in PHONES if phone[0] in "aeiou")
STOPS = frozenset("b d g p t k ch jh".split())  # two parts of closure, and then the release
PARTS = 3
SILENCE, GLOTTAL, CLASSES = 0, 1 + PARTS * len(PHONES), 2 + PARTS * len(PHONES)
FIRST_CLASS = {phone: 1 + PARTS * index for index, phone in enumerate(PHONES)}

_FILTERBANK = FeatureConfig(kind="fbank", bins=40, sample_rate=RATE)
_DYNAMIC_RANGE, _SPEECH_RANGE = 15.0, 6.0  # in natural logarithms of power: 65 and 26 dB


def input_features(samples: Samples) -> Matrix:
    """Log mel energies, less their mean in speech. A floor hides digital silence and a telephone's empty bands."""
    length, shift = Framing.at(RATE)
    padded = np.pad(samples, ((length - shift) // 2, length))
    mel = compute_features([padded], _FILTERBANK)[0][: max(1, len(samples) // shift)]
    powers = np.exp(mel - np.percentile(mel.max(axis=1), 98)) + np.float32(np.exp(-_DYNAMIC_RANGE))
    mel, loudness = np.log(powers), np.log(powers.sum(axis=1))
    features: Matrix = (mel - mel[loudness > np.percentile(loudness, 95) - _SPEECH_RANGE].mean(axis=0)) / 3
    return features.astype(np.float32, copy=False)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_time = nn.Conv2d(width, width, (1, 5), padding=(0, 2), groups=width)
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, rows: Tensor) -> Tensor:
        spread = self.in_time(rows[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]  # channels stay last
        output: Tensor = rows + self.mix(spread)
        return output


class PriorNetwork(nn.Module):
    """Each output sees 10 frames on either side."""

    log_shares: Tensor  # of each class in training

    def __init__(self, width: int = 192, blocks: int = 4) -> None:
        super().__init__()
        self.lower, self.upper = nn.Conv2d(1, 16, (3, 5), (1, 2), (1, 2)), nn.Conv2d(16, 24, 3, (1, 2), 1)
        self.project = nn.Linear(_FILTERBANK.mel_bins * (1 + 24 // 4), width)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(blocks)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, CLASSES + 1))
        self.register_buffer("log_shares", torch.zeros(CLASSES))

    def forward(self, features: Tensor) -> Tensor:
        """(utterances, frames, bins) to logits: one a class, and then that of a phone's starting at the frame."""
        maps = functional.relu(self.lower(features[:, None].contiguous(memory_format=torch.channels_last)))
        rows = functional.relu(self.upper(maps)).permute(0, 2, 3, 1).flatten(2)
        logits: Tensor = self.head(self.blocks(self.project(torch.cat([rows, features.to(rows.dtype)], dim=2))))
        return logits


@cache
def prior_network() -> PriorNetwork:
    with torch.random.fork_rng(devices=[]):  # its random start must not move the caller's generator
        network = PriorNetwork()
    network.load_state_dict(safetensors.torch.load_file(WEIGHTS))
    return network.requires_grad_(False)
