"""Each small preset on AN4, and each full-size one on a few utterances of the TIMIT sample.

usage: python benchmarks/presets.py small|full EXP [PRESET...]

EXP is a new directory. Models that it already holds are not trained again.
"""

import json
import shutil
import sys
from pathlib import Path

from timing import DATA, asrkit_json, print_table, training_seconds

SMALL = ["default", "bilstm", "lstm", "mlp", "zhang", "waveform", "conformer"]
FULL = [f"{name}-full" for name in ("conv", "bilstm", "lstm", "mlp", "zhang", "waveform", "conformer")]
FEW = 4
# The network, its dropout and its optimiser stay as they are.
AUGMENTATIONS = ("stretch", "jitter", "warp", "bend", "colour", "frequency_masks", "time_masks_per_second")
FITTING = [f"augment.{name}=0" for name in AUGMENTATIONS]
EPOCHS_AND_BATCH = {"zhang-full": (300, 1)}  # its learning rate is a tenth of the others'


def small_row(exp: Path, preset: str) -> list[str]:
    trained = asrkit_json("train", exp, "-c", preset)
    asrkit_json("decode", exp, "--model", preset)
    score = asrkit_json("score", exp, "--model", preset)
    test = "{:.2f}% ({:.1f} to {:.1f})".format(score["error_rate"], *score["interval"])
    seconds = training_seconds(trained["output"])
    return [f"`{preset}`", f"{trained['parameters']:,}", f"{trained['dev_error_rate']:.2f}%", test, f"{seconds:.0f} s"]


def prepare_few(exp: Path) -> None:
    """The shortest training utterances, as both train and dev."""
    asrkit_json("prep", "timit", DATA / "timit-sample", exp / "sample")
    source, few = exp / "sample/data/train", exp / "few"
    durations = dict(line.split() for line in (source / "utt2dur").read_text().splitlines())
    chosen = sorted(durations, key=lambda key: float(durations[key]))[:FEW]
    shutil.rmtree(few, ignore_errors=True)
    few.mkdir()
    for table in "wav.scp", "text", "phones", "utt2spk":
        lines = (source / table).read_text().splitlines(keepends=True)
        (few / table).write_text("".join(line for line in lines if line.split()[0] in chosen))
    for name in "train", "dev":
        asrkit_json("prep", "kaldi", few, exp, "--set", name)


def full_row(exp: Path, preset: str) -> list[str]:
    count, batch = EPOCHS_AND_BATCH.get(preset, (200, 2))
    schedule = [f"training.epochs={count}", f"training.batch_utterances={batch}", "training.snapshots=false"]
    trained = asrkit_json("train", exp, "-c", preset, *FITTING, *schedule)
    epochs = [json.loads(line) for line in (Path(trained["output"]) / "metrics.jsonl").read_text().splitlines()]
    first = next(epoch["epoch"] for epoch in epochs if epoch["dev_error_rate"] == trained["dev_error_rate"])
    return [f"`{preset}`", f"{trained['parameters']:,}", f"{trained['dev_error_rate']:.1f}%", str(FEW // batch * first)]


def main() -> None:
    size, exp, presets = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
    if size == "small":
        asrkit_json("prep", "sphinx", DATA / "an4", exp)
        header, rows = ["Dev WER", "Test WER", "Training"], [small_row(exp, preset) for preset in presets or SMALL]
    else:
        prepare_few(exp)
        header, rows = ["PER on them", "After updates"], [full_row(exp, preset) for preset in presets or FULL]
    print_table(["Preset", "Parameters", *header], rows)


if __name__ == "__main__":
    main()
