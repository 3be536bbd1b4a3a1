"""`status`: which stages are done, stale or unfinished."""

from pathlib import Path

from asrkit.errors import name_some
from asrkit.experiment import METRICS_FILE, STAGE_PATTERNS, finished
from asrkit.records import Summary
from asrkit.stage_record import read_record
from asrkit.stages.sharding import unmerged
from asrkit.stages.workspace import Workspace


def _unfinished(workspace: Workspace, pattern: str) -> list[Summary]:
    found = [(shards.record.stage, shards.directory, shards.reason) for shards in unmerged(workspace.root, pattern)]
    for command in workspace.unfinished_preps() if pattern == "data/*" else ():
        found.append(("prep", workspace.root / "data", f"if {command} has stopped, run it again"))
    for directory in workspace.unfinished_models() if pattern == "models/*" else ():
        epochs = sum(len(path.read_bytes().splitlines()) for path in directory.glob(METRICS_FILE))
        found.append(("train", directory, f"{epochs} epochs so far; if it has stopped, the same command resumes it"))
    return [
        {"stage": stage, "path": workspace.digests.key(path), "state": "unfinished", "reason": reason, "summary": {}}
        for stage, path, reason in found
    ]


def experiment_status(root: Path) -> list[Summary]:
    """A stage is stale if one of its inputs has changed, or comes from a stale model or decode."""
    workspace = Workspace(root)
    if not workspace.unfinished_preps():
        workspace.require_sets()
    rows: list[Summary] = []
    stale: set[Path] = set()
    for pattern in STAGE_PATTERNS:
        for directory in finished(workspace.root, pattern):
            record = read_record(directory)
            reason = ""
            if changed := workspace.digests.changed_inputs(record):
                reason = f"changed: {name_some([key.replace('wav.scp', 'wav.scp or its audio') for key in changed])}"
            elif sources := sorted({Path(key).parent for key in record.inputs} & stale):
                reason = f"made from the stale {sources[0].as_posix()}"
            path = workspace.digests.key(directory)
            if reason and record.stage != "prep":  # later stages read the audio as it is now
                stale.add(Path(path))
            state = "stale" if reason else "done"
            rows.append(
                {"stage": record.stage, "path": path, "state": state, "reason": reason, "summary": record.summary}
            )
        rows += _unfinished(workspace, pattern)
    return rows
