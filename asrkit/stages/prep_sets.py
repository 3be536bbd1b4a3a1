"""Writing one checked set as a Kaldi data directory."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asrkit.console import warn
from asrkit.corpora.kaldi import write_data_directory
from asrkit.errors import name_some
from asrkit.experiment import DROPPED_TEXT
from asrkit.formats.atomic import write_atomically
from asrkit.formats.tables import table_lines, write_table, write_transcripts
from asrkit.formats.wav_scp import AudioSource, format_entry
from asrkit.records import Summary, Utterance
from asrkit.stage_record import locked, new_record
from asrkit.stages.fingerprints import AUDIO_CHECKSUMS, audio_digest, text_digest
from asrkit.stages.prep_audio import AUDIO_FACTS, Inspected, facts_to_save
from asrkit.stages.prep_checks import CorpusAudio
from asrkit.stages.prep_comparison import AUDIO_SIGNATURES, is_held_out
from asrkit.stages.workspace import DROPPED_PHONES, StageResult, Workspace, produce

DROPPED_REASONS = "dropped"


def _entry(utterance: Utterance, recording: Inspected, root: str) -> str:
    """Audio inside `root` gets a relative path, so that the two can move together."""
    source, facts = AudioSource(str(utterance.audio).removeprefix(f"{root}/"), utterance.channel), recording.facts
    return format_entry(source, facts.container, facts.is_plain_wav and facts.channels == 1)


def _summary(utterances: Sequence[Utterance], durations: Sequence[float]) -> Summary:
    return {
        "utterances": len(utterances),
        "speakers": len({utterance.speaker for utterance in utterances}),
        "seconds": round(sum(durations), 2),
        "hours": round(sum(durations) / 3600, 4),
        "shortest": round(min(durations), 3),
        "median": round(statistics.median(durations), 3),
        "longest": round(max(durations), 3),
    }


def _replace_table(path: Path, table: Mapping[str, str]) -> None:
    write_atomically(path, "".join(f"{line}\n" for line in table_lines(table)).encode())


def write_set(
    workspace: Workspace, name: str, members: Sequence[Utterance], audio: CorpusAudio, settings: Summary, facts: Summary
) -> StageResult:
    """`members` are sorted, and those with a fault are dropped. `facts` go into the summary."""
    directory, root = workspace.data(name), str(workspace.root)
    utterances, dropped = [item for item in members if not item.fault], [item for item in members if item.fault]
    if dropped:
        scoring = ", and every score counts their words as deleted" if is_held_out(name) else ""
        listed = f"{directory / DROPPED_REASONS} says why{scoring}"
        warn(f"dropped {len(dropped)} utterances of {name}; {listed}: {name_some([item.id for item in dropped])}")
    one_of = {utterance.recording: utterance for utterance in utterances}
    recordings = {key: audio.of(utterance) for key, utterance in one_of.items()}
    durations = {utterance.id: audio.duration(utterance) for utterance in utterances}
    summary = _summary(utterances, list(durations.values())) | {"dropped": len(dropped)} | facts

    def fill(partial: Path) -> Summary:
        entries = {key: _entry(one_of[key], recording, root) for key, recording in recordings.items()}
        lengths = {key: recording.facts.seconds for key, recording in recordings.items()}
        write_data_directory(partial, utterances, durations, entries, lengths)
        write_table(partial / AUDIO_CHECKSUMS, checksums)
        if dropped:
            write_transcripts(partial / DROPPED_TEXT, {item.id: item.words for item in dropped})
            if any(item.phones is not None for item in utterances):
                write_transcripts(partial / DROPPED_PHONES, {item.id: item.phones or () for item in dropped})
            reasons = {item.id: " ".join(item.fault.encode(errors="replace").decode().split()) for item in dropped}
            write_table(partial / DROPPED_REASONS, reasons)
        return summary

    checksums = {key: recording.checksum for key, recording in recordings.items()}
    channels = {key: item.channel for key, item in one_of.items() if item.channel}
    described = [repr(item).replace(root, "") for item in utterances]
    content = text_digest([*described, *(f"dropped {item.id} {item.words} {item.phones}" for item in dropped)])
    inputs = {workspace.digests.key(directory / "wav.scp"): audio_digest(checksums, channels)}
    result = produce(directory, new_record("prep", {**settings, "content": content}, inputs), fill)
    with locked(directory):
        if result.skipped:  # copying audio changes its times
            _replace_table(directory / AUDIO_CHECKSUMS, checksums)
        _replace_table(directory / AUDIO_SIGNATURES, {key: item.facts.signature for key, item in recordings.items()})
        saved = facts_to_save((item, channels.get(key)) for key, item in recordings.items())
        write_atomically(directory / AUDIO_FACTS, saved)
    return replace(result, summary=summary)
