"""Transcription on the CPU beside its peers: error rates and speed on many short files and on long recordings.

usage: python benchmarks/transcription.py DIR

ONNX Runtime and OpenVINO take part if they are installed. DIR keeps their exported models, about 3.5 GB.
"""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import torch
import transcription_peers as peers
from timing import DATA, HUB_MODELS, median_seconds, print_table, whole_command

import asrkit
from asrkit.corpora.timit import read_timit

RATE = 16000
UTTERANCES = sorted(
    (item for items in read_timit(DATA / "timit-sample").sets.values() for item in items), key=lambda item: item.id
)


def error_rate(texts, utterances=UTTERANCES):
    words = re.sub("[^a-z' ]", " ", " ".join(texts).lower())
    return f"{100 * jiwer.wer(' '.join(word for item in utterances for word in item.words), words):.2f}%"


def read_all(utterances=UTTERANCES):
    return [soundfile.read(item.audio, dtype="float32")[0] for item in utterances]


def short_files(name, directory):
    """Each reads the files and returns texts; asrkit also finds word times."""
    paths, texts = [item.audio for item in UTTERANCES], {}
    recognizer = asrkit.Recognizer(name, device="cpu")
    others = {"transformers, bfloat16": peers.with_transformers(name, torch.bfloat16)}
    if find_spec("onnxruntime"):
        others["ONNX Runtime, int8"] = peers.with_onnx_runtime(name, directory)
    if find_spec("openvino"):
        others["OpenVINO"] = peers.with_openvino(name, directory)
    candidates = {f"asrkit, {recognizer.model.precision}": lambda: [item.text for item in recognizer.transcribe(paths)]}
    candidates |= {label: lambda peer=peer: peer(read_all()) for label, peer in others.items()}
    seconds = median_seconds(
        {label: lambda label=label: texts.update({label: candidates[label]()}) for label in candidates}, 5
    )
    audio, ours = sum(map(len, read_all())) / RATE, next(iter(seconds.values()))
    rows = [
        [label, f"{audio / taken:.1f}x", f"{taken / ours:.2f}", error_rate(texts[label])]
        for label, taken in seconds.items()
    ]
    exact = asrkit.Recognizer(name, device="cpu", precision="float32").transcribe(paths)
    rows.append(["asrkit, float32", "", "", error_rate(item.text for item in exact)])
    print_table([name, "Real time", "Time against asrkit's", "WER"], rows)


def long_recordings(directory):
    shuffled = [UTTERANCES[index] for index in np.random.default_rng(1).permutation(len(UTTERANCES))]
    recordings = {"by speaker": UTTERANCES, "shuffled": shuffled, "by speaker, 13 times": UTTERANCES * 13}
    rows = []
    for model, name in HUB_MODELS.items():
        for label, utterances in recordings.items():
            with soundfile.SoundFile(path := directory / "joined.wav", "w", RATE, 1) as file:
                for utterance in utterances:
                    file.write(*read_all([utterance]))
                audio = file.frames / RATE
            text, megabytes, seconds = whole_command("transcribe", path, "--model", name, "--device", "cpu")
            measured = error_rate([text.strip()], utterances), f"{audio / seconds:.0f}x", f"{megabytes:.0f} MB"
            rows.append([model, label, f"{audio / 60:.0f} min", *measured])
    print_table(["Model", "Utterances joined", "Length", "WER", "Real time", "Peak memory"], rows)


def main():
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    long_recordings(directory)  # while this process is small, since a child's peak memory starts at its parent's
    for name in HUB_MODELS.values():
        short_files(name, directory / name.split("/")[1])


if __name__ == "__main__":
    main()
