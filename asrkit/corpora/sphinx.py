"""A SphinxTrain database such as AN4: `etc/NAME_SET.fileids`, `.transcription`, `NAME.dic` and `wav/`."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from asrkit.corpora.files import as_id, preferred_audio, require_directory, visible_files, with_speaker
from asrkit.errors import AsrkitError, gathering
from asrkit.formats.lines import read_lines
from asrkit.formats.trn import read_trn
from asrkit.records import Corpus, Utterance
from asrkit.text.lexicon import read_lexicon, without_variant_number

_AudioIndex = dict[str, dict[str, Path]]  # file id -> suffix -> file


def _read_set(
    file_ids: Path, audio_index: _AudioIndex, fillers: Collection[str], problems: list[str]
) -> list[Utterance]:
    transcription = file_ids.with_suffix(".transcription")
    transcripts = read_trn(transcription)
    utterances = []
    unused = dict.fromkeys(transcripts)
    for number, line in read_lines(file_ids):
        file_id = PurePosixPath(line.replace("\\", "/"))
        key = next((key for key in (str(file_id), as_id(file_id.name)) if key in transcripts), None)
        audio = preferred_audio(audio_index.get(str(file_id), {}))
        unused.pop(key or "", None)
        lack = f"no line in {transcription.name}" if key is None else "no audio under wav/" * (audio is None)
        fault = lack and f"{file_ids}, line {number}: {line} has {lack}; add that, or remove the line"
        name, speaker = as_id(file_id.name), as_id(file_id.parent.name)
        words = [without_variant_number(word) for word in transcripts.get(key or "", ()) if word not in fillers]
        utterances.append(
            Utterance(with_speaker(name, speaker), speaker or name, audio or file_ids, words, fault=fault)
        )
    problems += [f"{transcription}: {key} is not in {file_ids.name}" for key in unused]
    return utterances


def read_sphinx(source: Path) -> Corpus:
    """A recording's directory names its speaker. Filler words, such as <sil>, are not transcribed."""
    require_directory(source)
    if not (train_lists := sorted(source.glob("etc/[!.]*_train.fileids"))):
        raise AsrkitError(f"{source} has no etc/NAME_train.fileids, so it is not a Sphinx database")
    if len(train_lists) > 1:
        raise AsrkitError(f"{source / 'etc'} describes {len(train_lists)} databases; keep one NAME_train.fileids")
    prefix = str(train_lists[0]).removesuffix("_train.fileids")

    audio_index: _AudioIndex = {}
    for path in visible_files(source / "wav"):
        file_id = path.relative_to(source / "wav").with_suffix("").as_posix()
        audio_index.setdefault(file_id, {})[path.suffix.lower()] = path
    lexicon, fillers = (
        read_lexicon(path) if path.exists() else {} for path in (Path(f"{prefix}.dic"), Path(f"{prefix}.filler"))
    )
    lists = {name: Path(f"{prefix}_{name}.fileids") for name in ("train", "dev", "test")}
    sets, problems = {}, list[str]()
    for name in (name for name, path in lists.items() if path.exists()):
        with gathering(problems):
            sets[name] = _read_set(lists[name], audio_index, fillers, problems)
    language_model = Path(f"{prefix}.lm")
    return Corpus(sets, lexicon, language_model=language_model if language_model.is_file() else None, problems=problems)
