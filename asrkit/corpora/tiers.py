"""Recordings annotated in Praat or ELAN. Each annotation in the chosen tiers is an utterance."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from asrkit.console import inform
from asrkit.corpora.files import as_id, visible_files
from asrkit.corpora.tier_audio import AudioFinder, Media
from asrkit.corpora.tier_choice import SpeakerTurns, are_one_kind, has_text, matching, tier_listing, tier_speaker
from asrkit.errors import AsrkitError, gathering, name_some
from asrkit.formats.eaf import MediaLink, read_eaf
from asrkit.formats.lines import split_words
from asrkit.formats.textgrid import read_textgrid_tiers
from asrkit.formats.tiers import Annotation, Tier
from asrkit.records import UNSPLIT, Corpus, Segment, Utterance

_Reader = Callable[[Path], tuple[list[Tier], list[MediaLink]]]


class _File(NamedTuple):
    path: Path
    tiers: list[Tier]
    media: Media


class _Found(NamedTuple):
    utterance: Utterance
    start: float  # on the audio's clock
    end: float
    path: Path
    tier: str


def _choice_problems(files: Sequence[_File], patterns: Sequence[str], speaker_tier: str | None) -> Iterator[str]:
    given = [("--tier", pattern) for pattern in patterns] + ([("--speaker-tier", speaker_tier)] if speaker_tier else [])
    causes = [
        f"{option} {pattern!r} matches no tier of intervals"
        for option, pattern in given
        if not any(matching(file.tiers, [pattern]) for file in files)
    ]
    candidates = [tier for file in files for tier in _text_tiers(file, patterns, speaker_tier).values()]
    if not (candidates or causes):
        causes.append(f"no {'chosen ' * bool(patterns)}tier of intervals holds any text")
    elif candidates and not (patterns or are_one_kind(candidates)):
        causes.append("more than one tier could be the transcript")
    if causes:
        remedy = "choose with --tier NAME, once for each speaker's tier, or with a pattern such as 'tx@*'"
        yield f"{' and '.join(causes)}; {remedy}. The tiers are:{tier_listing(file.tiers for file in files)}"


def _text_tiers(file: _File, patterns: Sequence[str], speaker_tier: str | None) -> dict[str, Tier]:
    of_speakers = matching(file.tiers, [speaker_tier] if speaker_tier else [])
    chosen = matching(file.tiers, patterns or ["*"])
    return {name: tier for name, tier in chosen.items() if name not in of_speakers and has_text(tier)}


def _time_fault(annotation: Annotation, origin: float) -> str:
    start, end = annotation.start, annotation.end
    if math.isnan(start + end):
        return "neither it nor an annotation above it has both of its times; align it in ELAN"
    if end <= start:
        return f"it runs from {start} to {end} s, but must end after it starts; move its boundaries"
    if start + origin < 0:
        return f"it starts {-(start + origin):g} s before the recording does; move it, or mend the media's offset"
    return ""


def _utterances(file: _File, tiers: Mapping[str, Tier], root: Path, speaker_tier: str | None) -> Iterator[_Found]:
    """Names follow from this file alone, so that they stay as they are when others are added."""
    audio, origin = file.media
    folders = (audio if audio.is_relative_to(root) else file.path).relative_to(root).parts[:-1]
    recording = as_id("-".join([*folders, audio.stem]))
    # Where annotations and audio are kept apart, folders are named for what they hold, and not for a speaker.
    unnamed = as_id(folders[0]) if folders and audio.parent == file.path.parent else recording
    turns = SpeakerTurns(matching(file.tiers, [speaker_tier]).values()) if speaker_tier else None
    for name, tier in tiers.items():
        usual_speaker = tier_speaker(tier, unnamed)
        for annotation in tier.annotations:
            if not (words := split_words(annotation.text)):
                continue
            start, end = round(annotation.start + origin, 7), round(annotation.end + origin, 7)
            speaker, fault = turns.speaker(annotation) if turns else usual_speaker, _time_fault(annotation, origin)
            if fault:
                segment, when = Segment(recording, 0.0, None), f"line{annotation.line}"
            else:
                segment, when = Segment(recording, start, end), f"{start * 1000:08.0f}"
            if not (speaker or fault):
                fault = f"the tier {speaker_tier!r} names no one speaker from {start} to {end} s; label it there"
            speaker = speaker or usual_speaker
            key = (
                f"{recording}-{when}" if f"{recording}-".startswith(f"{speaker}-") else f"{speaker}-{recording}-{when}"
            )
            place = f"{file.path}, line {annotation.line}, tier {name!r}"
            utterance = Utterance(
                key, speaker, audio, words, segment, origin=place, fault=fault and f"{place}: {fault}"
            )
            yield _Found(utterance, start, end, file.path, name)


def _transcribed_twice(found: Sequence[_Found]) -> list[str]:
    """As when a translation is chosen along with its transcript, or a file lies beside a copy of itself."""
    problems: dict[frozenset[tuple[Path, str]], str] = {}
    latest: dict[tuple[Path, str], _Found] = {}
    for item in sorted((item for item in found if not item.utterance.fault), key=lambda item: item.start):
        other = latest.setdefault(voice := (item.utterance.audio, item.utterance.speaker), item)
        tiers = frozenset([(other.path, other.tier), (item.path, item.tier)])
        shorter = min(item.end - item.start, other.end - other.start)
        if len(tiers) > 1 and tiers not in problems and min(item.end, other.end) - item.start > shorter / 2:
            remedy = "choose one with --tier, or name each tier for its speaker"
            remedy = remedy if item.path == other.path else "move one of the files away"
            problems[tiers] = (
                f"{other.utterance.origin} and {item.utterance.origin} both give what {voice[1]} says at "
                f"{item.start} s of {voice[0].name}; {remedy}"
            )
        if item.end > other.end:
            latest[voice] = item
    return list(problems.values())


def _with_unique_ids(utterances: Iterable[Utterance], faults_repeats: bool) -> Iterator[Utterance]:
    first: dict[str, Utterance] = {}
    seen = Counter[str]()
    for item in utterances:
        seen[item.id] += 1
        if (earlier := first.setdefault(item.id, item)) is item:
            yield item
        else:
            fault = f"{item.origin}: it would have the id {item.id}, as {earlier.origin} has; delete or move one"
            yield replace(item, id=f"{item.id}-{seen[item.id]}", fault=item.fault or fault * faults_repeats)


def _announce(found: Sequence[_Found], files: Sequence[_File]) -> None:
    speakers: dict[str, dict[str, None]] = {}
    for item in found:
        speakers.setdefault(item.tier, {})[item.utterance.speaker] = None
    tiers = [f"{name} (spoken by {name_some(names)})" for name, names in speakers.items()]
    others = {name: None for file in files for name in _text_tiers(file, (), None) if name not in speakers}
    inform(f"Taking the text from {name_some(tiers)}{f', and not from {name_some(others)}' if others else ''}.")


def _read_corpus(source: Path, suffix: str, read: _Reader, patterns: Sequence[str], speaker_tier: str | None) -> Corpus:
    source = Path(os.path.abspath(source))  # noqa: PTH100 (keeps links)
    is_one_file = source.is_file()
    if not source.exists():
        raise AsrkitError(f"{source}: there is no such file or folder")
    root, listed = (source.parent, sorted(source.parent.iterdir())) if is_one_file else (source, visible_files(source))
    paths = [source] if is_one_file else [path for path in listed if path.suffix.lower() == suffix.lower()]
    if not paths:
        raise AsrkitError(f"{source} holds no {suffix} file")

    finder, files, problems = AudioFinder(listed, paths), [], list[str]()
    for path in paths:
        with gathering(problems):
            tiers, links = read(path)
            files.append(_File(path, tiers, finder.find(path, links)))
    if not files or (unchosen := list(_choice_problems(files, patterns, speaker_tier))):
        return Corpus({UNSPLIT: []}, problems=problems + (unchosen if files else []))

    found: list[_Found] = []
    textless, empty = [], []
    for file in files:
        name, chosen = str(file.path.relative_to(root)), _text_tiers(file, patterns, speaker_tier)
        found += _utterances(file, chosen, root, speaker_tier)
        textless += [name] * (not chosen)
        empty += [f"{name} line {item.line}" for tier in chosen.values() for item in tier.annotations if not item.text]
    _announce(found, files)
    unused = [] if is_one_file or problems else [str(path.relative_to(root)) for path in finder.unused()]
    left_out = {
        f"recordings that no {suffix} file annotates": unused,
        f"{suffix} files with no text in the chosen tiers": textless,
        "annotations with no text": empty,
    }
    twice = _transcribed_twice(found)
    return Corpus(
        {UNSPLIT: list(_with_unique_ids((item.utterance for item in found), faults_repeats=not twice))},
        problems=problems + twice,
        left_out={kind: names for kind, names in left_out.items() if names},
    )


def read_textgrids(source: Path, tiers: Sequence[str] = (), speaker_tier: str | None = None) -> Corpus:
    """`source` is a folder or one file. `tiers` are names or patterns, and may be left out if there is no doubt."""
    return _read_corpus(source, ".TextGrid", lambda path: (read_textgrid_tiers(path), []), tiers, speaker_tier)


def read_elan(source: Path, tiers: Sequence[str] = (), speaker_tier: str | None = None) -> Corpus:
    """As `read_textgrids`."""
    return _read_corpus(source, ".eaf", read_eaf, tiers, speaker_tier)
