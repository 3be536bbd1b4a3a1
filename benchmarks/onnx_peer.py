"""Transcription by ONNX Runtime in int8, at its quickest: without torch, and with a thread for each piece of audio.

usage: python benchmarks/onnx_peer.py MODEL_DIR AUDIO... [--repeat]

MODEL_DIR is from transcription_peers.py. This needs only onnxruntime, onnx, soundfile and soxr, so it can run under
another Python.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from calling import call_and_time

RATE, PIECE_SECONDS = 16000, 15


def read(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return samples.mean(axis=1) if rate == RATE else soxr.resample(samples.mean(axis=1), rate, RATE)


def parakeet_features(samples, filters):
    emphasised = np.pad(np.append(samples[0], samples[1:] - 0.97 * samples[:-1]), 256)
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, 512)[::160][:-1]
    power = np.abs(np.fft.rfft(frames * np.pad(np.hanning(400), 56).astype(np.float32))) ** 2
    return np.log(power @ filters.T + 2**-24)


def transcriber(directory):
    """A function from waveforms to their texts."""
    if not (path := directory / "int8.onnx").exists():
        from onnxruntime.quantization import quantize_dynamic

        # Without reduce_range its products overflow on AVX2, and it writes nothing.
        options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}
        quantize_dynamic(directory / "float32.onnx", path, **options)
    about = json.loads((directory / "about.json").read_text())
    filters = np.array(about["filters"], np.float32)

    def session_for(threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(path, options)

    sessions, cores = {}, os.process_cpu_count()

    def transcribe(waveforms):
        threads = cores if len(waveforms) == 1 else 1
        session = sessions[threads] = sessions.get(threads) or session_for(threads)

        def text_of(samples):
            inputs = parakeet_features(samples, filters) if filters.size else samples
            inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-7)
            labels = session.run(None, {"inputs": inputs[None]})[0][0].argmax(axis=1)
            spelt = "".join(about["tokens"][label] for label, _ in groupby(labels) if label != about["blank"])
            return spelt.replace("|", " ").replace("▁", " ").strip()

        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(text_of, waveforms))

    return transcribe


def transcribing(directory, *paths):
    transcribe = transcriber(Path(directory))

    def pieces(samples):
        return np.array_split(samples, 1 + len(samples) // (PIECE_SECONDS * RATE))

    return lambda: transcribe([piece for path in paths for piece in pieces(read(path))])


if __name__ == "__main__":
    call_and_time(transcribing, sys.argv[1:])
