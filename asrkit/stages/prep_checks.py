"""What `prep` checks in each utterance, before it writes anything."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asrkit.console import warn
from asrkit.errors import name_some
from asrkit.formats.lines import survives_a_table
from asrkit.records import Utterance
from asrkit.stages.prep_audio import Inspected, inspect_sources

MOST_OVERSHOOT = 0.5  # seconds by which a segment may end past its recording and be clipped, as in Kaldi
FRAME_SECONDS = 0.025


class CorpusAudio:
    """What the recordings show of each utterance."""

    def __init__(self, utterances: Sequence[Utterance], earlier_sets: Sequence[Path]) -> None:
        recordings = {(str(item.audio), item.channel): item.recording for item in utterances if not item.fault}
        self._findings = inspect_sources(recordings, earlier_sets)

    def of(self, utterance: Utterance) -> Inspected:
        found = self._findings[str(utterance.audio), utterance.channel]
        assert isinstance(found, Inspected)  # or the utterance would have a fault
        return found

    def duration(self, utterance: Utterance) -> float:
        whole = self.of(utterance).facts.seconds
        return min(utterance.segment.end or whole, whole) - utterance.segment.start if utterance.segment else whole

    def _fault(self, item: Utterance) -> str:
        found = self._findings[str(item.audio), item.channel]
        if isinstance(found, str):
            return found
        if item.segment:
            (_, start, end), seconds = item.segment, found.facts.seconds
            if start >= seconds or (end or 0) > seconds + MOST_OVERSHOOT:
                origin, span = f"{item.origin}: " if item.origin else "", f"runs from {start} to {end or -1}"
                return f"{origin}{item.id} {span}, but {item.audio} lasts {seconds:.2f} s; give its times in seconds"
        return ""

    def with_fault(self, utterance: Utterance) -> Utterance:
        fault = "" if utterance.fault else self._fault(utterance)
        return replace(utterance, fault=fault) if fault else utterance


def id_problems(utterances: Sequence[Utterance]) -> Iterator[str]:
    first_with: dict[str, Utterance] = {}
    recorded_in: dict[str, Utterance] = {}  # segments of two files can have ids of their own, and name one recording
    clashes = set()
    for item in utterances:
        if not survives_a_table(" ".join([item.id, item.speaker, *item.words])):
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
