"""`features`: compute each set's features into a store."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from rich.filesize import decimal
lazy import torch

from asrkit.config import Config, FeatureConfig
from asrkit.console import inform, progress, warn
from asrkit.errors import AsrkitError, raise_problems
from asrkit.experiment import SYMBOLS_TABLE, feature_kind
from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.features.store import Extracted, FeatureStore, write_store
from asrkit.formats.tables import read_rows
from asrkit.models.pretrained.files import PublishedFiles, find_published
from asrkit.records import Summary, Utterance
from asrkit.shards import WHOLE, Shard, in_groups
from asrkit.stage_record import read_record
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.sharding import is_current, unmerged
from asrkit.stages.workspace import StageResult, Workspace, produce
lazy from asrkit.devices import choose_device
lazy from asrkit.features.extraction import extract_features, one_hot_features
lazy from asrkit.models.acoustic import AcousticModel
lazy from asrkit.models.pretrained.encoder import PretrainedEncoder
lazy from asrkit.recognition.encoding import encode_utterances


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


def open_encoder(workspace: Workspace, config: Config, device: torch.device) -> PretrainedEncoder:
    files = encoder_files(config)
    contents = [files.directory.name] if files.is_from_hub else list(map(workspace.digests.of, files.weights))
    identity = text_digest([*contents, files.language or "", repr(files.shape)])
    return PretrainedEncoder.of(files, identity, config.pretrained, device)


class _SetFeatures:
    """One kind of features of one set."""

    def __init__(
        self, workspace: Workspace, config: FeatureConfig, encoder: PretrainedEncoder | None, set_name: str
    ) -> None:
        self.workspace, self.config, self.encoder, self.set_name = workspace, config, encoder, set_name
        self.dimension = (encoder or config).dimension
        inputs = workspace.audio_files(set_name)
        if workspace.holds_symbols(set_name) != (config.kind == "symbols"):
            held, remedy = (
                ("symbols", "use -c toy") if config.kind != "symbols" else ("audio", "that is for `prep toy`")
            )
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
        if config.storage != "float32":
            kind, settings["storage"] = f"{kind}-{config.storage}", config.storage
        self.directory, self.record = workspace.features(kind, set_name), workspace.record("features", settings, inputs)
        if workspace.digests.changed_inputs(read_record(workspace.data(set_name))):
            warn(f"the audio of {set_name} has changed since `asrkit prep`; using it as it is now")

    def _check_room(self, seconds: float, count: int, copies: int) -> None:
        rate = self.encoder.shape.sampling_rate / self.encoder.shape.hop if self.encoder else FRAMES_PER_SECOND
        size = seconds * rate * self.dimension * np.dtype(self.config.storage).itemsize
        name = self.directory.parent.name
        inform(f"Computing {name} for {count} utterances of {self.set_name}: about {decimal(round(size))}.")
        if copies * size > (free := shutil.disk_usage(self.directory.parent).free):
            remedy = "; features.storage=float16 needs half as much" * (self.config.storage == "float32")
            needed = decimal(round(copies * size))
            raise AsrkitError(f"{self.directory} needs about {needed}, but only {decimal(free)} is free{remedy}")

    def _extracted(self, shard: Shard) -> Iterator[Extracted]:
        # Numba loads only if there is work to do.
        if self.config.kind == "symbols":
            symbols = _read_symbols(self.workspace.data(self.set_name) / SYMBOLS_TABLE, self.config)
            keys = chain(*shard.share([[key] for key in symbols], lambda key: 1))
            yield from one_hot_features({key: symbols[key] for key in keys}, self.config)
            return
        durations = self.workspace.durations(self.set_name)

        def seconds(utterance: Utterance) -> float:
            return durations.get(utterance.id, 0.0)

        ordered = sorted(self.workspace.utterances(self.set_name), key=lambda utterance: utterance.speaker)
        groups = shard.share(in_groups(ordered, seconds) if self.encoder else [[item] for item in ordered], seconds)
        utterances = list(chain.from_iterable(groups))
        copies = 1 if shard == WHOLE else shard.total + 1  # merging copies every shard
        self._check_room(sum(map(seconds, utterances)), len(utterances), copies)
        items = encode_utterances(groups, self.encoder) if self.encoder else extract_features(utterances, self.config)
        with progress(f"Features of {self.set_name}", len(utterances)) as advance:
            for item in items:
                yield item
                advance(1)

    def _write(self, directory: Path, items: Iterable[Extracted]) -> Summary:
        return {"frames": write_store(directory, items, self.config.storage), "dimension": self.dimension}

    def _merge(self, parts: Sequence[Path], directory: Path) -> Summary:
        speakers = {} if self.config.kind == "symbols" else self.workspace.speakers(self.set_name)

        def items() -> Iterator[Extracted]:
            for store in map(self.store, parts):
                for key, entry in sorted(store.index.items(), key=lambda item: item[1].speaker_row):
                    moments = store.moments[entry.speaker_row]
                    yield Extracted(key, speakers.get(key, ""), entry.seconds, store[key], moments)

        return self._write(directory, items())

    def store(self, directory: Path) -> FeatureStore:
        return FeatureStore(directory, self.dimension, self.config.storage)

    def compute(self, shard: Shard | None) -> StageResult:
        def fill(directory: Path) -> Summary:
            items = self._extracted(shard or WHOLE)
            # A shard keeps each utterance's moments apart, so that merging sums them in the order that one job does.
            return self._write(directory, (item._replace(speaker=item.utterance) for item in items) if shard else items)

        return produce(self.directory, self.record, fill, (shard, self._merge) if shard else None)


def open_features(workspace: Workspace, model: AcousticModel, set_name: str) -> FeatureStore:
    """The set's features for the model, computed first if they are missing or stale."""
    features = _SetFeatures(workspace, model.config.features, model.pretrained, set_name)
    if not is_current(features.directory, features.record):
        for shards in unmerged(features.directory.parent, set_name):
            if shards.total > 1 and shards.record.fingerprint == features.record.fingerprint:
                raise shards.refusal()
        if workspace.shard:
            inform(f"Each shard computes all the features of {set_name}, unless `asrkit features` has run first.")
    return features.store(features.compute(WHOLE if workspace.shard else None).output)


def _chosen_sets(workspace: Workspace, config: Config, set_name: str | None, device_name: str) -> list[_SetFeatures]:
    """One set, or all. Only a pretrained encoder uses the device."""
    names, encoder = [set_name] if set_name else workspace.require_sets(), None
    if config.features.kind == "pretrained":
        encoder = open_encoder(workspace, config, choose_device(device_name))
    return [_SetFeatures(workspace, config.features, encoder, name) for name in names]


def feature_stores(
    workspace: Workspace, config: Config, set_name: str | None, device_name: str
) -> Iterator[tuple[str, FeatureStore]]:
    """By set, each computed first if it is missing or stale."""
    for features in _chosen_sets(workspace, config, set_name, device_name):
        yield features.set_name, features.store(features.compute(None).output)


def compute_features(
    root: Path, config: Config, set_name: str | None = None, device_name: str = "auto", shard: Shard | None = None
) -> StageResult:
    sets = _chosen_sets(Workspace(root), config, set_name, device_name)
    results = {features.set_name: features.compute(shard) for features in sets}
    summary = {"sets": {name: result.summary for name, result in results.items()}}
    return StageResult(sets[0].directory.parent, summary, all(result.skipped for result in results.values()))
