"""`compare`: every decode of a set, side by side."""

from pathlib import Path

from asrkit.config import Config, flat_settings, stored_config
from asrkit.console import warn
from asrkit.errors import AsrkitError, name_some, name_with_reasons
from asrkit.experiment import finished
from asrkit.records import Metric, Summary
from asrkit.scoring.comparison import ScoredDecode, compare_decodes
from asrkit.scoring.comparison_tables import settings_text
from asrkit.stage_record import RECORD_NAME, read_record
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.score import DecodeScorer
from asrkit.stages.workspace import Workspace


def fresh_decodes(workspace: Workspace, set_name: str) -> list[Path]:
    """The set's decodes, less those whose model or audio has changed since."""
    workspace.prepared(set_name)
    decodes = finished(workspace.root, f"decode/*/{set_name}/*")
    stale = [directory for directory in decodes if workspace.digests.changed_inputs(read_record(directory))]
    if stale:
        warn(f"left out these stale decodes: {name_some([workspace.digests.key(directory) for directory in stale])}")
    return [directory for directory in decodes if directory not in stale]


def _scored_decode(scorer: DecodeScorer, directory: Path, metric: Metric | None) -> ScoredDecode:
    record, root = read_record(directory), scorer.workspace.root
    metric = scorer.metric_of(directory, metric)
    config = next((root / key for key in record.inputs if key.endswith("/config.yaml")), None)
    settings, training_data = {}, ""
    if config and config.with_name(RECORD_NAME).exists():  # a published model has none, and others may be out of reach
        settings = flat_settings(stored_config(config.parent))
        training_data = text_digest(read_record(config.parent).inputs.values())
    counts = scorer.score(directory, metric).utterances
    return ScoredDecode(directory.parents[1].name, directory.name, metric, settings, training_data, counts)


def comparison_of(scorer: DecodeScorer, decodes: list[Path], metric: Metric | None, baseline: str | None) -> Summary:
    workspace, scored, unscored = scorer.workspace, [], {}
    for directory in decodes:
        try:
            scored.append(_scored_decode(scorer, directory, metric))
        except AsrkitError as error:
            unscored[workspace.digests.key(directory)] = str(error)
    if not scored:
        cause = name_with_reasons(unscored) or f"run `asrkit decode --set {scorer.set_name}` for each model"
        raise AsrkitError(f"{scorer.set_name} has no decodes to compare: {cause}")
    if unscored:
        warn(f"left out: {name_with_reasons(unscored)}")
    models = {directory.name: read_record(directory) for directory in workspace.models()}
    if undecoded := [name for name in models if name not in {directory.parents[1].name for directory in decodes}]:
        warn(f"these models have not decoded {scorer.set_name}: {name_some(undecoded)}")
    if stale := [name for name, record in models.items() if workspace.digests.changed_inputs(record)]:
        warn(f"the training data of these models has changed since: {name_some(stale)}")

    comparison, defaults = compare_decodes(scored, baseline), flat_settings(Config())
    chosen = {key: value for key, value in comparison["usual_settings"].items() if value != defaults[key]}
    return {"set": scorer.set_name, **comparison, "described_settings": settings_text(chosen), "notes": scorer.notes}


def compare(root: Path, set_name: str | None, metric: Metric | None, baseline: str | None) -> Summary:
    workspace = Workspace(root)
    set_name = set_name or workspace.held_out_set()
    return comparison_of(DecodeScorer(workspace, set_name), fresh_decodes(workspace, set_name), metric, baseline)
