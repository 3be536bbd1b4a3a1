"""Whole recipes from scratch, with three seeds, and a new user's folder with no settings.

usage: python benchmarks/recipes.py DIR [an4] [an4-resplit] [an4-long] [timit] [folder]

DIR is a new directory.
"""

import shutil
import statistics
import sys
import time
from pathlib import Path

import soundfile
import yaml
from timing import DATA, asrkit_json, print_table, run

from asrkit.config import PRESETS

SEEDS = (1, 2, 3)
RECIPES = Path(__file__).parents[1] / "recipes"
# Training speakers on whom no setting was chosen. AN4's own test speakers take their place in training.
OTHER_TEST_SPEAKERS = "fash fjmd fmjc fsaf2 mcel mcsc meab mgah mjes mmal mmtm".split()
FOLDER_SECONDS = 1800


def an4_lines():
    """Each utterance's line of the fileids and of the transcription."""
    for name in "train", "test":
        tables = (
            (DATA / f"an4/etc/an4_{name}.{kind}").read_text().splitlines() for kind in ("fileids", "transcription")
        )
        yield from zip(*tables, strict=True)


def resplit_an4(directory):
    shutil.copytree(DATA / "an4/etc", directory / "etc", copy_function=shutil.copyfile)
    (directory / "wav").symlink_to(DATA / "an4/wav")
    for name in "train", "test":
        rows = [row for row in an4_lines() if (row[0].split("/")[1] in OTHER_TEST_SPEAKERS) == (name == "test")]
        for kind, lines in zip(("fileids", "transcription"), zip(*rows, strict=True), strict=True):
            (directory / f"etc/an4_{name}.{kind}").write_text("\n".join(lines) + "\n")
    return directory


def recipe_row(directory, name):
    recipe, preset = name.split("-")[0], name.removesuffix("-resplit")
    corpus = DATA / {"an4": "an4", "timit": "timit-sample"}[recipe]
    if name != preset:
        corpus = resplit_an4(directory / "resplit")
    settings, scores, dev, seconds = yaml.safe_load((PRESETS / f"{preset}.yaml").read_text()), [], [], []
    for seed in SEEDS:
        exp, config = directory / f"{name}-{seed}", directory / f"{preset}.yaml"
        config.write_text(yaml.safe_dump(settings | {"training": settings["training"] | {"seed": seed}}))
        started = time.perf_counter()
        run(RECIPES / recipe / "run.sh", "--corpus", corpus, "--exp", exp, "--config", config)
        seconds.append(time.perf_counter() - started)
        dev.append(asrkit_json("train", exp, "-c", config)["dev_error_rate"])
        scores.append(asrkit_json("score", exp))
        print(name, seed, dev[-1], scores[-1]["error_rate"], round(seconds[-1]), file=sys.stderr, flush=True)
    rates = [score["error_rate"] for score in scores]
    test = f"{statistics.mean(rates):.2f}% ({', '.join(f'{rate:.2f}' for rate in rates)})"
    return [
        f"`{name}`",
        f"{statistics.mean(dev):.2f}%",
        test,
        scores[0]["reference_tokens"],
        f"{statistics.mean(seconds):.0f} s",
    ]


def folder_row(directory):
    """Half an hour of AN4 as audio and .txt files, with no lexicon. `prep` holds out its dev and test speakers."""
    folder, exp, seconds = directory / "folder", directory / "folder-exp", 0.0
    for path, line in an4_lines():
        audio, copy = DATA / f"an4/wav/{path}.flac", folder / f"{path.split('/', 1)[1]}.flac"
        if (seconds := seconds + soundfile.info(audio).duration) > FOLDER_SECONDS:
            break
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(audio, copy)
        copy.with_suffix(".txt").write_text(" ".join(word for word in line.split() if word[0] not in "<("))
    started = time.perf_counter()
    asrkit_json("prep", "folder", folder, exp)
    _, trained, _, score = (asrkit_json(stage, exp) for stage in ("features", "train", "decode", "score"))
    rates = (f"{rate:.2f}%" for rate in (trained["dev_error_rate"], score["error_rate"]))
    return ["a folder", *rates, score["reference_tokens"], f"{time.perf_counter() - started:.0f} s"]


def main():
    directory, names = (
        Path(sys.argv[1]).resolve(),
        sys.argv[2:] or ["an4", "an4-resplit", "an4-long", "timit", "folder"],
    )
    directory.mkdir(exist_ok=True)
    rows = [folder_row(directory) if name == "folder" else recipe_row(directory, name) for name in names]
    print_table(["Recipe", "Dev", "Test", "Tokens", "Time"], rows)


if __name__ == "__main__":
    main()
