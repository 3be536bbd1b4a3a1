"""Choosing the utterances that the report draws, and running models on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from asrkit.config import FeatureConfig, stored_config
from asrkit.console import warn
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.experiment import SNAPSHOTS, ModelLocation, latest
from asrkit.features.extraction import read_utterance
from asrkit.features.spectral import compute_features
from asrkit.features.store import FeatureStore, Matrix
from asrkit.formats.ctm import read_ctm
from asrkit.models.acoustic import AcousticModel, load_model
from asrkit.recognition.scores import log_probabilities
from asrkit.records import Interval, Utterance
from asrkit.report.inspection import Inspection, output_curves, training_step, trellis_of
from asrkit.scoring.error_rate import Counts
from asrkit.stage_record import read_record
from asrkit.stages.features import open_features
from asrkit.stages.workspace import Workspace
from asrkit.training.examples import make_examples
from asrkit.training.given_times import with_given_times
from asrkit.training.snapshots import find_snapshots

MOST_CHOSEN = 20
READABLE_SECONDS, LONGEST_SECONDS = 10, 60
_SPECTROGRAM_BINS = 80


def _choose(store: FeatureStore, counts: Mapping[str, Counts], wanted: Sequence[str]) -> list[str]:
    """Those asked for; or of the short ones, the best, the median and the worst."""
    entries = {key: entry for key, entry in store.index.items() if key in counts}
    drawable = [key for key, entry in entries.items() if entry.frames and entry.seconds <= LONGEST_SECONDS]
    if len(wanted) > MOST_CHOSEN:
        raise AsrkitError(f"a report draws at most {MOST_CHOSEN} utterances, not {len(wanted)}")
    raise_problems(
        f"{key} lasts {store.index[key].seconds:.2f} s; an utterance can be drawn from one frame to {LONGEST_SECONDS} s"
        if key in entries
        else f"the set has no utterance {key!r}; some of its ids are {name_some(list(store.index)[:3])}"
        for key in wanted
        if key not in drawable
    )
    if wanted or not drawable:
        return list(dict.fromkeys(wanted))
    short = [key for key in drawable if store.index[key].seconds <= READABLE_SECONDS] or drawable
    ranked = sorted(
        short,
        key=lambda key: (counts[key].errors / max(1, counts[key].reference_tokens), -counts[key].reference_tokens),
    )
    return list(dict.fromkeys([ranked[0], ranked[len(ranked) // 2], ranked[-1]]))


def _start(
    utterance: Utterance, store: FeatureStore, config: FeatureConfig, tiers: Mapping[str, Mapping[str, list[Interval]]]
) -> Inspection:
    """Its input and reference times. Without the audio, the stored features stand in where they can."""
    key, rate, samples = utterance.id, config.sample_rate, None
    picture = store[key]
    if config.kind == "waveform":
        samples = picture.ravel() / np.float32(2**15)
    elif config.kind != "symbols":
        try:
            samples = read_utterance(utterance, rate)[0]
        except AsrkitError as error:
            warn(f"{key} is drawn without its audio: {error}")
            picture = picture[:, config.has_energy : config.static_dimension][: None if config.kind == "fbank" else 0]
    if samples is not None:
        (picture,) = compute_features([samples], FeatureConfig(bins=_SPECTROGRAM_BINS, sample_rate=rate))
    references = {name: tier[key] for name, tier in tiers.items() if key in tier}
    return Inspection(key, store.index[key].seconds, config.kind == "symbols", picture, samples, rate, references)


def _contrasting_model(workspace: Workspace, model: AcousticModel) -> Path | None:
    """The last framewise model, to set beside spikes; for a framewise one, the last CTC model."""
    wanted = "ctc" if model.config.criterion.kind == "framewise" else "framewise"
    return latest([path for path in workspace.models() if stored_config(path).criterion.kind == wanted])


def inspect_utterances(
    workspace: Workspace,
    location: ModelLocation,
    set_name: str,
    counts: Mapping[str, Counts],
    wanted: Sequence[str],
    device: torch.device,
) -> list[Inspection]:
    model = load_model(location.directory, device)
    store, as_phones = open_features(workspace, model, set_name), model.units.kind == "phones"
    chosen = _choose(store, counts, wanted)
    files = {"phones": workspace.reference_times(set_name, True), "words": workspace.reference_times(set_name, False)}
    tiers = {name: read_ctm(path) for name, path in files.items() if path.exists()}
    utterances = {utterance.id: utterance for utterance in workspace.utterances(set_name)}
    found = {key: _start(utterances[key], store, model.config.features, tiers) for key in chosen}

    def add_outputs(name: str, shown: AcousticModel, features: FeatureStore) -> dict[str, Matrix]:
        scores = dict(log_probabilities(shown, shown.inputs_from(features), chosen))
        title = f"Outputs of {name} (criterion {shown.config.criterion.kind}, topology {shown.topology.kind})"
        for key, log_probs in scores.items():
            if len(log_probs):
                found[key].outputs.append(output_curves(shown, title, log_probs))
        return scores

    final_scores = add_outputs(location.name, model, store)
    if directory := _contrasting_model(workspace, model):
        other = load_model(directory, device)
        add_outputs(directory.name, other, open_features(workspace, other, set_name))

    transcripts = workspace.transcripts(set_name, as_phones)[0]
    spelt, unusable = make_examples(model, model.inputs_from(store), {key: transcripts[key] for key in chosen})
    timed, _ = with_given_times(spelt, transcripts, tiers.get("phones" if as_phones else "words", {}), model)
    examples = {example.id: example for example in [*spelt, *timed]}
    for key, reason in unusable.items():
        found[key].why_no_trellis = reason

    best_epoch = read_record(location.directory).summary["best_epoch"]
    points: dict[int, Path | None] = {**find_snapshots(location.directory / SNAPSHOTS), best_epoch: None}
    for epoch, weights in sorted(points.items()):
        then = load_model(location.directory, device, weights) if weights else model
        title = f"epoch {epoch}" + "\n(kept)" * (epoch == best_epoch)
        for key, log_probs in log_probabilities(then, then.inputs_from(store), examples):
            found[key].steps.append(training_step(then, title, examples[key], log_probs))
    for key, example in examples.items():
        found[key].trellis = trellis_of(model, example, final_scores[key])
    return list(found.values())
