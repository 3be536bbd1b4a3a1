"""What `prep` checks in each utterance, before it writes anything."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from asrkit.console import progress, warn
from asrkit.errors import AsrkitError, name_some
from asrkit.formats.audio import AudioFacts, inspect_audio
from asrkit.formats.lines import survives_a_table
from asrkit.parallel import map_in_processes, ordered_map
from asrkit.records import Utterance
from asrkit.stages.fingerprints import audio_checksum

MOST_OVERSHOOT = 0.5  # seconds by which a segment may end past its recording and be clipped, as in Kaldi
FRAME_SECONDS = 0.025
_FEWEST_TASKS, _MOST_FILES_A_TASK = 32, 500
_THREADS, _FEWEST_FOR_PROCESSES = 2, 20_000


class Inspected(NamedTuple):
    facts: AudioFacts
    checksum: str

    @property
    def seconds(self) -> float:
        return self.facts.samples / self.facts.rate


def _inspect(audio: str, channel: int | None, known_checksum: str) -> Inspected | str:
    """Or what is wrong with it."""
    if not survives_a_table(audio):
        return f"{audio!a} holds an invisible character or is not UTF-8; rename it"
    try:
        return Inspected(inspect_audio(Path(audio), channel), audio_checksum(audio, known_checksum))
    except AsrkitError as error:
        return str(error)
    except OSError as error:
        return f"{audio}: {error.strerror}"


def _inspect_each(task: Sequence[tuple[str, int | None, str]]) -> list[Inspected | str]:
    return [_inspect(*source) for source in task]


class CorpusAudio:
    """Looks into each recording once."""

    def __init__(self, utterances: Sequence[Utterance], known_checksums: Mapping[str, str]) -> None:
        recordings = {(str(item.audio), item.channel): item.recording for item in utterances if not item.fault}
        sources = [(*source, known_checksums.get(key, "")) for source, key in recordings.items()]
        size = max(1, min(len(sources) // _FEWEST_TASKS, _MOST_FILES_A_TASK))
        tasks = batched(sources, size, strict=False)
        # A few long files keep threads busy, but the time of many short ones goes on Python.
        is_many = len(sources) >= _FEWEST_FOR_PROCESSES
        results = map_in_processes(_inspect_each, tasks) if is_many else ordered_map(_inspect_each, tasks, _THREADS)
        findings: list[Inspected | str] = []
        with progress("Checking audio", len(sources)) as advance:
            for found in results:
                findings += found
                advance(len(found))
        self._findings = dict(zip(recordings, findings, strict=True))

    def of(self, utterance: Utterance) -> Inspected:
        found = self._findings[str(utterance.audio), utterance.channel]
        assert isinstance(found, Inspected)  # or the utterance would have a fault
        return found

    def duration(self, utterance: Utterance) -> float:
        whole = self.of(utterance).seconds
        return min(utterance.segment.end or whole, whole) - utterance.segment.start if utterance.segment else whole

    def _fault(self, item: Utterance) -> str:
        found = self._findings[str(item.audio), item.channel]
        if isinstance(found, str):
            return found
        origin = f"{item.origin}: " if item.origin else ""
        if item.segment and (
            item.segment.start >= found.seconds or (item.segment.end or 0) > found.seconds + MOST_OVERSHOOT
        ):
            span = f"runs from {item.segment.start} to {item.segment.end or -1}"
            return f"{origin}{item.id} {span}, but {item.audio} lasts {found.seconds:.2f} s; give its times in seconds"
        return ""

    def with_fault(self, utterance: Utterance) -> Utterance:
        fault = "" if utterance.fault else self._fault(utterance)
        return replace(utterance, fault=fault) if fault else utterance


def id_problems(utterances: Sequence[Utterance]) -> Iterator[str]:
    first_with: dict[str, Utterance] = {}
    recorded_in: dict[str, Utterance] = {}  # segments of two files can have ids of their own, and name one recording
    clashes = set()
    for item in utterances:
        if not survives_a_table(" ".join(chain((item.id, item.speaker), item.words))):
            yield f"{item.origin or ascii(str(item.audio))}: its id or text holds an invisible character; remove it"
        if (first := first_with.setdefault(item.id, item)) is not item:
            places = " and ".join(str(clashing.origin or clashing.audio) for clashing in (first, item))
            yield f"{places} would both have the id {item.id}; rename or remove one"
        elif item.segment and not item.fault:
            first = recorded_in.setdefault(item.recording, item)
            if first.audio != item.audio and (item.recording, item.audio) not in clashes:
                clashes.add((item.recording, item.audio))
                yield f"{first.audio} and {item.audio} would both have the id {item.recording}; rename one"


def warn_of_namesakes(utterances: Iterable[Utterance]) -> None:
    """A speaker who was typed in two ways could be in both train and test, with nothing to show it."""
    spellings: dict[str, list[str]] = {}
    for speaker in sorted({item.speaker for item in utterances if item.has_speaker}):
        spellings.setdefault(unicodedata.normalize("NFKC", speaker).casefold().strip(".,;"), []).append(speaker)
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        warn(f"these count as different speakers; if they are one, spell them alike: {name_some(alike)}")


def warn_of_oddities(name: str, utterances: Sequence[Utterance], audio: CorpusAudio) -> None:
    """These stay in the set. `utterances` are sorted."""
    oddities = {
        "transcripts of {} are empty, and are taken to mean silence": [u.id for u in utterances if not u.words],
        "utterances of {} have words, but their audio is silent": [
            f"{u.id} ({u.audio.name})" for u in utterances if u.words and audio.of(u).facts.is_silent
        ],
        "utterances of {} have no samples or are shorter than a frame, so nothing can be recognised in them": [
            f"{u.id} ({u.audio.name})" for u in utterances if audio.duration(u) < FRAME_SECONDS
        ],
    }
    for what, keys in oddities.items():
        if keys:
            warn(f"{len(keys)} {what.format(name)}: {name_some(keys)}")
    speakers = [utterance.speaker for utterance in utterances]
    if speakers != sorted(speakers):
        warn(f"the ids of {name} do not sort as their speakers do; Kaldi's own tools need that, though asrkit does not")
