"""Audio files, recognised by their content: WAV, SPHERE, FLAC, Ogg, Opus, MP3 and more."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from asrkit.errors import AsrkitError

# Where a corpus has one utterance in several forms, the earliest of these is read.
AUDIO_SUFFIXES = tuple(
    ".wav .flac .sph .nist .aiff .aif .au .opus .ogg .mp3 .wv1 .wv2 .w64 .rf64 .aifc .caf .wv .oga .m4a .m4b .aac "
    ".mka .wma .amr .mp4 .m4v .mov .mkv .webm .avi .wmv .mpg .mpeg .mts .m2ts .flv .ogv .3gp".split()
)
RATES = range(1000, 768_001)  # Hz; anything else is a damaged header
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


def _read(file: soundfile.SoundFile, count: int, path: Path, channel: int | None) -> NDArray[np.float32]:
    samples: NDArray[np.float32]
    if channel and channel > file.channels:
        raise AsrkitError(f"{path}: there is no channel {channel}, as it has only {file.channels}; choose another")
    if file.subtype == "PCM_16":  # libsndfile's own conversion is several times slower
        samples = np.multiply(file.read(count, dtype="int16"), 2.0**-15, dtype=np.float32)
    else:
        samples = file.read(count, dtype="float32")
        if not np.isfinite(samples).all():
            raise AsrkitError(f"{path}: the audio holds NaN or infinite samples; export it again")
    return samples if samples.ndim == 1 else samples[:, channel - 1].copy() if channel else _mixed_down(samples)


def _seek(file: soundfile.SoundFile, start: float, end: float | None) -> int:
    """Go to the start, and count the samples up to the end."""
    if first := min(round(start * file.samplerate), file.frames):
        file.seek(first)
    return int((file.frames if end is None else round(end * file.samplerate)) - first)


def read_audio(
    path: Path, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> tuple[NDArray[np.float32], int]:
    """The mean of the channels, in [-1, 1], and the sample rate. `start` and `end` are seconds."""
    with _opened(path) as file:
        return _read(file, _seek(file, start, end), path, channel), file.samplerate


def read_blocks(
    path: Path, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Iterator[NDArray[np.float32]]:
    """What `read_audio` gives, a little at a time."""
    with _opened(path) as file:
        left = _seek(file, start, end)
        file.seekable = lambda: False  # or soundfile seeks after each read, which makes an MP3 click
        while len(block := _read(file, min(left, _BLOCK_VALUES // file.channels), path, channel)):
            left -= len(block)
            yield block


class AudioFacts(NamedTuple):
    samples: int
    rate: int
    channels: int
    container: str  # libsndfile's name for it, or OTHER
    is_plain_wav: bool  # 16-bit PCM with a right header, which Kaldi reads as it is
    is_silent: bool
    signature: str  # the same for the same samples, whatever their container and tags


def inspect_audio(path: Path, channel: int | None = None) -> AudioFacts:
    with _opened(path) as file:
        if not file.frames:
            raise AsrkitError(f"{path}: the audio is empty; record or copy it again")
        block = _read(file, 16384, path, channel)
        signature = hashlib.sha256(f"{file.frames} {file.samplerate}".encode() + block.tobytes()).hexdigest()[:16]
        is_plain = (file.format, file.subtype) == ("WAV", "PCM_16")
        is_silent = not np.ptp(block) and not np.ptp(read_audio(path, channel=channel)[0])
        return AudioFacts(file.frames, file.samplerate, file.channels, file.format, is_plain, is_silent, signature)
