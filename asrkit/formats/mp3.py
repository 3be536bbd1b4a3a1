"""MP3 files. We find the frames and libsndfile decodes them.

Left to itself it stops at a guessed length where there is no Xing header, and walks from the start for each segment.
"""

import io
import mmap
import re
from array import array
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import soundfile

from asrkit.console import warn
from asrkit.formats.sndfile import decoded
from asrkit.formats.sound import Frames, Sound, Spliced, mapped, once_a_file, truncated, unreadable

Content = bytes | mmap.mmap

_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|ID3[\x02-\x04]\0")  # a layer III frame, or a tag
_MPEG1_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_DECODER_DELAY = 529  # samples
_RUN = 4  # frames in a row, which chance does not give
_RESERVOIR = 511  # bytes of earlier frames that a frame may draw on
_SETTLING_FRAMES = 3


class _Frame(NamedTuple):
    size: int  # bytes
    payload: int  # where the header and side information end
    samples: int
    rate: int
    channels: int


class _Stream(NamedTuple):
    offsets: array[int]  # of each frame of sound, and of the end
    first: _Frame
    delay: int  # samples that the encoder and the decoder put before the recording
    samples: int
    is_cut: bool


def tag_length(head: bytes) -> int:
    """Of an ID3v2 tag that starts there, or 0."""
    if len(head) < 10 or not head.startswith(b"ID3"):
        return 0
    return (20 if head[5] & 0x10 else 10) + sum((byte & 0x7F) << 7 * (3 - i) for i, byte in enumerate(head[6:10]))


@lru_cache(maxsize=4096)
def _frame(header: bytes) -> _Frame | None:
    if len(header) < 4 or header[0] != 0xFF or not _SYNC.match(header):
        return None
    version, bitrate, rate_index = header[1] >> 3 & 3, header[2] >> 4, header[2] >> 2 & 3
    if bitrate in (0, 15) or rate_index == 3:
        return None
    rate, channels = (44100, 48000, 32000)[rate_index] // (4, 0, 2, 1)[version], 1 if header[3] >> 6 == 3 else 2
    samples, kilobits, side = (1152, _MPEG1_KILOBITS, (17, 32)) if version == 3 else (576, _MPEG2_KILOBITS, (9, 17))
    size = samples * kilobits[bitrate - 1] * 125 // rate + (header[2] >> 1 & 1)
    return _Frame(size, 4 + side[channels - 1], samples, rate, channels)


def next_frame(content: Content, offset: int = 0) -> int | None:
    """Where the next run of frames starts, past any tags and debris."""
    while match := _SYNC.search(content, offset):
        end = offset = match.start()
        for _ in range(_RUN):
            if not (frame := _frame(content[end : end + 4])):
                break
            if (end := end + frame.size) == len(content):
                return offset
        else:
            return offset
        offset += tag_length(content[offset : offset + 10]) or 1
    return None


def _summary(content: bytes, frame: _Frame) -> tuple[int, int, int] | None:
    """A first frame may hold no sound, but the number of frames and the samples added at each end."""
    if content[36:40] == b"VBRI":
        return int.from_bytes(content[50:54]), 0, 0
    xing = content[frame.payload :]
    if xing[:4] not in (b"Xing", b"Info"):
        return None
    flags = int.from_bytes(xing[4:8])
    lame = xing[8 + sum(size for bit, size in enumerate((4, 4, 100, 4)) if flags >> bit & 1) :]
    added = int.from_bytes(lame[21:24]) if any(lame[:1]) else 0
    return int.from_bytes(xing[8:12]) * (flags & 1), added >> 12, added & 0xFFF


@once_a_file
def _stream(path: Path) -> _Stream:
    offsets, first, end, is_cut = array("q"), None, 0, False
    with mapped(path) as content:
        while (offset := next_frame(content, end)) is not None and not is_cut:
            while (frame := _frame(content[offset : offset + 4])) and not is_cut:
                first = first or frame
                if frame[2:] != first[2:]:
                    raise unreadable(path, "its sample rate or channels change on the way")
                if not (is_cut := offset + frame.size > len(content)):
                    offsets.append(offset)
                    end = offset = offset + frame.size
        if not first:
            raise unreadable(path, "it holds no MP3 frames")
        summary = _summary(content[offsets[0] : offsets[0] + first.size], first)
    declared, before, after = summary or (0, -_DECODER_DELAY, 0)
    frames, delay = len(offsets) - bool(summary), before + _DECODER_DELAY
    if frames < declared - 1:  # some encoders count the summary too
        raise truncated(path, f"it has {frames:,} of the {declared:,} frames that its header gives")
    if is_cut:  # as a recording of a stream does too
        warn(f"{path} ends in the middle of a frame, so it may be truncated")
    padding = max(0, after - _DECODER_DELAY) if frames == declared else 0
    offsets.append(end)
    return _Stream(offsets[bool(summary) :], first, delay, max(0, frames * first.samples - delay - padding), is_cut)


def _silent_frame(like: bytes, bitrate: int, ending: bytes = b"") -> bytes:
    header = bytes([like[0], like[1] | 1, bitrate << 4 | like[2] & 0x0C, like[3]])  # with no checksum or padding
    frame = _frame(header)
    assert frame
    room = frame.size - frame.payload
    return header.ljust(frame.payload, b"\0") + ending[-room:].rjust(room, b"\0")


def _pieces(path: Path, stream: _Stream, first: int, size: int) -> Iterator[Frames]:
    offsets, shape = stream.offsets, stream.first
    start = max(0, (first + stream.delay) // shape.samples - _SETTLING_FRAMES)
    with mapped(path) as content:
        header, reservoir, earlier = content[offsets[start] : offsets[start] + 4], b"", start
        while (earlier := earlier - 1) >= 0 and len(reservoir) < _RESERVOIR:
            checksum = 0 if content[offsets[earlier] + 1] & 1 else 2
            reservoir = content[offsets[earlier] + shape.payload + checksum : offsets[earlier + 1]] + reservoir
    # The smallest frame goes first, so that the length guessed from it is never too short. The largest carries
    # what the real frames draw on from those before them.
    head = _silent_frame(header, 1) + _silent_frame(header, 14, reservoir)
    unwanted = first + stream.delay - (start - 2) * shape.samples
    # Buffered, since the decoder asks for each header and each frame by itself.
    frames = io.BufferedReader(Spliced(path, head, offsets[start], offsets[-1]))
    with frames, soundfile.SoundFile(frames) as decoder:
        next(decoded(decoder, unwanted), None)
        yield from decoded(decoder, size)


def open_mp3(path: Path) -> Sound:
    stream = _stream(path)
    pieces = partial(_pieces, path, stream)
    return Sound(stream.samples, stream.first.rate, stream.first.channels, "MP3", pieces, has_warning=stream.is_cut)
