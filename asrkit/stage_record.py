"""`stage.json`, which marks a stage's directory as finished, and the safe writing of that directory."""

import hashlib
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

import asrkit
from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.formats.atomic import write_atomically

FORMAT_VERSION = 1
RECORD_NAME = "stage.json"
_RECORDED_LIBRARIES = ("torch", "torchaudio", "numba", "numpy", "soundfile", "sentencepiece", "rapidfuzz")


class StageRecord(msgspec.Struct):
    format_version: int
    stage: str
    settings: dict[str, Any]
    inputs: dict[str, str]  # path, from the experiment's root where it is inside -> digest of its content
    fingerprint: str  # of the stage, its settings and its inputs
    summary: dict[str, Any] = {}
    versions: dict[str, str] = {}
    requested: str = ""  # when the stage was last asked for; "the model trained last" follows this


def new_record(stage: str, settings: dict[str, Any], inputs: dict[str, str]) -> StageRecord:
    fingerprint = hashlib.sha256(msgspec.json.encode([stage, settings, inputs], order="sorted")).hexdigest()
    return StageRecord(FORMAT_VERSION, stage, settings, inputs, fingerprint[:32])


def read_record(directory: Path, name: str = RECORD_NAME) -> StageRecord:
    path = directory / name
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if isinstance(version := fields.get("format_version"), int) and version > FORMAT_VERSION:
            raise AsrkitError(f"{path} has format {version}, from a later asrkit than this one; upgrade asrkit")
        return msgspec.convert(fields, StageRecord)
    except msgspec.DecodeError as error:
        raise AsrkitError(f"{path} is damaged ({error}); delete {directory} and run its stage again") from error


def write_record(directory: Path, record: StageRecord, name: str = RECORD_NAME) -> None:
    if not record.versions:
        record.versions = {"asrkit": asrkit.__version__, "python": platform.python_version()}
        record.versions |= {key: str(sys.modules[key].__version__) for key in _RECORDED_LIBRARIES if key in sys.modules}
    record.requested = datetime.now(UTC).isoformat(timespec="microseconds")
    write_atomically(directory / name, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Let one process at a time work on a stage's directory."""
    from filelock import FileLock, Timeout

    directory.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.with_name(f".{directory.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        inform(f"Waiting for another asrkit that is writing {directory}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_ours(directory: Path) -> None:
    if directory.exists() and any(directory.iterdir()) and not (directory / RECORD_NAME).exists():
        raise AsrkitError(f"{directory} holds files that asrkit did not finish writing; move or delete it first")


def discard(directory: Path) -> None:
    """Remove a directory by renaming it first, so that no half of it is ever left under its own name."""
    doomed = directory.with_name(f".{directory.name}.old")
    shutil.rmtree(doomed, ignore_errors=True)
    if directory.exists():
        directory.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)


@contextmanager
def replacing(directory: Path, record: StageRecord) -> Iterator[Path]:
    """Give an empty directory to fill. On success it gets the record and takes `directory`'s place."""
    require_ours(directory)
    partial = directory.with_name(f".{directory.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        write_record(partial, record)
        discard(directory)
        partial.rename(directory)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
