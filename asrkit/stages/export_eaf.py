"""`export eaf`: a set's decode or alignment as ELAN files, one a recording."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from asrkit.console import inform
from asrkit.errors import AsrkitError, raise_problems
from asrkit.formats.ctm import read_ctm
from asrkit.formats.eaf_writing import SpeakerTiers, eaf_text
from asrkit.formats.file_names import file_stems
from asrkit.formats.tables import read_transcripts
from asrkit.parallel import ordered_map
from asrkit.records import Interval, Summary, Transcripts, Utterance
from asrkit.stages.score_times import last_result, only_aligned
from asrkit.stages.transcribe import foreign_annotations, write_transcript
from asrkit.stages.workspace import Workspace

_WRITERS = 16  # threads; each file waits for the disk to confirm it


def _speaker_tiers(
    utterances: Sequence[Utterance],
    seconds: Mapping[str, float],
    text: Transcripts,
    times: Mapping[str, Mapping[str, list[Interval]]],
) -> SpeakerTiers:
    """On the recording's clock; `times` count from each utterance's start."""
    speakers: dict[str, dict[str, list[Interval]]] = {}
    for utterance in utterances:
        key, start = utterance.id, utterance.segment.start if utterance.segment else 0.0
        tiers = speakers.setdefault(utterance.speaker, {kind: [] for kind in ("text", *times)})
        tiers["text"].append(Interval(" ".join(text.get(key, ())), start, start + seconds[key]))
        for kind, found in times.items():
            tiers[kind] += (Interval(item.label, start + item.start, start + item.end) for item in found.get(key, ()))
    return dict(sorted(speakers.items()))


def export_eaf(
    root: Path, output: Path, set_name: str, wanted_model: str | None, of_alignment: bool, overwrite: bool
) -> Summary:
    """By default the last decode, or the last alignment if the set was never decoded."""
    workspace = Workspace(root)
    utterances, seconds = workspace.utterances(set_name), workspace.durations(set_name)
    if workspace.holds_symbols(set_name):
        raise AsrkitError(f"{set_name} holds symbols, so it has no recordings for ELAN to show")
    if untimed := [utterance.id for utterance in utterances if utterance.id not in seconds]:
        raise AsrkitError(f"{workspace.data(set_name) / 'utt2dur'} lacks {untimed[0]}; run `asrkit prep` again")
    of_alignment = of_alignment or only_aligned(workspace.root, set_name)
    if not (of_alignment or wanted_model) and workspace.models():
        wanted_model = workspace.find_model(None).name
    directory = last_result(workspace, "align" if of_alignment else "decode", set_name, wanted_model)
    inform(f"Exporting {directory}.")
    text = read_transcripts((workspace.data(set_name) if of_alignment else directory) / "text")
    times = {kind: read_ctm(directory / f"{kind}.ctm") for kind in ["words", *["phones"] * of_alignment]}

    recordings: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        recordings.setdefault(utterance.recording, []).append(utterance)
    paths = {recording: output / f"{stem}.eaf" for recording, stem in file_stems(recordings).items()}
    raise_problems([] if overwrite else foreign_annotations(paths.values()))
    output.mkdir(parents=True, exist_ok=True)
    files = (
        (paths[recording], eaf_text(_speaker_tiers(members, seconds, text, times), members[0].audio, output))
        for recording, members in recordings.items()
    )
    list(ordered_map(lambda file: write_transcript(*file, overwrite), files, _WRITERS))
    return {"output": str(output.resolve()), "source": str(directory), "set": set_name, "recordings": len(paths)}
