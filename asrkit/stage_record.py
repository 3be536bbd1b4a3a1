"""`stage.json`, which marks a stage's directory as finished, and the safe writing of that directory."""

import errno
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
lazy from filelock import FileLock, Timeout

import asrkit
from asrkit.console import inform
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.atomic import remove_partials, write_atomically

FORMAT_VERSION = 1
RECORD_NAME = "stage.json"
_RECORDED_LIBRARIES = ("torch", "torchaudio", "numba", "numpy", "soundfile", "sentencepiece", "rapidfuzz")


class ReadOnlyError(AsrkitError):
    """A stage's directory cannot be written."""


Stamp = tuple[int, int, int] | None


def stamp_of(path: Path) -> Stamp:
    """It changes when the file is written or replaced, even by one with the same content."""
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class WatchedInputs(dict[str, str]):
    """A new record's inputs, with the stamp that each file had when its digest was taken. Stamps are not stored."""

    def __init__(self, digests: dict[str, str], stamps: dict[Path, Stamp]) -> None:
        super().__init__(digests)
        self.stamps = stamps

    def __or__(self, other: WatchedInputs) -> WatchedInputs:  # type: ignore[override]
        return WatchedInputs({**self, **other}, self.stamps | other.stamps)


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


def require_steady_inputs(directory: Path, record: StageRecord) -> None:
    """Readers take no lock, so a stage that has read its inputs checks that they were those in its record."""
    stamps = record.inputs.stamps if isinstance(record.inputs, WatchedInputs) else {}
    if changed := [str(path) for path, stamp in stamps.items() if stamp_of(path) != stamp]:
        raise AsrkitError(f"{name_some(changed)} changed while {directory} was being made; run the command again")


def read_record(directory: Path, name: str = RECORD_NAME) -> StageRecord:
    path = directory / name
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if isinstance(version := fields.get("format_version"), int) and version > FORMAT_VERSION:
            raise AsrkitError(f"{path} has format {version}, from a later asrkit than this one; upgrade asrkit")
        return msgspec.convert(fields, StageRecord)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AsrkitError(f"{path} is damaged ({error}); delete {directory} and run its stage again") from error


def write_record(directory: Path, record: StageRecord, name: str = RECORD_NAME) -> None:
    if not record.versions:
        record.versions = {"asrkit": asrkit.__version__, "python": platform.python_version()}
        record.versions |= {key: str(sys.modules[key].__version__) for key in _RECORDED_LIBRARIES if key in sys.modules}
    record.requested = datetime.now(UTC).isoformat(timespec="microseconds")
    write_atomically(directory / name, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _beside(directory: Path, purpose: str) -> Path:
    return directory.with_name(f".{directory.name}.{purpose}")


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Let one process at a time work on a stage's directory. What a killed one left beside it goes."""
    lock = FileLock(_beside(directory, "lock"))
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        inform(f"Waiting for another asrkit that is writing {directory}.")
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        remedy = "work in a copy of the experiment, or name its model with --model from one of your own"
        raise ReadOnlyError(f"{directory} cannot be written ({error.strerror}); {remedy}") from error
    try:
        for purpose in "partial", "old":
            shutil.rmtree(_beside(directory, purpose), ignore_errors=True)
        remove_partials(directory)
        yield
    except OSError as error:
        if error.errno and not (error.filename or error.__cause__):  # a failed write names no file
            raise OSError(error.errno, f"{error.strerror}, while making {directory}") from error
        raise
    finally:
        lock.release()


def require_ours(directory: Path) -> None:
    """`score` may leave a lock in a decode's place while that is replaced."""
    names = [path.name for path in directory.iterdir()] if directory.exists() else []
    if RECORD_NAME not in names and not all(name.startswith(".") and name.endswith(".lock") for name in names):
        raise AsrkitError(f"{directory} holds files that asrkit did not finish writing; move or delete it first")


def discard(directory: Path, successor: Path | None = None) -> None:
    """Remove a locked directory by renaming it first, so that no half of it is ever left under its own name."""
    doomed = _beside(directory, "old")
    if doomed.is_symlink():  # the directory was a link, which rmtree leaves
        doomed.unlink()
    if directory.exists():
        directory.rename(doomed)
    if successor:
        successor.rename(directory)
    shutil.rmtree(doomed, ignore_errors=True)


@contextmanager
def replacing(directory: Path, record: StageRecord) -> Iterator[Path]:
    """Give an empty directory to fill. On success it gets the record and takes the locked `directory`'s place."""
    require_ours(directory)
    (partial := _beside(directory, "partial")).mkdir()
    try:
        yield partial
        require_steady_inputs(directory, record)
        write_record(partial, record)
        discard(directory, partial)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
