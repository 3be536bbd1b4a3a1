"""A corpus that a tiny model learns in a second or two: each letter is a tone, and so is the space."""

import numpy as np
import soundfile

RATE = 16000
SYMBOL_SECONDS = 0.15
HERTZ = {"a": 400, "b": 1200, "é": 3000, " ": 6000, "_": 0}
WORDS = ["ab", "béa", "é", "ba"]
LEXICON = "ab A B\nbéa B E A\né E\nba B A\n"
TINY_MODEL = [
    "model.layers=1",
    "model.width=32",
    "model.channels=8",
    "model.kernel=3",
    "training.epochs=12",
    "training.batch_seconds=4",
    "training.learning_rate=1e-2",
    "training.precision=float32",
]


def speak(text, rate=RATE):
    """With silence at each end, so that the nth character starts at (n + 1) * SYMBOL_SECONDS."""
    time = np.arange(round(SYMBOL_SECONDS * rate)) / rate
    samples = np.concatenate([0.3 * np.sin(2 * np.pi * HERTZ[symbol] * time) for symbol in f"_{text}_"])
    return samples + np.random.default_rng(len(text)).normal(0, 0.003, len(samples))


def write_recording(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, speak(text), RATE)
    path.with_suffix(".txt").write_text(text + "\n", encoding="utf-8")


def write_tone_corpus(directory, speakers=8, recordings=8):
    random = np.random.default_rng(0)
    for speaker in range(speakers):
        for recording in range(recordings):
            text = " ".join(random.choice(WORDS, random.integers(1, 5)))
            write_recording(directory / f"s{speaker}" / f"{recording}.wav", text)
    return directory
