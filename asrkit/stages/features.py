"""`features`: compute each set's features into a memory-mapped store."""

from collections.abc import Iterator
from pathlib import Path

from asrkit.config import FeatureConfig
from asrkit.console import inform, progress, warn
from asrkit.errors import AsrkitError, raise_problems
from asrkit.experiment import SYMBOLS_TABLE
from asrkit.features.store import Extracted, FeatureStore, write_store
from asrkit.formats.tables import read_rows
from asrkit.records import Summary
from asrkit.stage_record import read_record
from asrkit.stages.workspace import StageResult, Workspace, produce


def _read_symbols(path: Path, config: FeatureConfig) -> dict[str, list[int]]:
    rows, known = read_rows(path), {str(symbol) for symbol in range(config.dimension)}
    raise_problems(
        f"{path}, line {row.line}: expected an id, then numbers from 0 to {config.dimension - 1}"
        for row in rows.values()
        if not known.issuperset(row.value.split())
    )
    return {key: list(map(int, row.value.split())) for key, row in rows.items()}


def _compute_set(workspace: Workspace, config: FeatureConfig, set_name: str) -> StageResult:
    inputs = workspace.audio_files(set_name)
    if workspace.holds_symbols(set_name) != (config.kind == "symbols"):
        held, remedy = ("symbols", "use -c toy") if config.kind != "symbols" else ("audio", "that is for `prep toy`")
        raise AsrkitError(f"{set_name} holds {held}, but features.kind is {config.kind}; {remedy}")
    settings = {
        "kind": config.kind,
        "bins": config.mel_bins,
        "dimension": config.dimension,
        "energy": config.has_energy,
        "deltas": config.deltas,
        "sample_rate": config.sample_rate,
    }
    record = workspace.record("features", settings, inputs)
    if workspace.digests.changed_inputs(read_record(workspace.data(set_name))):
        warn(f"the audio of {set_name} has changed since `asrkit prep`; using it as it is now")
    directory = workspace.features(config, set_name)

    def extracted() -> Iterator[Extracted]:
        # Numba loads only if there is work to do.
        from asrkit.features.extraction import extract_features, one_hot_features

        if config.kind == "symbols":
            yield from one_hot_features(_read_symbols(workspace.data(set_name) / SYMBOLS_TABLE, config), config)
            return
        utterances = sorted(workspace.utterances(set_name), key=lambda utterance: utterance.speaker)
        inform(f"Computing {directory.parent.name} for {len(utterances)} utterances of {set_name}.")
        with progress(f"Features of {set_name}", len(utterances)) as advance:
            for item in extract_features(utterances, config):
                yield item
                advance(1)

    def fill(partial: Path) -> Summary:
        return {"frames": write_store(partial, extracted()), "dimension": config.dimension}

    return produce(directory, record, fill)


def open_features(workspace: Workspace, config: FeatureConfig, set_name: str) -> FeatureStore:
    """The set's features, computed first if they are missing or stale."""
    return FeatureStore(_compute_set(workspace, config, set_name).output, config.dimension)


def compute_features(root: Path, config: FeatureConfig, set_name: str | None = None) -> StageResult:
    """For one set, or for all."""
    workspace = Workspace(root)
    names = [set_name] if set_name else workspace.require_sets()
    results = {name: _compute_set(workspace, config, name) for name in names}
    summary = {"sets": {name: result.summary for name, result in results.items()}}
    return StageResult(results[names[0]].output.parent, summary, all(result.skipped for result in results.values()))
