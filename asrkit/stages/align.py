"""`align`: find the times of a set's words and phones."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

from asrkit.alignment.aligner import Aligner, Scored
from asrkit.alignment.builtin import BUILTIN
from asrkit.alignment.result import AlignedText
from asrkit.alignment.script import Speller, Token
from asrkit.console import inform, warn
from asrkit.devices import choose_device
from asrkit.errors import AsrkitError, name_some
from asrkit.experiment import ModelLocation
from asrkit.features.store import Matrix
from asrkit.formats.ctm import read_ctm, write_ctm
from asrkit.formats.file_names import file_stems
from asrkit.formats.lines import read_lines, write_lines
from asrkit.formats.tables import write_table
from asrkit.formats.textgrid import write_textgrid
from asrkit.recognition.recordings import Recording
from asrkit.records import DEFAULT_ALIGNMENT_MODEL, MISMATCH_ADVICE, AlignOptions, Interval, Summary, Utterance
from asrkit.shards import Shard, in_groups
from asrkit.stages.align_recording import announce_language, new_aligner
from asrkit.stages.inference import scored_set
from asrkit.stages.sharding import merge_sorted, merged_summary
from asrkit.stages.workspace import StageResult, Workspace, produce, warn_left_out
from asrkit.text.units import SpeltWord


def words_over_phones(words: list[Interval], phones: list[Interval]) -> list[SpeltWord]:
    """Which phones make each word, read off a corpus's reference times. The times themselves are not used.

    TIMIT gives a sound that two words share to both; here the earlier keeps it, unless that leaves the later none.
    """
    spelt: list[SpeltWord] = []
    for word in words:
        free = spelt[-1].last + 1 if spelt else 0
        inside = [i for i in range(free, len(phones)) if word.start <= (phones[i].start + phones[i].end) / 2 < word.end]
        if inside:
            spelt.append(SpeltWord(word.label, inside[0], inside[-1]))
        elif spelt and spelt[-1].last > spelt[-1].first:
            spelt[-1] = spelt[-1]._replace(last=free - 2)
            spelt.append(SpeltWord(word.label, free - 1, free - 1))
        elif free < len(phones):
            spelt.append(SpeltWord(word.label, free, free))
    return spelt


def _scripts_of_phones(workspace: Workspace, set_name: str, speller: Speller) -> dict[str, list[Token]]:
    """For a corpus that lists the phones that were spoken."""
    words, phones = (workspace.transcripts(set_name, as_phones)[0] for as_phones in (False, True))
    word_times, phone_times = (
        read_ctm(path) if path.exists() else {} for path in _reference_files(workspace, set_name)
    )
    scripts, wordless = {}, []
    for key, spoken in phones.items():
        if words[key] == spoken:
            spelt = [SpeltWord(phone, index, index) for index, phone in enumerate(spoken)]
        elif len(phone_times.get(key, ())) == len(spoken):
            spelt = words_over_phones(word_times.get(key, []), phone_times.get(key, []))
        else:
            spelt = []
        wordless += [key] * (len(spelt) < len(words[key]))
        scripts[key] = speller.script_of_phones(spoken, spelt)
    if wordless:
        warn(f"nothing says which phones make each word, so word times are missing in: {name_some(wordless)}")
    return scripts


def _reference_files(workspace: Workspace, set_name: str) -> list[Path]:
    return [workspace.reference_times(set_name, of_phones) for of_phones in (False, True)]


def _lost_audio(workspace: Workspace, set_name: str) -> list[str]:
    """A model trained here can do without it, once the features are stored."""
    return sorted({str(item.audio) for item in workspace.utterances(set_name) if not item.audio.exists()})


def _aligned(
    workspace: Workspace, set_name: str, aligner: Aligner, options: AlignOptions, has_phones: bool, has_audio: bool
) -> Iterator[tuple[Utterance, AlignedText | str]]:
    """Each utterance's result, or why it has none."""
    utterances = {
        item.id: replace(item, words=workspace.noise.removed_from(item.words))
        for item in workspace.utterances(set_name)
    }
    has_symbols = workspace.holds_symbols(set_name)
    has_audio &= not has_symbols
    words = list(chain.from_iterable(utterance.words for utterance in utterances.values()))
    speller = aligner.speller(words, has_phones)
    if has_phones:
        scripts = _scripts_of_phones(workspace, set_name, speller)
    else:
        announce_language(speller.is_english, options)
    scores, under_way = scored_set(workspace, aligner.model, set_name, any_length=True), {}
    ordered = sorted(utterances, key=lambda key: utterances[key].speaker)
    groups = scores.share(in_groups(ordered, scores.seconds), workspace.shard)
    group_of = {key: number for number, group in enumerate(groups) for key in group}

    def scored(group: Iterable[tuple[str, Matrix]]) -> Iterator[Scored]:
        for key, log_probs in group:
            utterance = utterances[key]
            recording = Recording.of(utterance)
            recording.seconds = scores.seconds(key)
            under_way[recording] = utterance
            yield recording, log_probs, scripts[key] if has_phones else speller.script([utterance.words])

    is_complete = has_phones or has_symbols
    for _, group in groupby(scores.map("Aligning", lambda _, rows: rows, groups), lambda item: group_of[item[0]]):
        for recording, result in aligner.align_scores(scored(group), speller.is_english, has_audio, is_complete):
            yield under_way.pop(recording), result if recording.seconds else "the audio is empty"
    speller.warn_of_missing_units()


