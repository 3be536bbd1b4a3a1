"""`features`: compute each set's features into a memory-mapped store."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit.config import Config, FeatureConfig
from asrkit.console import inform, progress, warn
from asrkit.errors import AsrkitError, raise_problems
from asrkit.experiment import SYMBOLS_TABLE, feature_kind
from asrkit.features.store import Extracted, FeatureStore, write_store
from asrkit.formats.tables import read_rows
from asrkit.models.pretrained.files import PublishedFiles, find_published
from asrkit.records import Summary
from asrkit.stage_record import read_record
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.workspace import StageResult, Workspace, produce

if TYPE_CHECKING:  # filterbanks are computed without torch
    import torch

    from asrkit.models.acoustic import AcousticModel
    from asrkit.models.pretrained.encoder import PretrainedEncoder


def _read_symbols(path: Path, config: FeatureConfig) -> dict[str, list[int]]:
    rows, known = read_rows(path), {str(symbol) for symbol in range(config.dimension)}
    raise_problems(
        f"{path}, line {row.line}: expected an id, then numbers from 0 to {config.dimension - 1}"
        for row in rows.values()
        if not known.issuperset(row.value.split())
    )
    return {key: list(map(int, row.value.split())) for key, row in rows.items()}


def encoder_files(config: Config) -> PublishedFiles:
    if not (wanted := config.pretrained.encoder):
        raise AsrkitError("pretrained.encoder is not set; -c pretrained sets it")
    if not (files := find_published(wanted, needs_head=False)):
        raise AsrkitError(f"pretrained.encoder is {wanted}: neither a directory with config.json nor a Hugging Face id")
    return files


def open_encoder(workspace: Workspace, config: Config, device: "torch.device") -> "PretrainedEncoder":
    from asrkit.models.pretrained.encoder import PretrainedEncoder

    files = encoder_files(config)
    contents = [files.directory.name] if files.is_from_hub else list(map(workspace.digests.of, files.weights))
    identity = text_digest([*contents, files.language or "", repr(files.shape)])
    return PretrainedEncoder.of(files, identity, config.pretrained, device)


def _compute_set(
    workspace: Workspace, config: FeatureConfig, encoder: "PretrainedEncoder | None", set_name: str
) -> StageResult:
    inputs = workspace.audio_files(set_name)
    if workspace.holds_symbols(set_name) != (config.kind == "symbols"):
        held, remedy = ("symbols", "use -c toy") if config.kind != "symbols" else ("audio", "that is for `prep toy`")
        raise AsrkitError(f"{set_name} holds {held}, but features.kind is {config.kind}; {remedy}")
    kind = feature_kind(config)
    settings: Summary = {
        "kind": config.kind,
        "bins": config.mel_bins,
        "dimension": config.dimension,
        "energy": config.has_energy,
        "deltas": config.deltas,
        "sample_rate": config.sample_rate,
    }
    if encoder:
        layers = {"summed": encoder.summed, "beside": encoder.frozen if encoder.tuned else None}
        settings = {"kind": config.kind, "encoder": encoder.identity, **layers}
        kind = f"pretrained-{text_digest([ascii(settings)])[:8]}"
    record = workspace.record("features", settings, inputs)
    if workspace.digests.changed_inputs(read_record(workspace.data(set_name))):
        warn(f"the audio of {set_name} has changed since `asrkit prep`; using it as it is now")
    directory = workspace.features(kind, set_name)

    def extracted() -> Iterator[Extracted]:
        # Numba loads only if there is work to do.
        from asrkit.features.extraction import extract_features, one_hot_features

        if config.kind == "symbols":
            yield from one_hot_features(_read_symbols(workspace.data(set_name) / SYMBOLS_TABLE, config), config)
            return
        utterances = sorted(workspace.utterances(set_name), key=lambda utterance: utterance.speaker)
        inform(f"Computing {directory.parent.name} for {len(utterances)} utterances of {set_name}.")
        if encoder:
            from asrkit.recognition.encoding import encode_utterances

            items = encode_utterances(utterances, encoder)
        else:
            items = extract_features(utterances, config)
        with progress(f"Features of {set_name}", len(utterances)) as advance:
            for item in items:
                yield item
                advance(1)

    def fill(partial: Path) -> Summary:
        return {"frames": write_store(partial, extracted()), "dimension": (encoder or config).dimension}

    return produce(directory, record, fill)


def open_features(workspace: Workspace, model: "AcousticModel", set_name: str) -> FeatureStore:
    """The set's features for the model, computed first if they are missing or stale."""
    config, encoder = model.config.features, model.pretrained
    return FeatureStore(_compute_set(workspace, config, encoder, set_name).output, (encoder or config).dimension)


def compute_features(root: Path, config: Config, set_name: str | None = None, device_name: str = "auto") -> StageResult:
    """For one set, or for all. Only a pretrained encoder uses the device."""
    workspace, encoder = Workspace(root), None
    names = [set_name] if set_name else workspace.require_sets()
    if config.features.kind == "pretrained":
        from asrkit.devices import choose_device

        encoder = open_encoder(workspace, config, choose_device(device_name))
    results = {name: _compute_set(workspace, config.features, encoder, name) for name in names}
    summary = {"sets": {name: result.summary for name, result in results.items()}}
    return StageResult(results[names[0]].output.parent, summary, all(result.skipped for result in results.values()))
