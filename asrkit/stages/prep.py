"""`prep`: check a corpus and write its sets as Kaldi data directories."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from asrkit.console import inform, progress, warn
from asrkit.corpora.demo import DEMO_ARCHIVE
from asrkit.corpora.kaldi import write_data_directory
from asrkit.corpora.splits import split
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.experiment import ARPA_FILE, CORPUS_LM, STANDARD_SETS
from asrkit.formats.atomic import write_atomically
from asrkit.formats.audio import audio_length
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import table_lines, write_table
from asrkit.records import UNSPLIT, Corpus, Lexicon, Summary, Utterance
from asrkit.stage_record import RECORD_NAME, discard, locked, new_record, read_record, require_ours
from asrkit.stages.fingerprints import (
    AUDIO_CHECKSUMS,
    audio_checksum,
    audio_digest,
    file_digest,
    known_checksums,
    text_digest,
)
from asrkit.stages.workspace import StageResult, Workspace, produce
from asrkit.text.lexicon import read_lexicon, write_lexicon

HELD_OUT_SHARES = {"test": 0.1, "dev": 0.1}
MOST_OVERSHOOT = 0.5  # seconds by which a segment may end past its recording and be clipped, as in Kaldi
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ufeff\u200b\u00ad\ud800-\udfff]")  # such a path would not survive wav.scp


class _Recording(NamedTuple):
    seconds: float
    checksum: str


def unpack_demo(root: Path) -> Path:
    """Put the demo corpus inside the experiment, which then does not depend on where asrkit is installed."""

    def fill(directory: Path) -> Summary:
        shutil.unpack_archive(DEMO_ARCHIVE, directory)
        return {}

    return produce(Workspace(root).corpus, new_record("prep", {"demo": file_digest(DEMO_ARCHIVE)}, {}), fill).output


def _inspect_audio(
    utterances: Sequence[Utterance], known: Mapping[str, str], problems: list[str]
) -> dict[Path, _Recording]:
    recordings = {}
    files = {utterance.audio: utterance.recording for utterance in utterances}
    with progress("Checking audio", len(files)) as advance:
        for audio, key in files.items():
            try:
                samples, rate = audio_length(audio)
                recordings[audio] = _Recording(samples / rate, audio_checksum(audio, known.get(key, "")))
            except AsrkitError as error:
                problems.append(str(error))
            advance(1)
    return recordings


def _set_problems(utterances: Sequence[Utterance], recordings: Mapping[Path, _Recording]) -> Iterator[str]:
    clashes = [
        (later.id, earlier.audio, later.audio) for earlier, later in pairwise(utterances) if earlier.id == later.id
    ]
    audio_of: dict[str, Path] = {}  # segments of two files can have ids of their own, and still name one recording
    for item in utterances:
        if (first := audio_of.setdefault(item.recording, item.audio)) != item.audio:
            clashes.append((item.recording, first, item.audio))
    for key, one, other in dict.fromkeys(clashes):
        yield f"{one} and {other} would both have the id {key}; rename one"
    for utterance in utterances:
        if _UNWRITABLE.search(str(utterance.audio)):
            yield f"{str(utterance.audio)!a} holds an invisible character or is not UTF-8; rename it"
        if utterance.segment and utterance.audio in recordings:
            _, start, end = utterance.segment
            seconds = recordings[utterance.audio].seconds
            if start >= seconds or (end or 0) > seconds + MOST_OVERSHOOT:
                yield f"{utterance.id} runs from {start} to {end or -1}, but {utterance.audio} lasts {seconds:.2f} s"


def _duration(utterance: Utterance, recording: _Recording) -> float:
    if utterance.segment is None:
        return recording.seconds
    return min(utterance.segment.end or recording.seconds, recording.seconds) - utterance.segment.start


def _write_set(
    workspace: Workspace,
    name: str,
    utterances: list[Utterance],
    recordings: Mapping[Path, _Recording],
    settings: Summary,
) -> StageResult:
    directory = workspace.data(name)
    checksums = {utterance.recording: recordings[utterance.audio].checksum for utterance in utterances}
    durations = {utterance.id: _duration(utterance, recordings[utterance.audio]) for utterance in utterances}
    if any(earlier.speaker > later.speaker for earlier, later in pairwise(utterances)):
        warn(f"the ids of {name} do not sort as their speakers do; Kaldi's own tools need that, though asrkit does not")

    if empty := [utterance.id for utterance in utterances if not utterance.words]:
        warn(f"{len(empty)} transcripts of {name} are empty, and are taken to mean silence: {name_some(empty)}")

    def fill(partial: Path) -> Summary:
        write_data_directory(partial, utterances, durations, workspace.root)
        speakers = {utterance.speaker for utterance in utterances}
        return {"utterances": len(utterances), "speakers": len(speakers), "seconds": round(sum(durations.values()), 2)}

    content = text_digest(repr(utterance).replace(str(workspace.root), "") for utterance in utterances)
    inputs = {workspace.digests.key(directory / "wav.scp"): audio_digest(checksums)}
    result = produce(directory, new_record("prep", {**settings, "content": content}, inputs), fill)
    with locked(directory):  # even if the set is up to date, since copying audio changes its times
        write_atomically(directory / AUDIO_CHECKSUMS, "".join(f"{line}\n" for line in table_lines(checksums)).encode())
    return result


def _write_lang(workspace: Workspace, corpus: Corpus, lexicon: Lexicon, settings: Summary) -> None:
    inventory = sorted({*corpus.phones, *(phone for entry in lexicon.values() for phones in entry for phone in phones)})

    def fill(directory: Path) -> Summary:
        write_lines(directory / workspace.phones_file.name, inventory)
        if lexicon:
            write_lexicon(directory / workspace.lexicon_file.name, lexicon)
        if corpus.phone_map:
            write_table(directory / workspace.phone_map_file.name, corpus.phone_map)
        return {"words": len(lexicon), "phones": len(inventory)}

    content = text_digest(map(repr, (lexicon, inventory, corpus.phone_map)))
    produce(workspace.lang, new_record("prep", {**settings, "content": content}, {}), fill)


def _copy_language_model(source: Path, directory: Path, settings: Summary) -> None:
    def fill(partial: Path) -> Summary:
        shutil.copyfile(source, partial / ARPA_FILE)
        return {}

    produce(directory, new_record("prep", {**settings, "content": file_digest(source)}, {}), fill)


def _arrange_sets(corpus: Corpus, set_name: str | None) -> dict[str, list[Utterance]]:
    if UNSPLIT not in corpus.sets:
        if set_name is not None and set_name not in corpus.sets:
            raise AsrkitError(f"this corpus has no set {set_name!r}; its sets are {', '.join(corpus.sets)}")
        sets = {name: members for name, members in corpus.sets.items() if set_name in (None, name)}
    elif set_name is not None:
        sets = {set_name: corpus.sets[UNSPLIT]}
    else:
        sets, grouping = split(corpus.sets[UNSPLIT], HELD_OUT_SHARES)
        inform(f"Split into train, dev and test by {grouping}.")
    raise_problems(f"the set {name} has no utterances" for name, members in sets.items() if not members)
    return {
        name: sorted((replace(item, audio=item.audio.absolute()) for item in members), key=lambda item: item.id)
        for name, members in sets.items()
    }


def discard_leftovers(directories: Sequence[Path]) -> None:
    """An earlier corpus's dev set or phone map must not pass for this one's. What --set put there stays."""
    for directory in directories:
        if (directory / RECORD_NAME).exists() and read_record(directory).settings.get("whole_corpus"):
            inform(f"Removing {directory}, which came from another corpus.")
            with locked(directory):
                discard(directory)


def prepare(
    corpus: Corpus, source: Path, root: Path, set_name: str | None = None, lexicon_file: Path | None = None
) -> StageResult:
    """Write all of the corpus's sets, or the one named. Nothing is written unless all is well."""
    workspace = Workspace(root)
    sets = _arrange_sets(corpus, set_name)
    lexicon = read_lexicon(lexicon_file) if lexicon_file else corpus.lexicon
    if lexicon_file and not lexicon:
        raise AsrkitError(f"{lexicon_file} holds no pronunciations")
    if lexicon and set_name and not corpus.phones:  # a lexicon for one set leaves the other sets' scoring alone
        corpus = replace(corpus, phones=workspace.phone_inventory, phone_map=workspace.phone_map)
    has_lang = bool(lexicon or corpus.phones)
    for directory in [*map(workspace.data, sets), *[workspace.lang] * has_lang]:
        require_ours(directory)
        if source.resolve().is_relative_to(directory):
            raise AsrkitError(f"preparing {source} here would overwrite it; choose another experiment or --set")

    problems: list[str] = []
    known = {key: row for name in sets for key, row in known_checksums(workspace.data(name)).items()}
    recordings = _inspect_audio([item for members in sets.values() for item in members], known, problems)
    raise_problems(problems + [problem for members in sets.values() for problem in _set_problems(members, recordings)])

    settings = {"whole_corpus": set_name is None}
    results = {
        name: _write_set(workspace, name, members, recordings, {**settings, "notes": corpus.notes})
        for name, members in sets.items()
    }
    if has_lang:
        _write_lang(workspace, corpus, lexicon, settings)
    if corpus.language_model:
        _copy_language_model(corpus.language_model, workspace.language_model(CORPUS_LM), settings)
    if set_name is None:
        unfilled = [workspace.data(name) for name in STANDARD_SETS if name not in sets]
        unfilled += [workspace.language_model(CORPUS_LM)] * (not corpus.language_model)
        discard_leftovers(unfilled + [workspace.lang] * (not has_lang))
    summary = {"sets": {name: result.summary for name, result in results.items()}, "notes": corpus.notes}
    output = workspace.data(set_name) if set_name else workspace.data("train").parent
    return StageResult(output, summary, all(result.skipped for result in results.values()))
