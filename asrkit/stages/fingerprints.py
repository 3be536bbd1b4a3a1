"""Digests of a stage's inputs, by content, so that copying an experiment makes nothing stale."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.experiment import METRICS_FILE
from asrkit.formats.tables import read_table
from asrkit.stage_record import StageRecord, Stamp, WatchedInputs, stamp_of
lazy from asrkit.corpora.kaldi import read_sources

AUDIO_CHECKSUMS = "reco2checksum"  # recording, checksum, and the size, times and inode of the file that had it
ABSENT = "absent"
_CHUNK_BYTES = 1 << 18


def _content_digest(path: Path | str, status: os.stat_result) -> str:
    if stat.S_ISCHR(status.st_mode) or stat.S_ISFIFO(status.st_mode):  # it might never end
        raise AsrkitError(f"{path} is a device or a pipe, and a stage's inputs must be files; save it as one")
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each of a million files is slow)
        while chunk := file.read(min(status.st_size + 1, _CHUNK_BYTES)):
            digest.update(chunk)
    return digest.hexdigest()[:32]


def file_digest(path: Path) -> str:
    try:
        return _content_digest(path, path.stat())
    except FileNotFoundError, NotADirectoryError:
        return ABSENT


def text_digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()[:32]


def known_checksums(data_directory: Path) -> dict[str, str]:
    path = data_directory / AUDIO_CHECKSUMS
    return read_table(path) if path.exists() else {}


def checksum_stamp(status: os.stat_result) -> str:
    """How a row of the checksum table ends, for as long as its file is unchanged."""
    return f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def content_checksum(content: bytes, status: os.stat_result) -> str:
    """`audio_checksum`, for a file that has been read already."""
    return hashlib.sha256(content).hexdigest()[:32] + checksum_stamp(status)


def audio_checksum(audio: Path | str, known: str = "") -> str:
    """A row of the checksum table. The file is read only if its size or times differ from the known row's."""
    try:
        status = os.stat(audio)  # noqa: PTH116 (a Path for each of a million files is slow)
    except FileNotFoundError:  # features outlive their audio, as when an experiment goes to another machine
        return known or ABSENT
    stamp = checksum_stamp(status)
    return known if known.endswith(stamp) else _content_digest(audio, status) + stamp


def audio_digest(checksums: Mapping[str, str], channels: Mapping[str, int]) -> str:
    """`channels` has the recordings of which only one is used."""
    files = (f"{key} {checksums[key].partition(' ')[0]}" for key in sorted(checksums))
    return text_digest([*files, *(f"{key} channel {channels[key]}" for key in sorted(channels))])


class Digests:
    """Remembers what it has read, so make a new one after writing."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._known: dict[Path, str] = {}
        self._stamps: dict[Path, Stamp] = {}

    def of(self, path: Path) -> str:
        """A wav.scp stands for the audio that it lists, wherever that is kept."""
        if path in self._known:
            return self._known[path]
        self._stamps[path] = stamp_of(path)
        if path.name == "wav.scp" and path.exists():
            known, sources = known_checksums(path.parent), read_sources(path, [self.root])
            checksums = {key: audio_checksum(source.path, known.get(key, "")) for key, source in sources.items()}
            channels = {key: source.channel for key, source in sources.items() if source.channel}
            self._known[path] = audio_digest(checksums, channels)
        else:
            self._known[path] = file_digest(path)
        return self._known[path]

    def key(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def inputs(self, paths: Iterable[Path]) -> WatchedInputs:
        """A model's metrics are not watched: the report draws them while it trains."""
        digests = {path: self.of(path) for path in paths}
        stamps = {path: self._stamps[path] for path in digests if path.name != METRICS_FILE}
        return WatchedInputs({self.key(path): digest for path, digest in digests.items()}, stamps)

    def changed_inputs(self, record: StageRecord) -> list[str]:
        """A model outside the experiment may be out of reach, which does not change what it gave."""
        now = {key: self.of(self.root / key) for key in record.inputs}
        reachable = (key for key in now if now[key] != ABSENT or not Path(key).is_absolute())
        return [key for key in reachable if now[key] != record.inputs[key]]
