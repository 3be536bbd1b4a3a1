"""Audio files, recognised by their content. docs/formats.md lists what is read."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import soundfile
from numpy.typing import NDArray

from asrkit.errors import AsrkitError
from asrkit.formats.mp3 import next_frame, open_mp3, tag_length
from asrkit.formats.sndfile import flac_header, is_one_ogg_stream, is_retimed_opus, open_sndfile
from asrkit.formats.sound import Frames, Sound, from_16_bits, truncated, unreadable
from asrkit.formats.sphere import open_sphere
from asrkit.formats.wav import mended_header, usual_wav
lazy from asrkit.formats.media import open_media

Samples = NDArray[np.float32]

# Where a corpus has one utterance in several forms, the earliest of these is read.
AUDIO_SUFFIXES = tuple(
    ".wav .flac .sph .nist .aiff .aif .au .opus .ogg .mp3 .wv1 .wv2 .w64 .rf64 .aifc .caf .wv .oga .m4a .m4b .aac "
    ".mka .wma .amr .mp4 .m4v .mov .mkv .webm .avi .wmv .mpg .mpeg .mts .m2ts .flv .ogv .3gp".split()
)
_RATES = range(1000, 768_001)  # Hz; anything else is a damaged header
_BLOCK_VALUES, _WHOLE_VALUES = 1 << 19, 1 << 26
_SIGNED_SAMPLES = 4096
_HEAD_BYTES = 8192
_MALFORMED = 3  # libsndfile's error code
# MP4 and MOV, AVI, Matroska, ASF, FLV, AMR, WavPack, AAC, AC-3, and MPEG's program and transport streams.
_MEDIA = re.compile(
    rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|0&\xb2u|FLV|#!AMR|wvpk|\xff[\xf0\xf1\xf8\xf9]|\x0bw"
    rb"|\x00\x00\x01\xba|G.{187}G.{187}G|....G.{191}G.{191}G",
    re.DOTALL,
)
_OTHER_SNDFILE = (b"FORM", b".snd", b"RF64", b"riff", b"caff")


def _through_ffmpeg(path: Path) -> Sound:
    if not find_spec("av"):
        raise AsrkitError(f"{path}: reading this format needs PyAV; run `pip install av`, or convert it to WAV or FLAC")
    return open_media(path)


def _recognised(path: Path, file: BinaryIO, stack: ExitStack) -> Sound:
    head, size = file.read(_HEAD_BYTES), os.fstat(file.fileno()).st_size
    if not head:
        raise unreadable(path, "the file is empty", "record or copy it again")
    if head.startswith((b"RIFF", b"RIFX")) and head[8:12] == b"WAVE":
        wav = usual_wav(head, size)
        return wav.sound(file) if wav else open_sndfile(path, stack, mended_header(path, file, size) or b"")
    if head.startswith(b"fLaC"):
        return open_sndfile(path, stack, flac_header(path, head))
    if head.startswith(b"NIST_1A"):
        return open_sphere(path, stack)
    if head.startswith(b"OggS"):
        needs_ffmpeg = not is_one_ogg_stream(path, file, size) or (find_spec("av") and is_retimed_opus(path))
        return _through_ffmpeg(path) if needs_ffmpeg else open_sndfile(path, stack)
    if head.startswith(_OTHER_SNDFILE):
        return open_sndfile(path, stack)
    if tagged := tag_length(head):
        file.seek(tagged)
        head = file.read(_HEAD_BYTES)
    if _MEDIA.match(head):
        return _through_ffmpeg(path)
    if not head.startswith(b"fLaC") and next_frame(head) is not None:
        return open_mp3(path)
    return open_sndfile(path, stack, by_name=False)


def _sound(path: Path, stack: ExitStack) -> Sound:
    file = stack.enter_context(path.open("rb", buffering=_HEAD_BYTES))
    try:
        return _recognised(path, file, stack)
    except soundfile.LibsndfileError as error:
        file.seek(0)
        may_lack_codec = error.code != _MALFORMED and file.read(4) in (b"RIFF", b"OggS", b"FORM", b"caff")
        if may_lack_codec and find_spec("av"):
            return _through_ffmpeg(path)
        raise unreadable(path, error.error_string) from error


@contextmanager
def _opened(path: Path, channel: int | None = None) -> Iterator[Sound]:
    try:
        if not path.is_file():
            raise AsrkitError(f"{path}: there is no such audio file")
        with ExitStack() as stack:
            sound = _sound(path, stack)
            if sound.rate not in _RATES:
                raise unreadable(path, f"its header gives a sample rate of {sound.rate} Hz", "export it again")
            if channel is not None and not 1 <= channel <= sound.channels:
                choices = f"from 1 to {sound.channels}" if sound.channels > 1 else "1, as it is mono"
                raise AsrkitError(f"{path}: there is no channel {channel}; choose {choices}")
            yield sound
    except soundfile.LibsndfileError as error:
        raise truncated(path, error.error_string.removeprefix("Error : ").rstrip(".")) from error
    except OSError as error:
        raise unreadable(path, str(error.strerror), "check the file and its permissions") from error


def audio_length(path: Path) -> tuple[int, int]:
    """The number of samples and the sample rate."""
    with _opened(path) as sound:
        return sound.samples, sound.rate


def _mixed_down(channels: Frames) -> Samples:
    """Their mean, unless they cancel, as when a balanced microphone is wired to a stereo input."""
    mean, first = channels @ np.full(channels.shape[1], 1 / channels.shape[1], np.float32), channels[:, 0]
    return mean if np.linalg.norm(mean) * 10 * channels.shape[1] >= np.linalg.norm(first) else first.copy()


def _joined(pieces: list[Samples]) -> Samples:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(0, np.float32)])


def _blocks(path: Path, sound: Sound, span: range, channel: int | None, size: int) -> Iterator[Samples]:
    """All but the last have `size` samples, however the decoder hands them over."""
    if not (left := len(span)):
        return
    held: list[Frames] = []
    count = 0
    for piece in sound.pieces(span.start, min(size, left)):
        held.append(piece)
        count += len(piece)
        while count >= (wanted := min(size, left)):
            frames = _joined(held)
            count, left = count - wanted, left - wanted
            block, held = frames[:wanted], [frames[wanted:]] if count else []
            is_one = channel or sound.channels == 1
            yield np.ascontiguousarray(block[:, (channel or 1) - 1]) if is_one else _mixed_down(block)
            if not left:
                return
    raise truncated(path, f"it ends before the {sound.samples:,} samples that its header gives")


def _span(sound: Sound, start: float, end: float | None) -> range:
    return range(
        round(start * sound.rate), sound.samples if end is None else min(round(end * sound.rate), sound.samples)
    )


def read_audio(
    path: Path, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> tuple[Samples, int]:
    """The samples, in [-1, 1], and their rate. `start` and `end` are seconds. Channels count from 1; None mixes all."""
    with _opened(path, channel) as sound:
        blocks = _blocks(path, sound, _span(sound, start, end), channel, _WHOLE_VALUES // sound.channels)
        return _joined(list(blocks)), sound.rate


def read_blocks(
    path: Path, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Iterator[Samples]:
    """What `read_audio` gives, a little at a time."""
    with _opened(path, channel) as sound:
        yield from _blocks(path, sound, _span(sound, start, end), channel, _BLOCK_VALUES // sound.channels)


class AudioFacts(msgspec.Struct, frozen=True, array_like=True, gc=False):
    samples: int
    rate: int
    channels: int
    container: str  # libsndfile's name for it, or OTHER
    is_plain_wav: bool  # 16-bit PCM with a right header, which Kaldi reads as it is
    is_silent: bool  # every sample is the same
    signature: str  # the same for the same samples, whatever their container and tags
    has_warning: bool = False  # looking into it gave one

    @property
    def seconds(self) -> float:
        return self.samples / self.rate


def _signature(samples: int, rate: int, first_sound: Samples, ending: Samples) -> str:
    """The ending tells apart recordings that open with one jingle."""
    digest = hashlib.sha256(b"%d %d" % (samples, rate))
    digest.update(first_sound.data)
    digest.update(ending.data)
    return digest.hexdigest()[:16]


def inspect_audio(path: Path, channel: int | None = None) -> AudioFacts:
    """Check a file, decoding as little as its format allows: the first sound and the end."""
    with _opened(path, channel) as sound:
        if not sound.samples:
            return AudioFacts(*sound[:4], sound.is_plain_wav, True, "empty", sound.has_warning)
        blocks = _blocks(path, sound, range(sound.samples), channel, _SIGNED_SAMPLES)
        block = next(blocks)
        level = block[0]
        while (is_silent := bool((block == level).all())) and (later := next(blocks, None)) is not None:
            block = later
        ending = range(sound.samples)[-_SIGNED_SAMPLES:]  # which shows that nothing is missing
        signature = _signature(*sound[:2], block, next(_blocks(path, sound, ending, channel, _SIGNED_SAMPLES)))
    return AudioFacts(*sound[:4], sound.is_plain_wav, is_silent, signature, sound.has_warning)


def inspect_usual_content(content: bytes) -> AudioFacts | None:
    """What `inspect_audio` would find in these bytes, if they are a mono 16-bit WAV file that opens with sound."""
    if not ((wav := usual_wav(content, len(content))) and wav.channels == 1 and wav.rate in _RATES):
        return None
    values = wav.values(content)
    first, last = values[:_SIGNED_SAMPLES], values[-_SIGNED_SAMPLES:]
    if (opening := first.tobytes()).endswith(opening[:-2]):  # each sample equals the one before
        return None
    signature = _signature(wav.samples, wav.rate, from_16_bits(first), from_16_bits(last))
    return AudioFacts(wav.samples, wav.rate, 1, "WAV", is_plain_wav=True, is_silent=False, signature=signature)
