"""Memory from 10 to 100 hours, and the time to load a million utterances.

usage: python benchmarks/scale.py DIR

DIR is a new directory, with 4 GB free. The speech is 12-second segments of AN4's utterances joined, over and over.
"""

import gc
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from timing import DATA, asrkit_json, print_table, whole_command

from asrkit.corpora.kaldi import read_data_directory
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import read_transcripts

SEGMENT_SECONDS, WORDS, RECORDING_SECONDS = 12, 30, 600
# Small, so that one epoch reads every feature in little time.
NETWORK = ["model.front_end=stack", "model.encoder=mlp", "model.layers=1", "model.width=32", "training.epochs=1"]


def write_corpus(directory, count, audio):
    vocabulary = [line.split()[0] for line in (DATA / "an4/etc/an4.dic").read_text().splitlines() if "(" not in line]
    draws = np.random.default_rng(0).integers(len(vocabulary), size=(1000, WORDS))
    texts = [" ".join(vocabulary[word] for word in row) for row in draws]
    keys = [f"s{number // 100:05}-{number:07}" for number in range(count)]
    starts = (number * SEGMENT_SECONDS % RECORDING_SECONDS for number in range(count))
    directory.mkdir(parents=True)
    write_lines(directory / "wav.scp", [f"joined {audio}"])
    write_lines(
        directory / "segments", (f"{k} joined {s} {s + SEGMENT_SECONDS}" for k, s in zip(keys, starts, strict=True))
    )
    write_lines(directory / "text", (f"{key} {texts[number % len(texts)]}" for number, key in enumerate(keys)))
    write_lines(directory / "utt2spk", (f"{key} {key[:6]}" for key in keys))
    return directory


def memory_row(directory, hours, audio):
    exp, count = directory / f"exp{hours}", hours * 3600 // SEGMENT_SECONDS
    asrkit_json("prep", "kaldi", write_corpus(directory / f"corpus{hours}", count, audio), exp, "--set", "train")
    asrkit_json("prep", "kaldi", directory / "dev", exp, "--set", "dev")
    runs = [whole_command(stage, exp, "features.storage=float16", *NETWORK) for stage in ("features", "train")]
    assert all("Wrote" in output for output, _, _ in runs)
    size = next(exp.glob("features/*/train/features.f16")).stat().st_size
    return [f"{hours} h", f"{size / 1e9:.2f} GB", *(f"{peak:.0f} MB, {seconds:.0f} s" for _, peak, seconds in runs)]


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - started:.1f} s"


def main():
    directory = Path(sys.argv[1]).resolve()
    write_corpus(directory / "dev", 50, audio := directory / "joined.wav")
    files = sorted((DATA / "an4/wav").rglob("*.flac"))[:400]
    samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in files])
    soundfile.write(audio, samples[: RECORDING_SECONDS * 16000], 16000)
    print_table(
        ["Speech", "Features", "`features`", "`train`"], [memory_row(directory, hours, audio) for hours in (10, 100)]
    )

    gc.set_threshold(200_000, 100)  # as the command does
    large = write_corpus(directory / "million", 1_000_000, audio)
    times = [seconds_of(read_transcripts, large / "text"), seconds_of(read_data_directory, large, [large])]
    print_table(["`text`, of 30 words a line", "With `segments` and `utt2spk`"], [times])


if __name__ == "__main__":
    main()
