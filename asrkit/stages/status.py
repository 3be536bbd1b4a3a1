"""`status`: which stages are done, stale or unfinished."""

from pathlib import Path

from asrkit.errors import name_some
from asrkit.experiment import METRICS_FILE, STAGE_PATTERNS, finished
from asrkit.records import Summary
from asrkit.stage_record import read_record
from asrkit.stages.workspace import Workspace


def _unfinished_models(workspace: Workspace) -> list[Summary]:
    rows = []
    for directory in workspace.unfinished_models():
        epochs = sum(len(path.read_bytes().splitlines()) for path in directory.glob(METRICS_FILE))
        reason = f"{epochs} epochs so far; if it has stopped, the same command resumes it"
        path = workspace.digests.key(directory)
        rows.append({"stage": "train", "path": path, "state": "unfinished", "reason": reason, "summary": {}})
    return rows


def experiment_status(root: Path) -> list[Summary]:
    """A stage is stale if one of its inputs has changed, or comes from a stale model or decode."""
    workspace = Workspace(root)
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
        if pattern == "models/*":
            rows += _unfinished_models(workspace)
    return rows
