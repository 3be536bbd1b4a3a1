"""`export features`: a set's features as the archives and tables that Kaldi's programs read."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asrkit.config import Config
from asrkit.errors import AsrkitError
from asrkit.features.store import FeatureStore
from asrkit.formats.atomic import write_atomically
from asrkit.formats.kaldi_archive import script_text, write_archive
from asrkit.formats.tables import write_table
from asrkit.records import Summary
from asrkit.stage_record import locked
from asrkit.stages.features import feature_stores
from asrkit.stages.workspace import StageResult, Workspace, warn_left_out

_TABLES = ("utt2num_frames", "cmvn.scp", "feats.scp")  # in the order in which they appear


def _statistics(store: FeatureStore, speakers: Mapping[str, str]) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """Each speaker's, as compute-cmvn-stats has them: the sums and the count, above the sums of squares and 0."""
    rows = {speakers[key]: entry.speaker_row for key, entry in store.index.items() if entry.frames}
    for speaker in sorted(rows):
        frames, sums, squares = store.moments[rows[speaker]]
        yield speaker, np.array([[*sums, frames[0]], [*squares, 0]])


def _export(store: FeatureStore, speakers: Mapping[str, str], directory: Path) -> Summary:
    """Other files there are left alone. Old tables go first, so that none ever points into another archive."""
    frames = {key: store.index[key].frames for key in sorted(store.index) if store.index[key].frames}
    archives: dict[str, Iterator[tuple[str, NDArray[Any]]]] = {
        "feats": ((key, store[key]) for key in frames),
        "cmvn": _statistics(store, speakers),
    }
    directory.mkdir(parents=True, exist_ok=True)
    with locked(directory / "feats.ark"):
        for abandoned in directory.glob(".export-*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=directory) as temporary:
            partial = Path(temporary)
            for name, matrices in archives.items():
                offsets = write_archive(partial / f"{name}.ark", matrices)
                write_atomically(partial / f"{name}.scp", script_text(directory / f"{name}.ark", offsets))
            write_table(partial / "utt2num_frames", {key: str(count) for key, count in frames.items()})
            for name in reversed(_TABLES):
                (directory / name).unlink(missing_ok=True)
            for name in "feats.ark", "cmvn.ark", *_TABLES:
                (partial / name).replace(directory / name)
    empty = [key for key in store.index if key not in frames]  # Kaldi's programs stop at an empty matrix
    warn_left_out(dict.fromkeys(empty, "shorter than a frame"), str(directory / "feats.scp"))
    summary = {"utterances": len(frames), "frames": sum(frames.values()), "dimension": store.dimension}
    return summary | {"left_out": len(empty)}


def export_features(
    root: Path, config: Config, output: Path, set_name: str | None = None, device_name: str = "auto"
) -> StageResult:
    """One set into `output`, or each into a directory of its name there."""
    workspace, output, sets = Workspace(root), output.resolve(), {}
    if re.search(r"[\n\r|]", str(output)):
        raise AsrkitError(f"Kaldi cannot read a path with | or a line break, as {str(output)!r} has; give -o another")
    for name, store in feature_stores(workspace, config, set_name, device_name):
        speakers = dict.fromkeys(store.index, name) if workspace.holds_symbols(name) else workspace.speakers(name)
        sets[name] = _export(store, speakers, output if set_name else output / name)
    return StageResult(output, {"sets": sets}, skipped=False)
