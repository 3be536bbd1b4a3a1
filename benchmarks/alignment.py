"""`asrkit.forced_align` beside torchaudio's, and the boundary error of an experiment's alignment.

usage: python benchmarks/alignment.py EXP [SET]

EXP is a TIMIT experiment with a phone model, whose reference times the alignment is compared with.
"""

import sys
from functools import partial
from pathlib import Path

import torch
import torchaudio
from boundaries import boundary_errors
from timing import asrkit_json, median_seconds, print_table

import asrkit


def speed_row(frames: int, labels: int) -> list[str]:
    log_probs, targets = torch.randn(frames, 32).log_softmax(1), torch.randint(1, 32, (labels,))
    candidates = {
        "torchaudio": partial(torchaudio.functional.forced_align, log_probs[None], targets[None]),
        "asrkit": partial(asrkit.forced_align, log_probs, targets),
    }
    seconds = median_seconds(candidates, rounds=5, repeats=max(1, 5000 // frames))
    return [f"{frames:,} frames, {labels:,} labels", *(f"{1e3 * time:.2f} ms" for time in seconds.values())]


def boundary_row(name: str, found: Path, reference: Path) -> list[str]:
    errors = boundary_errors(found / name, reference / name)
    return [name, f"{errors.mean():.1f} ms", f"{(errors <= 20).mean():.0%}", f"{(errors <= 50).mean():.0%}"]


def main() -> None:
    exp, set_name = Path(sys.argv[1]), (sys.argv[2:] or ["test"])[0]
    torch.manual_seed(0)
    print_table(["Trellis", "torchaudio", "asrkit"], [speed_row(150, 45), speed_row(18_000, 5_000)])
    found = Path(asrkit_json("align", exp, "--set", set_name)["output"])
    rows = [boundary_row(name, found, exp / "data" / set_name) for name in ("words.ctm", "phones.ctm")]
    print_table(["Starts and ends in", "Mean error", "Within 20 ms", "Within 50 ms"], rows)


if __name__ == "__main__":
    main()
