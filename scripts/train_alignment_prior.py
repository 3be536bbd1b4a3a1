"""Fit asrkit/alignment/prior.safetensors on synthetic speech. It takes some 7 minutes on two cores.

usage: python scripts/train_alignment_prior.py TEXT

TEXT is English in lower case, a sentence a line; the weights in the repository read public-domain books.
Needs `apt-get install flite festival festvox-kallpc16k festvox-kdlpc16k festvox-us-slt-hts`.
"""

import re
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from prior_examples import example
from prior_labels import Labelled, labelled
from synthesis import synthesise
from torch.nn import functional

from asrkit.alignment.prior import CLASSES, RATE, WEIGHTS, PriorNetwork
from asrkit.formats.lines import read_lines
from asrkit.parallel import allocated_cores, ordered_map

# Two speakers have two voices each.
PHRASES = {"slt": 350, "cmu_us_slt_arctic_hts": 300, "kal16": 300, "kal_diphone": 300}
PHRASES |= {"awb": 450, "rms": 450, "ked_diphone": 450}
STEPS, BATCH, LEARNING_RATE = 2500, 16, 4e-3  # longer training fits the synthesisers better, and people worse


def synthetic_corpus(text: Path) -> list[Labelled]:
    sentences = [line.split() for _, line in read_lines(text) if re.fullmatch(r"([a-z']+ ){5,}[a-z']+", line)]

    def phrase(job: tuple[int, str]) -> Labelled:
        random, voice = np.random.default_rng(job[0]), job[1]
        words = sentences[random.integers(len(sentences))]
        words = words[random.integers(len(words) - 5) :][: random.integers(6, 15)]
        said = " ".join(word + "," * (random.random() < 0.08) for word in words)
        return labelled(voice, *synthesise(said, voice, random.uniform(0.7, 1.25), random.uniform(0.75, 1.7)))

    voices = (voice for voice, count in PHRASES.items() for _ in range(count))
    return list(ordered_map(phrase, enumerate(voices), allocated_cores()))


def main() -> None:
    corpus = synthetic_corpus(Path(sys.argv[1]))
    print(f"{sum(len(speech.samples) for speech in corpus) / RATE / 3600:.1f} hours", flush=True)

    def batch(step: int) -> list[torch.Tensor]:
        random = np.random.default_rng([1, step])
        examples = [example(corpus[index], random) for index in random.integers(len(corpus), size=BATCH)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True)]

    torch.manual_seed(0)
    torch.set_num_threads(max(1, allocated_cores() // 2))  # the rest make examples
    network, counts = PriorNetwork(), torch.ones(CLASSES)
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=STEPS, pct_start=0.15)
    for step, (features, classes, starts) in enumerate(ordered_map(batch, range(STEPS), 2), start=1):
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(features).float()
        loss = functional.cross_entropy(logits[..., :CLASSES].flatten(0, 1), classes.flatten(), label_smoothing=0.03)
        loss += 2 * functional.binary_cross_entropy_with_logits(logits[..., CLASSES], starts)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        counts += torch.bincount(classes.flatten(), minlength=CLASSES)
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    network.log_shares.copy_((counts / counts.sum()).log())
    safetensors.torch.save_file({name: row.half().contiguous() for name, row in network.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    main()
