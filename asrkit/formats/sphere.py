"""NIST SPHERE files, plain or compressed with shorten."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from asrkit.formats.sndfile import open_sndfile
from asrkit.formats.sound import Sound, truncated, unreadable
lazy from asrkit.formats.shorten import open_shorten  # which loads Numba

_FIELD = re.compile(rb"^(\w+) +-\w+ +(\S+)", re.MULTILINE)
_LENGTH = re.compile(rb"NIST_1A\s+(\d{1,6})\s")


class _Header(NamedTuple):
    length: int  # bytes
    fields: dict[bytes, bytes]

    def number(self, name: bytes) -> int:
        """0 if it is not given."""
        digits = re.match(rb"\d{1,18}", self.fields.get(name, b""))
        return int(digits[0]) if digits else 0


def _header(path: Path) -> _Header:
    with path.open("rb") as file:
        if not (length := _LENGTH.match(file.read(16))):
            raise unreadable(path, "its SPHERE header gives no length")
        text = file.read(int(length[1])).partition(b"end_head")[0]
    return _Header(int(length[1]), dict(_FIELD.findall(text)))


def open_sphere(path: Path, stack: ExitStack) -> Sound:
    header = _header(path)
    if b"shorten" in header.fields.get(b"sample_coding", b""):
        sound = open_shorten(path, header.length, header.number(b"sample_rate"))
    else:
        sound = open_sndfile(path, stack)
    declared = header.number(b"sample_count")
    if sound.samples < declared != sound.samples * sound.channels:  # some corpora count all channels together
        raise truncated(path, f"it has {sound.samples:,} of the {declared:,} samples that its header gives")
    return sound
