"""The criteria and topologies on the TIMIT sample, with one network: error rate and boundary error.

usage: python benchmarks/criteria.py EXP

EXP is a new directory. Models that it already holds are not trained again.
"""

import statistics
import sys
from pathlib import Path

from timing import DATA, asrkit_json, print_table

SEEDS = (1, 2, 3)
# The timit preset, at 20 ms a frame, so that two sub-units fit a short phone.
SHARED = ["model.stride=2", "model.kernel=5", "model.dropout=0.2", "training.epochs=80", "training.batch_seconds=15"]
SHARED += ["training.optimiser=adamw", "augment.jitter=0", "augment.bend=0", "augment.colour=0"]
SYSTEMS = {
    "ctc": "default",
    "priors": "priors",
    "no-blank": "no-blank",
    "sub-units": "sub-units",
    "blank-per-symbol": "blank-per-symbol",
    "viterbi": "viterbi",
    "viterbi-batch": "viterbi criterion.realign=batch",
    "viterbi-given": "viterbi criterion.alignment=reference",
    "framewise": "framewise",
    "framewise-sub-units": "framewise topology.kind=sub_units",
}


def measure(exp: Path, system: str, seed: int) -> list[float]:
    name, settings = f"{system}-{seed}", [*SYSTEMS[system].split(), *SHARED, f"training.seed={seed}"]
    asrkit_json("train", exp, "--name", name, "-c", *settings)
    asrkit_json("decode", exp, "--model", name)
    asrkit_json("align", exp, "--model", name, "--plain")
    boundaries = asrkit_json("score", exp, "--model", name, "--alignment")
    return [
        asrkit_json("score", exp, "--model", name)["error_rate"],
        *(boundaries[tier]["mean_error_ms"] for tier in ("phones", "words")),
    ]


def row(exp: Path, system: str) -> list[str]:
    rates, phones, words = zip(*(measure(exp, system, seed) for seed in SEEDS), strict=True)
    return [
        f"`{SYSTEMS[system]}`",
        f"{statistics.mean(rates):.1f} ± {statistics.stdev(rates):.1f}%",
        *(f"{statistics.mean(errors):.1f} ms" for errors in (phones, words)),
    ]


def main() -> None:
    exp = Path(sys.argv[1])
    asrkit_json("prep", "timit", DATA / "timit-sample", exp)
    header = ["Preset and settings", "PER", "Phone boundaries", "Word boundaries"]
    print_table(header, [row(exp, system) for system in SYSTEMS])


if __name__ == "__main__":
    main()
