"""Audio files, recognised by their content: WAV, SPHERE, FLAC, Ogg, Opus, MP3 and more."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from asrkit.errors import AsrkitError

# Where a corpus has one utterance in several forms, the earliest of these is read.
AUDIO_SUFFIXES = (".wav", ".flac", ".sph", ".nist", ".aiff", ".aif", ".au", ".opus", ".ogg", ".mp3")
_BLOCK_VALUES = 1 << 19
_LONGEST_HEADER = 8192  # bytes


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise AsrkitError(f"{path}: there is no such audio file")
    try:
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file:  # a name may not be UTF-8
            if not file.frames and path.stat().st_size > _LONGEST_HEADER:
                raise AsrkitError(f"{path}: its header says that it is empty, but it is not; convert it with ffmpeg")
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: headerless .raw
        cause = getattr(error, "error_string", "it has no header").rstrip(".")
        raise AsrkitError(f"{path}: cannot read the audio ({cause}); convert it to WAV or FLAC") from error


def audio_length(path: Path) -> tuple[int, int]:
    """The number of samples and the sample rate, from the header."""
    with _opened(path) as file:
        return file.frames, file.samplerate


def _mixed_down(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Their mean, unless they cancel, as when a balanced microphone is wired to a stereo input."""
    mean, first = channels @ np.full(channels.shape[1], 1 / channels.shape[1], np.float32), channels[:, 0]
    return mean if np.linalg.norm(mean) * 10 * channels.shape[1] >= np.linalg.norm(first) else first.copy()


def _read(file: soundfile.SoundFile, count: int, path: Path) -> NDArray[np.float32]:
    samples: NDArray[np.float32]
    if file.subtype == "PCM_16":  # libsndfile's own conversion is several times slower
        samples = np.multiply(file.read(count, dtype="int16"), 2.0**-15, dtype=np.float32)
    else:
        samples = file.read(count, dtype="float32")
        if not np.isfinite(samples).all():
            raise AsrkitError(f"{path}: the audio holds NaN or infinite samples; export it again")
    return samples if samples.ndim == 1 else _mixed_down(samples)


def _seek(file: soundfile.SoundFile, start: float, end: float | None) -> int:
    """Go to the start, and count the samples up to the end."""
    if first := min(round(start * file.samplerate), file.frames):
        file.seek(first)
    return int((file.frames if end is None else round(end * file.samplerate)) - first)


def read_audio(path: Path, start: float = 0.0, end: float | None = None) -> tuple[NDArray[np.float32], int]:
    """The mean of the channels, in [-1, 1], and the sample rate. `start` and `end` are seconds."""
    with _opened(path) as file:
        return _read(file, _seek(file, start, end), path), file.samplerate


def read_blocks(path: Path, start: float = 0.0, end: float | None = None) -> Iterator[NDArray[np.float32]]:
    """What `read_audio` gives, a little at a time."""
    with _opened(path) as file:
        left = _seek(file, start, end)
        file.seekable = lambda: False  # or soundfile seeks after each read, which makes an MP3 click
        while len(block := _read(file, min(left, _BLOCK_VALUES // file.channels), path)):
            left -= len(block)
            yield block
