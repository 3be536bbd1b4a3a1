"""`prep toy`: sets whose input is a table of symbols in place of audio."""

from pathlib import Path

from asrkit.corpora.toy import SETS, toy_set
from asrkit.experiment import CORPUS_LM, SYMBOLS_TABLE
from asrkit.formats.tables import write_table, write_transcripts
from asrkit.records import Summary
from asrkit.stage_record import new_record, require_ours
from asrkit.stages.prep import discard_leftovers
from asrkit.stages.workspace import StageResult, Workspace, produce

_NOTES = ["The toy task is ambiguous: even a decoder that knows its generator makes about 0.09 errors per character."]


def _write_set(workspace: Workspace, name: str) -> StageResult:
    def fill(directory: Path) -> Summary:
        sequences = toy_set(name)
        write_transcripts(directory / SYMBOLS_TABLE, {key: item.symbols for key, item in sequences.items()})
        for table in "text", "phones":
            write_transcripts(directory / table, {key: item.labels for key, item in sequences.items()})
        write_table(directory / "utt2spk", dict.fromkeys(sequences, "toy"))
        return {"utterances": len(sequences)}

    settings = {"whole_corpus": True, "notes": _NOTES, "toy": SETS[name]}
    return produce(workspace.data(name), new_record("prep", settings, {}), fill)


def prepare_toy(root: Path) -> StageResult:
    workspace = Workspace(root)
    for name in SETS:
        require_ours(workspace.data(name))
    with workspace.preparing(None):
        results = {name: _write_set(workspace, name) for name in SETS}
        discard_leftovers([workspace.data("test"), workspace.lang, workspace.language_model(CORPUS_LM)])
    summary = {"sets": {name: result.summary for name, result in results.items()}, "notes": _NOTES}
    return StageResult(workspace.data("train").parent, summary, all(result.skipped for result in results.values()))