def _write(
    directory: Path, results: Iterator[tuple[Utterance, AlignedText | str]], stems: Mapping[str, str]
) -> Summary:
    words, phones, rows, left_out = {}, {}, {}, {}
    unlisted: set[str] = set()
    missing, untranscribed = {}, {}
    (directory / "textgrids").mkdir()
    for utterance, result in results:
        key = utterance.id
        if isinstance(result, str) or not result.matches:
            left_out[key] = result if isinstance(result, str) else "the text does not match the speech"
            continue
        words[key], phones[key] = result.word_intervals, result.phone_intervals
        rows[key] = json.dumps({"id": key, **result.as_dict()}, ensure_ascii=False)
        start = utterance.segment.start if utterance.segment else 0.0
        write_textgrid(directory / "textgrids" / f"{stems[key]}.TextGrid", result.tiers, start, result.duration)
        unlisted.update(result.out_of_lexicon)
        missing[key], untranscribed[key] = len(result.unspoken), len(result.untranscribed)
    warn_left_out(left_out, "the alignment")
    if unlisted:
        warn(f"{len(unlisted)} words are not in the lexicon: {name_some(sorted(unlisted))}")
    for counts, what in (missing, "words that were not spoken"), (untranscribed, "speech that the text lacks"):
        if doubted := sorted(key for key, count in counts.items() if count):
            warn(f"{len(doubted)} utterances have {what}; see alignments.jsonl: {name_some(doubted)}")
    write_ctm(directory / "words.ctm", words)
    write_ctm(directory / "phones.ctm", phones)
    write_lines(directory / "alignments.jsonl", (rows[key] for key in sorted(rows)))
    write_lines(directory / "out_of_lexicon", sorted(unlisted))
    write_table(directory / "left_out", left_out)
    counts = {"missing": sum(missing.values()), "untranscribed": sum(untranscribed.values())}
    return {"utterances": len(words), **counts, "left_out": len(left_out)}


def _require_some(summary: Summary) -> Summary:
    if not summary["utterances"]:
        raise AsrkitError(f"no utterance could be aligned. {MISMATCH_ADVICE}")
    return summary


def _merge(parts: Sequence[Path], directory: Path) -> Summary:
    for name in "words.ctm", "phones.ctm", "left_out":
        merge_sorted(parts, name, directory)
    merge_sorted(parts, "alignments.jsonl", directory, key=lambda line: json.loads(line)["id"])
    unlisted = {word for part in parts for _, word in read_lines(part / "out_of_lexicon")}
    write_lines(directory / "out_of_lexicon", sorted(unlisted))
    for part in parts:
        shutil.copytree(part / "textgrids", directory / "textgrids", dirs_exist_ok=True)
    return _require_some(merged_summary(parts, ["utterances", "missing", "untranscribed", "left_out"]))


def _choose_model(workspace: Workspace, set_name: str, wanted: str | None) -> ModelLocation:
    if wanted == BUILTIN.name and not workspace.model(wanted).exists():
        inform(f"Using the model {BUILTIN.shown}.")
        return BUILTIN
    has_its_own = workspace.models() or workspace.unfinished_models() or workspace.holds_symbols(set_name)
    return workspace.open_model(wanted or (None if has_its_own else DEFAULT_ALIGNMENT_MODEL))


def align(
    root: Path, set_name: str, wanted_model: str | None, options: AlignOptions, shard: Shard | None = None
) -> StageResult:
    workspace = Workspace(root, shard)
    choose_device(options.device)  # so that a wrong one is refused even if nothing is to be done
    inputs = [*workspace.audio_files(set_name), workspace.data(set_name) / "text"]
    location = _choose_model(workspace, set_name, wanted_model)
    has_phones = location.units.kind == "phones" and workspace.has_phones(set_name)
    has_phones &= not (options.lexicon or location is BUILTIN)
    if has_phones:
        inputs += workspace.transcript_files(set_name, as_phones=True) + _reference_files(workspace, set_name)
    elif options.lexicon:
        inputs.append(options.lexicon.resolve(strict=True))
    elif location.units.kind == "phones" or not options.plain:
        inputs.append(workspace.lexicon_file)
        options = options._replace(lexicon=workspace.lexicon_file if workspace.lexicon else None)
    lost = [] if options.plain or location.published else _lost_audio(workspace, set_name)

    def fill(directory: Path) -> Summary:
        results = _aligned(workspace, set_name, new_aligner(location, options), options, has_phones, not lost)
        stems = file_stems(item.id for item in workspace.utterances(set_name))  # of all, so that shards agree
        summary = {"model": location.name, "set": set_name, **_write(directory, results, stems)}
        return summary if shard else _require_some(summary)

    settings = {} if options.plain else {"language": options.language, "complete": options.complete}
    if lost:
        warn(f"boundaries cannot be refined without the audio, so they are rough: {name_some(lost)} is missing")
        settings["refined"] = False
    record = workspace.record("align", settings, inputs + location.files)
    return produce(workspace.alignment(location.name, set_name), record, fill, workspace.sharing(_merge))
