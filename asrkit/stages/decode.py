"""`decode`: transcribe a set with a model."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.devices import choose_device
from asrkit.errors import AsrkitError
from asrkit.features.store import Matrix
from asrkit.formats.ctm import write_ctm
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import write_table, write_transcripts
from asrkit.models.opening import open_model
from asrkit.recognition.search_options import SearchOptions
from asrkit.recognition.words import Decoded, decode_scores
from asrkit.records import Precision, Summary
from asrkit.shards import Shard
from asrkit.stage_record import RECORD_NAME, read_record
from asrkit.stages.inference import scored_set
from asrkit.stages.search_setup import SearchSetup
from asrkit.stages.sharding import merge_sorted, merged_summary
from asrkit.stages.workspace import StageResult, Workspace, produce

N_BEST = 10


def _write_lists(directory: Path, results: dict[str, Decoded]) -> None:
    rows = [(f"{key} {rank}", found) for key, item in results.items() for rank, found in enumerate(item.ranked, 1)]
    write_lines(directory / "nbest", (f"{name} {found.score:.3f} {found.text}".rstrip() for name, found in rows))
    parts = (f"{name} {found.acoustic_score:.3f} {found.lm_score:.3f}" for name, found in rows)
    write_lines(directory / "nbest_scores", parts)


def _merge(parts: Sequence[Path], directory: Path) -> Summary:
    if len({str(read_record(part).summary.get("weights")) for part in parts}) > 1:
        raise AsrkitError("the shards' machines tuned the weights differently; give --lm-weight and --word-bonus")
    for path in parts[0].iterdir():
        if path.name != RECORD_NAME:
            merge_sorted(parts, path.name, directory)
    return merged_summary(parts, ["utterances"])


def decode(
    root: Path,
    set_name: str,
    wanted_model: str | None,
    options: SearchOptions,
    device_name: str = "auto",
    precision: Precision = "auto",
    shard: Shard | None = None,
) -> StageResult:
    """By best path, or with any of the options by prefix search."""
    workspace, device = Workspace(root, shard), choose_device(device_name)
    inputs = workspace.audio_files(set_name)
    location = workspace.open_model(wanted_model)
    search = SearchSetup(workspace, location, options)
    if precision != "auto" and not location.published:
        raise AsrkitError("decode takes --precision only for a published model")
    chosen_precision = {} if precision == "auto" else {"precision": precision}
    run_name = "-".join([search.run, *chosen_precision.values()])

    def fill(directory: Path) -> Summary:
        model = open_model(location.published or location.directory, device, precision)
        decoder, chosen = search.decoder(model)
        scored, recase = scored_set(workspace, model, set_name), search.recase(model)

        def work(key: str, log_probs: Matrix) -> Decoded:
            try:
                words, ranked = decode_scores(log_probs, model, scored.seconds(key), decoder, N_BEST)
            except ValueError as error:
                raise AsrkitError(f"{key} cannot be decoded: {error}") from error
            words = [word._replace(label=recase(word.label)) for word in words]
            return Decoded(words, [found._replace(text=recase(found.text)) for found in ranked])

        batches = scored.share(scored.batches(), shard)
        results = dict(sorted(scored.map("Decoding", work, batches, threaded=decoder is not None)))
        write_transcripts(directory / "text", {key: [w.label for w in item.words] for key, item in results.items()})
        write_ctm(directory / "words.ctm", {key: item.words for key, item in results.items()})
        write_table(directory / "scores", {key: f"{item.ranked[0].score:.3f}" for key, item in results.items()})
        if decoder:
            _write_lists(directory, results)
        if chosen.get("tuning", {}).get("set") == set_name:
            chosen["notes"] = [f"The weights were tuned on {set_name}, so a score on {set_name} flatters them."]
        units = "words" if model.units.kind == "phones" and not search.writes_phones else model.units.kind
        run = {"model": location.name, "set": set_name, "run": run_name}
        return {**run, "units": units, "utterances": len(results), **chosen}

    inputs += location.files + search.inputs()
    record = workspace.record("decode", {"beam": search.beam, **search.given, **chosen_precision}, inputs)
    return produce(workspace.decodes(location.name, set_name) / run_name, record, fill, workspace.sharing(_merge))
