"""The formats that libsndfile decodes, with the checks of length that it leaves out."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from asrkit.formats.sound import Frames, Sound, Spliced, from_16_bits, not_finite, once_a_file, skipping, truncated
from asrkit.formats.wav import is_placeholder, mended_header

_UNKNOWN_LENGTH = 2**63 - 1
_SCAN_VALUES = 1 << 18
_FLAC_LENGTH = slice(21, 26)  # its low 36 bits
_OGG_PAGE_HEADER, _LONGEST_OGG_PAGE = 27, 65307  # bytes
_MOST_VORBIS_PAGE_SAMPLES = 255 * 4096
# libsndfile reads what there is of a truncated AIFF, AU, W64 or RF64 file, and says so only in its log.
_LOGGED_SIZE = re.compile(r"^ *(?:SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
# Floats may pass 1 by some decibels. Far above that they are integers' values: (peak above which, full scale).
_FLOAT_SCALES = ((2.0**24, 2.0**31), (2.0**17, 2.0**23), (32.0, 2.0**15))


def decoded(file: soundfile.SoundFile, size: int, scale: float = 1.0) -> Iterator[Frames]:
    """From where the file stands to its end."""
    file.seekable = lambda: False  # or soundfile seeks after each read, which makes an MP3 click
    is_short = file.subtype == "PCM_16"  # libsndfile's own conversion of these is several times slower
    while len(piece := file.read(size, dtype="int16" if is_short else "float32", always_2d=True)):
        yield from_16_bits(piece) if is_short else piece * np.float32(scale) if scale != 1 else piece


def _wav_header(path: Path) -> bytes:
    with path.open("rb") as file:
        is_wav = file.read(4) in (b"RIFF", b"RIFX")
        return (is_wav and mended_header(path, file, path.stat().st_size)) or b""


@once_a_file
def _length_and_peak(path: Path) -> tuple[int, float]:
    samples, peak, header = 0, 0.0, _wav_header(path)
    with Spliced(path, header, len(header)) as content, soundfile.SoundFile(content) as file:
        for piece in decoded(file, _SCAN_VALUES // file.channels):
            if not np.isfinite(highest := float(np.abs(piece).max())):
                raise not_finite(path)
            samples, peak = samples + len(piece), max(peak, highest)
    return samples, peak


def flac_header(path: Path, head: bytes) -> bytes:
    """A FLAC written to a pipe gives no length, without which it cannot be sought in. Empty if it needs no mending."""
    field = int.from_bytes(head[_FLAC_LENGTH])
    if field % 2**36:
        return b""
    return head[: _FLAC_LENGTH.start] + (field + _length_and_peak(path)[0]).to_bytes(5)


def is_one_ogg_stream(path: Path, file: BinaryIO, size: int) -> bool:
    """libsndfile would read only the first of several. Voice messages often lack the mark of a stream's end."""
    file.seek(0)
    first = file.read(_OGG_PAGE_HEADER)
    file.seek(max(0, size - 2 * _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    body = _OGG_PAGE_HEADER + sum(page[_OGG_PAGE_HEADER - 1 : _OGG_PAGE_HEADER])
    length, is_last = body + sum(page[_OGG_PAGE_HEADER:body]), len(page) > 5 and page[5] & 4
    if len(page) < length or (len(page) > length and not is_last):
        raise truncated(path, "it ends in the middle of a page")
    return page[14:18] == first[14:18]  # their serial numbers


def is_retimed_opus(path: Path) -> bool:
    """As when it was copied out of a WebM, whose times are rounded. libsndfile is then out by some milliseconds."""
    with Spliced(path) as content, soundfile.SoundFile(content) as file:
        return file.subtype == "OPUS" and bool(re.search(r"Granule pos offset *: *[1-9]", file.extra_info))


def _handle(path: Path, stack: ExitStack, header: bytes, by_name: bool) -> soundfile.SoundFile:
    if header or not by_name or path.suffix.lower() == ".raw":
        source: Spliced | Path | bytes = stack.enter_context(Spliced(path, header, len(header)))
    else:  # absolute, or "-" is standard input; and a name may not be UTF-8
        source = path.absolute() if os.name == "nt" else os.fsencode(path.absolute())
    return stack.enter_context(soundfile.SoundFile(source))


def open_sndfile(path: Path, stack: ExitStack, header: bytes = b"", by_name: bool = True) -> Sound:
    """`header` replaces the file's own. By name is quicker, but libsndfile then guesses at what it does not know."""
    file = _handle(path, stack, header, by_name)
    container, subtype, samples, scale = file.format, file.subtype, file.frames, 1.0
    if container in ("AIFF", "AU", "W64", "RF64"):
        for declared, present in (map(int, sizes) for sizes in _LOGGED_SIZE.findall(file.extra_info)):
            if declared > present + 8 and not is_placeholder(declared):
                raise truncated(path, f"it has {present:,} of the {declared:,} bytes that its header gives")
    if subtype in ("FLOAT", "DOUBLE"):
        peak = _length_and_peak(path)[1]
        scale = next((1 / full for above, full in _FLOAT_SCALES if peak > above), 1.0)
    elif samples == _UNKNOWN_LENGTH or subtype.startswith("MPEG"):  # for which libsndfile only estimates
        samples = _length_and_peak(path)[0]
    unused = [file]

    def pieces(first: int, size: int) -> Iterator[Frames]:
        fresh = unused.pop() if unused else _handle(path, stack, header, by_name)  # not every codec can go back
        # libsndfile lands in the wrong place within a Vorbis stream's last page.
        landing = min(first, samples - _MOST_VORBIS_PAGE_SAMPLES) if subtype == "VORBIS" else first
        if landing > 0 and fresh.seekable():
            first -= fresh.seek(landing)
        return skipping(decoded(fresh, size if not first else max(size, _SCAN_VALUES // fresh.channels), scale), first)

    is_plain_wav = (container, subtype, file.endian) == ("WAV", "PCM_16", "FILE") and not header
    return Sound(samples, file.samplerate, file.channels, container, pieces, is_plain_wav)
