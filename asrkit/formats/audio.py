"""Audio files, recognised by their content: WAV, SPHERE, FLAC, Ogg, Opus, MP3 and more."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from asrkit.errors import AsrkitError

# Where a corpus has one utterance in several forms, the earliest of these is read.
AUDIO_SUFFIXES = (".wav", ".flac", ".sph", ".nist", ".aiff", ".aif", ".au", ".opus", ".ogg", ".mp3")


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise AsrkitError(f"{path}: there is no such audio file")
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: headerless .raw
        cause = getattr(error, "error_string", "it has no header").rstrip(".")
        raise AsrkitError(f"{path}: cannot read the audio ({cause}); convert it to WAV or FLAC") from error


def audio_length(path: Path) -> tuple[int, int]:
    """The number of samples and the sample rate, from the header."""
    with _opened(path) as file:
        return file.frames, file.samplerate


def read_audio(path: Path, start: float = 0.0, end: float | None = None) -> tuple[NDArray[np.float32], int]:
    """The mean of the channels, in [-1, 1], and the sample rate. `start` and `end` are seconds."""
    with _opened(path) as file:
        rate = file.samplerate
        first = min(round(start * rate), file.frames)
        count = file.frames - first if end is None else round(end * rate) - first
        if first:
            file.seek(first)
        if file.subtype == "PCM_16":  # libsndfile's own conversion is several times slower
            samples = np.multiply(file.read(count, dtype="int16"), 2.0**-15, dtype=np.float32)
        else:
            samples = file.read(count, dtype="float32")
            if not np.isfinite(samples).all():
                raise AsrkitError(f"{path}: the audio holds NaN or infinite samples; export it again")
    return samples if samples.ndim == 1 else samples.mean(axis=1), rate
