"""WAV files. Their header's length is wrong wherever the writer could not go back to fill it in."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.formats.sound import Frames, Sound, from_16_bits, truncated, unreadable

ByteOrder = Literal["little", "big"]

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_METADATA = re.compile(rb"LIST|id3 |ID3 ")
_APPENDED_TAG = re.compile(rb"ID3[\x02-\x04]|TAG|APETAGEX|LIST")
_USUAL_HEADER = struct.Struct("<4sI12sHHI4xHH")
_CHUNK_HEADER = struct.Struct("<4sI")
_SECTOR = 4096  # bytes; some writers fill the last one with zeros
_MOST_CHUNKS = 1000


class UsualWav(NamedTuple):
    """16-bit PCM behind a right header. Most corpora are this, and libsndfile would double its cost."""

    samples: int
    rate: int
    channels: int
    start: int  # bytes before the samples

    def values(self, content: bytes) -> NDArray[np.int16]:
        """From the whole file, with its channels interleaved."""
        return np.frombuffer(content, "<i2", self.samples * self.channels, self.start)

    def sound(self, file: BinaryIO) -> Sound:
        width = 2 * self.channels

        def pieces(first: int, samples: int) -> Iterator[Frames]:
            file.seek(self.start + first * width)
            while len(content := file.read(samples * width)) >= width:
                values = np.frombuffer(content, "<i2", len(content) // width * self.channels)
                yield from_16_bits(values).reshape(-1, self.channels)

        return Sound(self.samples, self.rate, self.channels, "WAV", pieces, is_plain_wav=True)


def usual_wav(head: bytes, size: int) -> UsualWav | None:
    """`head` is the start of a file of `size` bytes."""
    try:
        riff, whole, form, coding, channels, rate, width, bits = _USUAL_HEADER.unpack_from(head)
        name, length = _CHUNK_HEADER.unpack_from(head, offset := _USUAL_HEADER.size)
        if name == b"LIST":  # where ffmpeg leaves its name
            name, length = _CHUNK_HEADER.unpack_from(head, offset := offset + _CHUNK_HEADER.size + length + length % 2)
    except struct.error:
        return None
    start = offset + _CHUNK_HEADER.size
    is_usual = (riff, form, coding, bits, name) == (b"RIFF", b"WAVEfmt \x10\0\0\0", 1, 16, b"data")
    is_right = 0 < width == 2 * channels and whole + 8 == size == start + length
    return UsualWav(length // width, rate, channels, start) if is_usual and is_right else None


def is_placeholder(size: int) -> bool:
    """What ffmpeg, sox and arecord write to a pipe: just under 2 or 4 GiB."""
    return 0x7EFF0000 <= size <= 0x80000100 or 0xFFFF0000 <= size <= 0xFFFFFFFF


def _is_no_audio(following: bytes, remaining: int, order: ByteOrder) -> bool:
    is_chunk = _CHUNK_NAME.match(following) and 8 + int.from_bytes(following[4:8], order) <= remaining
    is_padding = remaining < 8 or (remaining < _SECTOR and not any(following))
    return bool(is_chunk or is_padding or _APPENDED_TAG.match(following))


def _end_of_samples(file: BinaryIO, start: int, size: int, order: ByteOrder) -> int:
    """The end of the file, or the start of the tags there."""
    file.seek(offset := max(start, size - _SECTOR))
    tail, end = file.read(), size
    for match in reversed(list(_METADATA.finditer(tail))):
        if end - (offset + match.end() + 4 + int.from_bytes(tail[match.end() : match.end() + 4], order)) in (0, 1):
            end = offset + match.start()
    return end


def mended_header(path: Path, file: BinaryIO, size: int) -> bytes | None:
    """All that comes before the samples, with their true length. None if the file's own is right."""
    file.seek(0)
    riff, start = file.read(12), 12
    order: ByteOrder = "big" if riff.startswith(b"RIFX") else "little"
    for _ in range(_MOST_CHUNKS):
        chunk = file.read(8)
        declared, start = int.from_bytes(chunk[4:], order), start + 8
        if len(chunk) < 8 or chunk.startswith(b"data"):
            break
        start = file.seek(start + declared + declared % 2)
    if len(chunk) < 8 or not chunk.startswith(b"data"):
        return None  # libsndfile says what is wrong, or finds a way through
    whole, remaining = 8 + int.from_bytes(riff[4:8], order), size - start - declared

    if remaining >= 0:
        file.seek(start + declared)
        following = file.read(_SECTOR)
        if following.startswith(riff[:4]):
            raise unreadable(path, "it is several WAV files joined end to end")
        if any(_is_no_audio(following[pad:], remaining - pad, order) for pad in {0, declared % 2}):
            if start + declared <= whole <= size + 1:
                return None
            length = declared
        else:
            length = _end_of_samples(file, start + declared, size, order) - start
    elif is_placeholder(declared) or whole == size or declared in (size, size - 8):
        length = _end_of_samples(file, start, size, order) - start
    else:
        raise truncated(path, f"it has {size - start:,} of the {declared:,} bytes that its header gives")
    if start + length >= 1 << 32:
        raise unreadable(path, "it is over 4 GiB, which is more than a WAV header can describe")
    file.seek(8)
    return riff[:4] + (start + length - 8).to_bytes(4, order) + file.read(start - 12) + length.to_bytes(4, order)
