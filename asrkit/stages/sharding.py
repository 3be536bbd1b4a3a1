"""Stages done by several jobs at once. They take no lock: each moves its result into place by one rename.

Beside a stage's directory NAME, `.NAME.shards/FINGERPRINT-N/I` holds shard I of N. The job that finds them all there
merges them.
"""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import AsrkitError, name_some
from asrkit.experiment import finished
from asrkit.formats.lines import write_lines
from asrkit.records import Summary
from asrkit.shards import Shard
from asrkit.stage_record import RECORD_NAME, StageRecord, read_record, require_ours, require_steady_inputs, write_record

Merge = Callable[[Sequence[Path], Path], Summary]  # from the shards' directories in order, into an empty one
_SUFFIX = ".shards"


class Unmerged(NamedTuple):
    """Shards that wait for others."""

    directory: Path  # of the whole
    record: StageRecord  # the latest shard's
    total: int
    missing: list[int]

    @property
    def reason(self) -> str:
        if not self.missing:
            return f"its {self.total} shards were not merged; run any of them again"
        shards = name_some([f"{number}/{self.total}" for number in self.missing])
        return f"it lacks the shards {shards}; run `asrkit {self.record.stage}` with those, or without --shard"

    def refusal(self) -> AsrkitError:
        return AsrkitError(f"{self.directory} is unfinished: {self.reason}")


def shards_directory(directory: Path) -> Path:
    return directory.with_name(f".{directory.name}{_SUFFIX}")


def unmerged(parent: Path, pattern: str) -> list[Unmerged]:
    """For the stages' directories that match the pattern, the latest last."""
    found = []
    for group in parent.glob(f"{shards_directory(Path(pattern))}/*-*"):
        if records := {int(path.name): read_record(path) for path in finished(group)}:
            whole, total = group.parent.with_name(group.parent.name[1 : -len(_SUFFIX)]), int(group.name.split("-")[1])
            record = max(records.values(), key=lambda record: record.requested)
            found.append(Unmerged(whole, record, total, sorted(set(range(1, total + 1)) - records.keys())))
    return sorted(found, key=lambda shards: shards.record.requested)


def refuse_later_shards(waiting: Sequence[Unmerged], chosen: Path | None) -> None:
    """Otherwise an earlier result would pass for the one that the shards were to give."""
    if waiting and (chosen is None or waiting[-1].record.requested > read_record(chosen).requested):
        raise waiting[-1].refusal()


def is_current(directory: Path, wanted: StageRecord) -> bool:
    return (directory / RECORD_NAME).exists() and read_record(directory).fingerprint == wanted.fingerprint


@contextmanager
def _publishing(directory: Path, record: StageRecord, group: Path) -> Iterator[Path]:
    """Give an empty directory to fill, which then takes `directory`'s place unless another job's has."""
    partial = group / f".{uuid.uuid4().hex}"
    partial.mkdir(parents=True)
    try:
        yield partial
        require_steady_inputs(directory, record)
        write_record(partial, record)
        if not is_current(directory, record):
            if directory.exists():
                directory.rename(partial.with_suffix(".old"))
            partial.rename(directory)
    except OSError:
        if not is_current(directory, record):
            raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def produce_shard(
    directory: Path, wanted: StageRecord, shard: Shard, fill: Callable[[Path], Summary], merge: Merge
) -> tuple[Path, bool]:
    """The shard's directory, or the whole's once that is there, and whether there was nothing to do."""
    if is_current(directory, wanted):
        return directory, True
    require_ours(directory)
    group = shards_directory(directory) / f"{wanted.fingerprint}-{shard.total}"
    parts = [group / str(number) for number in range(1, shard.total + 1)]
    own = parts[shard.number - 1]
    try:
        if not (was_done := is_current(own, wanted)):
            with _publishing(own, wanted, group) as partial:
                wanted.summary = fill(partial)
        if not all(is_current(part, wanted) for part in parts):
            return (directory, was_done) if is_current(directory, wanted) else (own, was_done)
        with _publishing(directory, wanted, group) as partial:
            wanted.summary = merge(parts, partial)
    except OSError:  # the job that merges first takes the shards away from under any other
        if not is_current(directory, wanted):
            raise
    shutil.rmtree(group.parent, ignore_errors=True)
    return directory, False


def merge_sorted(parts: Sequence[Path], name: str, directory: Path, key: Callable[[str], str] | None = None) -> None:
    """Join the shards' files of this name, whose lines are sorted by `key`: by default, by their first field."""
    lines = [line for part in parts for line in (part / name).read_bytes().decode().split("\n")[:-1]]
    write_lines(directory / name, sorted(lines, key=key or (lambda line: line.partition(" ")[0])))


def merged_summary(parts: Sequence[Path], counts: Sequence[str]) -> Summary:
    """The counts are summed, and all else is the first shard's."""
    summaries = [read_record(part).summary for part in parts]
    return summaries[0] | {name: sum(summary[name] for summary in summaries) for name in counts}
