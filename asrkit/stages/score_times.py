"""`score` for alignments: their boundaries against reference times, in an experiment or in two files."""

from pathlib import Path
from typing import Literal

from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.experiment import finished, latest
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_phone_map
from asrkit.formats.timed_files import Tiers, read_times
from asrkit.records import BUILTIN_MODEL, PhoneMap, Summary
from asrkit.scoring.boundaries import score_boundaries
from asrkit.stages.sharding import refuse_later_shards, unmerged
from asrkit.stages.workspace import Workspace


def _score_tiers(reference: Tiers, alignment: Tiers, phone_map: PhoneMap) -> Summary:
    scores = {
        tier: score_boundaries(reference[tier], alignment[tier], tier == "phones", phone_map)
        for tier in ("words", "phones")
        if tier in reference and tier in alignment
    }
    if not any(scores.values()):
        raise AsrkitError(f"the alignment has none of the reference's {' or '.join(reference)}")
    return {tier: score for tier, score in scores.items() if score}


def only_aligned(root: Path, set_name: str) -> bool:
    def has(pattern: str) -> bool:
        return bool(finished(root, pattern) or unmerged(root, pattern))

    return has(f"align/*/{set_name}") and not has(f"decode/*/{set_name}/*")


def last_result(
    workspace: Workspace, stage: Literal["align", "decode"], set_name: str, wanted_model: str | None
) -> Path:
    """Its directory, which is finished and up to date. With no model, that of whichever ran last."""
    name = (wanted_model or "*") if wanted_model in (None, BUILTIN_MODEL) else workspace.find_model(wanted_model).name
    done, runs = ("aligned", "") if stage == "align" else ("decoded", "/*")
    directory = latest(finished(workspace.root, pattern := f"{stage}/{name}/{set_name}{runs}"))
    refuse_later_shards(unmerged(workspace.root, pattern), directory)
    if not directory:
        raise AsrkitError(f"{set_name} has not been {done}{' with this model' * (name != '*')}; run `asrkit {stage}`")
    workspace.require_fresh(directory)
    return directory


def score_alignment(root: Path, set_name: str, wanted_model: str | None) -> Summary:
    """By default the set's last alignment, with whichever model."""
    workspace = Workspace(root)
    workspace.prepared(set_name)
    files = {tier: workspace.reference_times(set_name, tier == "phones") for tier in ("words", "phones")}
    if not (reference := {tier: read_ctm(path) for tier, path in files.items() if path.exists()}):
        raise AsrkitError(f"{set_name} has no reference times; put them in {files['words']}, or give --ref and --hyp")
    directory = last_result(workspace, "align", set_name, wanted_model)
    inform(f"Scoring {directory}.")
    scores = _score_tiers(reference, {tier: read_ctm(directory / f"{tier}.ctm") for tier in files}, workspace.phone_map)
    return {"model": directory.parent.name, "set": set_name, **scores, "notes": workspace.notes(set_name)}


def score_timed_files(reference_file: Path, aligned_file: Path, of_phones: bool, phone_map: Path | None) -> Summary:
    """Two lone recordings are compared whatever their names."""
    reference, alignment = (
        read_times(path, "phones" if of_phones else "words") for path in (reference_file, aligned_file)
    )
    for tier in reference.keys() & alignment.keys():
        if len(reference[tier]) == len(alignment[tier]) == 1:
            alignment[tier] = dict(zip(reference[tier], alignment[tier].values(), strict=True))
    return _score_tiers(reference, alignment, read_phone_map(phone_map) if phone_map else {})
