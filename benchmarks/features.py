"""`asrkit.fbank` beside torchaudio, and the `features` stage beside Kaldi's compute-fbank-feats.

usage: python benchmarks/features.py [--hours 1 10]

It needs GNU time. Kaldi's programs are taken from PATH if they are there; conda-forge's `kaldi` package has them.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import soundfile
import torch
import torchaudio
from timing import ASRKIT, DATA, median_seconds, print_table, run

import asrkit
from asrkit.parallel import allocated_cores

RATE, BINS = 16000, 80
KALDI = ["compute-fbank-feats", "--dither=0", f"--num-mel-bins={BINS}"]


def function_row(name: str, waveforms: list[torch.Tensor]) -> list[str]:
    scaled = [waveform[None] * 32768 for waveform in waveforms]
    candidates = {
        "torchaudio": lambda: [torchaudio.compliance.kaldi.fbank(samples, num_mel_bins=BINS) for samples in scaled],
        "asrkit": lambda: [asrkit.fbank(waveform, RATE, BINS) for waveform in waveforms],
    }
    expected, actual = (torch.cat(candidate()) for candidate in candidates.values())
    peer, ours = median_seconds(candidates, rounds=7).values()
    audio = sum(map(len, waveforms)) / RATE
    close = ((actual - expected).abs() <= 1e-3).double().mean()
    return [name, f"{audio / peer:,.0f}x", f"{audio / ours:,.0f}x", f"**{peer / ours:.1f}x**", f"{close:.3%}"]


def write_corpus(directory: Path, waveforms: list[torch.Tensor], hours: float) -> None:
    """A Kaldi data directory of separate WAV files, cycling through the waveforms."""
    directory.mkdir()
    lines, samples = [], 0
    for index, waveform in enumerate(itertools.cycle(waveforms)):
        if samples >= hours * 3600 * RATE:
            break
        soundfile.write(directory / f"{index}.wav", waveform.numpy(), RATE)
        lines.append((f"s{index // 100:04}-{index:06}", directory / f"{index}.wav"))
        samples += len(waveform)
    (directory / "wav.scp").write_text("".join(f"{key} {path}\n" for key, path in lines))
    (directory / "text").write_text("".join(f"{key}\n" for key, _ in lines))
    (directory / "utt2spk").write_text("".join(f"{key} {key[:5]}\n" for key, _ in lines))


def stage_row(waveforms: list[torch.Tensor], hours: float, scratch: Path) -> list[str]:
    corpus, exp, jobs = scratch / "corpus", scratch / "exp", allocated_cores()
    write_corpus(corpus, waveforms, hours)
    run(*ASRKIT, "prep", "kaldi", corpus, exp, "--set", "train")
    lines = (corpus / "wav.scp").read_text().splitlines(keepends=True)
    for job in range(jobs):
        (scratch / f"{job}.scp").write_text("".join(lines[job::jobs]))
    outputs = (scratch / f"output{number}" for number in itertools.count())
    peaks = []

    # Earlier output is renamed, not deleted, so that neither side's time includes deleting.
    def ours() -> None:
        command = [*ASRKIT, "features", str(exp), f"features.bins={BINS}"]
        # GNU time in between keeps this process's own memory out of the peak.
        peak = run("/usr/bin/time", "-f", "%M", "-o", "/dev/stdout", *command).split()[-1]
        peaks.append(int(peak) / 1024)
        (exp / "features").rename(next(outputs))

    def kaldi() -> None:
        commands = [[*KALDI, f"scp:{scratch}/{job}.scp", f"ark:{next(outputs)}"] for job in range(jobs)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        started = [subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment) for command in commands]
        if [job.wait() for job in started] != [0] * jobs:
            raise RuntimeError("compute-fbank-feats failed")

    seconds = median_seconds({"asrkit": ours} | ({"kaldi": kaldi} if shutil.which(KALDI[0]) else {}), rounds=3)
    peer = f"{seconds['kaldi']:.1f} s" if "kaldi" in seconds else "not installed"
    return [f"{hours:g} h, {len(lines):,} files", peer, f"{seconds['asrkit']:.1f} s", f"{max(peaks):.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    options = parser.parse_args()
    an4, timit = (
        [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in sorted(DATA.glob(pattern))]
        for pattern in ("an4/wav/*/*/*.flac", "timit-sample/*/*.wav")
    )
    torch.set_num_threads(1)
    inputs = {"AN4, file by file": an4, "TIMIT sample, file by file": timit, "AN4 joined, 48 minutes": [torch.cat(an4)]}
    rows = [function_row(name, waveforms) for name, waveforms in inputs.items()]
    print_table(["Input", "torchaudio, real time", "asrkit, real time", "Ratio", "Within 1e-3"], rows)
    rows = []
    for hours in options.hours:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(stage_row(an4, hours, Path(scratch)))
    print_table(["Corpus", f"Kaldi, {allocated_cores()} jobs", "asrkit features", "Peak memory"], rows)


if __name__ == "__main__":
    main()
