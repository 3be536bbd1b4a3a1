"""TIMIT, whole or in part: the LDC's layout in either case, converted copies of it, and NLTK's sample."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from asrkit.console import inform
from asrkit.corpora import timit_protocol as protocol
from asrkit.corpora.files import preferred_audio, visible_files
from asrkit.errors import AsrkitError, gathering
from asrkit.formats.timit_labels import read_labels
from asrkit.records import Corpus, PhoneMap, Utterance

SYNTHETIC_MARKER = "SYNTHETIC"  # a file that the demo corpus carries, so that its scores are always labelled

_SPEAKER_DIRECTORY = re.compile(r"(?:(dr\d)[-_])?([fm][a-z]{3}\d)")
_SENTENCE_FILE = re.compile(r"(s[aix]\d+)(?:[._].+)?(\.[a-z0-9]+)")  # converters leave SX1.WAV.wav


@dataclass
class _Speaker:
    directory: Path
    dialect: str
    sentences: dict[str, dict[str, Path]] = field(default_factory=dict)  # sentence -> suffix -> file

    @property
    def is_under_test(self) -> bool:
        return self.directory.parent.parent.name.lower() == "test"


def _find_speakers(files: list[Path]) -> dict[str, _Speaker]:
    """In order of dialect and name, without the SA sentences, which every speaker reads."""
    speakers: dict[str, _Speaker] = {}
    for path in files:
        directory = _SPEAKER_DIRECTORY.fullmatch(path.parent.name.lower())
        file = _SENTENCE_FILE.fullmatch(path.name.lower())
        if not directory or not file or file[1].startswith("sa"):
            continue
        dialect = directory[1] or path.parent.parent.name.lower()
        speaker = speakers.setdefault(directory[2], _Speaker(path.parent, dialect))
        if speaker.directory != path.parent:
            raise AsrkitError(f"{speaker.directory} and {path.parent} are the same speaker; give one copy of TIMIT")
        speaker.sentences.setdefault(file[1], {}).setdefault(file[2], path)
    return dict(sorted(speakers.items(), key=lambda item: (item[1].dialect, item[0])))


def _read_utterance(name: str, speaker: _Speaker, sentence: str, folding: PhoneMap) -> Utterance:
    files = speaker.sentences[sentence]
    audio = preferred_audio(files)
    missing = [f"{suffix} file" for suffix in (".phn", ".wrd") if suffix not in files]
    if audio is None or missing:
        raise AsrkitError(f"{speaker.directory}: {sentence} has no {missing[0] if missing else 'audio'}")
    word_times = read_labels(files[".wrd"])
    phone_times = [
        interval._replace(label=folding[interval.label])
        for interval in read_labels(files[".phn"], folding)
        if folding[interval.label]
    ]
    return Utterance(
        id=f"{name}_{sentence}",
        speaker=name,
        audio=audio,
        words=[interval.label for interval in word_times],
        phones=[interval.label for interval in phone_times],
        word_times=word_times,
        phone_times=phone_times,
    )


def _miscounts(sets: dict[str, list[Utterance]]) -> list[str]:
    problems = [
        f"{name} has {len(sets[name])} utterances, but the full corpus has {expected}; this copy is damaged"
        for name, expected in protocol.UTTERANCE_COUNTS.items()
        if len(sets[name]) != expected
    ]
    for name, expected in protocol.SCORED_PHONE_COUNTS.items():
        found = sum(bool(protocol.SCORING_MAP[phone]) for item in sets[name] for phone in item.phones or ())
        if found != expected:
            problems.append(f"{name} has {found} scored phones, but the full corpus has {expected}")
    return problems


def read_timit(source: Path, phone_count: int = 48) -> Corpus:
    """`phone_count` is the size of the training inventory, 48 or 61."""
    files = visible_files(source.absolute())
    if not (speakers := _find_speakers(files)):
        raise AsrkitError(f"{source} holds no TIMIT speakers, such as TRAIN/DR1/FCJF0/ or dr1-fvmh0/")
    members = protocol.assign_speakers(
        list(speakers), {name for name, speaker in speakers.items() if speaker.is_under_test}
    )
    if unused := len(speakers) - sum(map(len, members.values())):
        inform(f"Left out {unused} TEST speakers, who are in neither the dev nor the core test set.")

    folding = protocol.FROM_61_TO_48 if phone_count == 48 else {phone: phone for phone in protocol.PHONES_61}
    sets: dict[str, list[Utterance]] = {name: [] for name in members}
    problems: list[str] = []
    for set_name, names in members.items():
        for name in names:
            for sentence in speakers[name].sentences:
                with gathering(problems):
                    sets[set_name].append(_read_utterance(name, speakers[name], sentence, folding))

    counts = {name: len(members.get(name, ())) for name in protocol.SPEAKER_COUNTS}
    notes = []
    if any(path.name == SYNTHETIC_MARKER for path in files):
        notes.append("This is synthetic speech. Its scores say nothing about real speech.")
    if all(counts[name] >= expected for name, expected in protocol.SPEAKER_COUNTS.items()):
        problems = problems or _miscounts(sets)
    else:
        notes.append(
            f"Non-standard split: {counts['train']} training, {counts['dev']} dev and {counts['test']} test "
            "speakers. Scores are not comparable with published TIMIT results."
        )
    inventory = sorted(set(folding.values()) - {""})
    return Corpus(sets, phones=inventory, phone_map=protocol.SCORING_MAP, notes=notes, problems=problems)
