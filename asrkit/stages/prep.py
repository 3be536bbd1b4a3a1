"""`prep`: check a corpus and write its sets as Kaldi data directories."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asrkit.console import inform, warn
from asrkit.corpora.demo import DEMO_ARCHIVE
from asrkit.corpora.splits import lasting_split, read_listed
from asrkit.errors import AsrkitError, gathering, name_some, raise_problems
from asrkit.experiment import CORPUS_LM, STANDARD_SETS
from asrkit.formats.lines import text_encoding
from asrkit.formats.tables import read_table
from asrkit.records import UNSPLIT, Corpus, Grouping, PrepOptions, Summary, Utterance
from asrkit.stage_record import RECORD_NAME, discard, locked, new_record, read_record, require_ours
from asrkit.stages.fingerprints import file_digest
from asrkit.stages.prep_checks import CorpusAudio, id_problems, warn_of_namesakes, warn_of_oddities
from asrkit.stages.prep_comparison import compare_with_train, is_held_out
from asrkit.stages.prep_lang import copy_language_model, read_lang
from asrkit.stages.prep_sets import write_set
from asrkit.stages.workspace import StageResult, Workspace, produce

_Sets = dict[str, list[Utterance]]


def unpack_demo(root: Path) -> Path:
    """Put the demo corpus inside the experiment, which then does not depend on where asrkit is installed."""

    def fill(directory: Path) -> Summary:
        shutil.unpack_archive(DEMO_ARCHIVE, directory)
        return {}

    return produce(Workspace(root).corpus, new_record("prep", {"demo": file_digest(DEMO_ARCHIVE)}, {}), fill).output


def _is_from_whole_corpus(directory: Path) -> bool:
    return (directory / RECORD_NAME).exists() and bool(read_record(directory).settings.get("whole_corpus"))


def discard_leftovers(directories: Sequence[Path]) -> None:
    """An earlier corpus's dev set or phone map must not pass for this one's. What --set put there stays."""
    for directory in filter(_is_from_whole_corpus, directories):
        inform(f"Removing {directory}, which came from another corpus.")
        with locked(directory):
            discard(directory)


def _chosen_sets(corpus: Corpus, options: PrepOptions) -> _Sets:
    """Under UNSPLIT if they are still to be split."""
    set_name, is_unsplit = options.set_name, UNSPLIT in corpus.sets
    if (options.split_by or options.lists) and (set_name or not is_unsplit):
        cause = "--set puts everything in one set" if is_unsplit else f"this corpus has sets: {', '.join(corpus.sets)}"
        raise AsrkitError(f"there is nothing for --split-by, --dev-list or --test-list to split, since {cause}")
    if is_unsplit:
        sets = {set_name or UNSPLIT: corpus.sets[UNSPLIT]}
    else:
        sets = {name: members for name, members in corpus.sets.items() if set_name in (None, name)}
    if not sets:
        raise_problems(
            [*corpus.problems, f"this corpus has no set {set_name!r}; its sets are {', '.join(corpus.sets)}"]
        )

    def settled(item: Utterance) -> Utterance:
        if item.audio.is_absolute() and not options.channel:
            return item
        return replace(item, audio=item.audio.absolute(), channel=item.channel or options.channel)

    return {name: sorted(map(settled, members), key=lambda item: item.id) for name, members in sets.items()}


def _earlier_split(workspace: Workspace) -> tuple[dict[str, str], Grouping | None]:
    """Each utterance's set, and what the split went by, if that was recorded."""
    directories = list(filter(_is_from_whole_corpus, map(workspace.data, STANDARD_SETS)))
    groupings = [read_record(directory).summary.get("split_by") for directory in directories]
    # They differ if a change of --split-by was interrupted. train is written first.
    current = [
        directory for directory, grouping in zip(directories, groupings, strict=True) if grouping == groupings[0]
    ]
    set_of = {key: directory.name for directory in reversed(current) for key in read_table(directory / "text")}
    return set_of, next(iter(groupings), None)


def _split(
    workspace: Workspace, utterances: list[Utterance], options: PrepOptions, problems: list[str]
) -> tuple[_Sets, Grouping]:
    with text_encoding(options.encoding):
        listed = read_listed(options.lists, utterances, problems)
    problems += [
        f"{path} lists nothing of this corpus" for name, path in options.lists.items() if name not in listed.values()
    ]
    earlier, grouping = _earlier_split(workspace)
    if (options.split_by and options.split_by != grouping) or not any(item.id in earlier for item in utterances):
        earlier, grouping = {}, options.split_by
    return lasting_split(utterances, grouping, listed, earlier)


def _with_what_is_dropped(name: str, members: list[Utterance], unheard: Mapping[str, list[str]]) -> list[Utterance]:
    """Leaving out the hardest speech, or text whose audio is lost, would flatter a held-out set's score."""
    if is_held_out(name):
        return members + [
            Utterance(key, key, Path(), words, fault="no audio was found for it") for key, words in unheard.items()
        ]
    return [replace(item, fault="its text may not match its audio") if item.is_doubtful else item for item in members]


def _refuse(problems: list[str], sets: _Sets, drops_bad: bool) -> None:
    faults = list(dict.fromkeys(item.fault for members in sets.values() for item in members if item.fault))
    emptied = [name for name, members in sets.items() if all(item.fault for item in members)]
    if drops_bad and not emptied:
        faults = []
    if not (problems or faults):
        problems = [f"{'the corpus' if name == UNSPLIT else f'the set {name}'} has no utterances" for name in emptied]
    try:
        raise_problems([*problems, *faults], most_listed=None)
    except AsrkitError as error:
        if faults and not emptied:
            count = sum(bool(item.fault) for members in sets.values() for item in members)
            raise AsrkitError(f"{error}\nTo leave out the {count} utterances at fault, give --drop-bad.") from None
        raise


def prepare(corpus: Corpus, source: Path, root: Path, options: PrepOptions | None = None) -> StageResult:
    """Write all of the corpus's sets, or the one named. Nothing is written unless all is well."""
    workspace, options, problems = Workspace(root), options or PrepOptions(), list(corpus.problems)
    sets, set_name = _chosen_sets(corpus, options), options.set_name
    splits = set_name is None and UNSPLIT in sets
    left_out = {what: names for what, names in corpus.left_out.items() if names}
    for what, names in left_out.items():
        warn(f"left out {len(names)} {what}: {name_some(names)}")
    with text_encoding(options.encoding):
        lang = read_lang(corpus, options, problems)
    targets = list(map(workspace.data, STANDARD_SETS if splits else sets))
    for directory in targets + [workspace.lang] * bool(lang):
        require_ours(directory)
        if source.resolve().is_relative_to(directory):
            raise AsrkitError(f"preparing {source} here would overwrite it; choose another experiment or --set")

    everything = [item for members in sets.values() for item in members]
    warn_of_namesakes(everything)
    audio = CorpusAudio(everything, targets)
    sets = {name: list(map(audio.with_fault, members)) for name, members in sets.items()}
    for name, members in sets.items():
        problems += id_problems(members)
        warn_of_oddities("the corpus" if splits else name, [item for item in members if not item.fault], audio)
    checked, facts, splitting = sets, {}, list[str]()
    if splits:
        with gathering(splitting):
            sets, facts["split_by"] = _split(workspace, sets[UNSPLIT], options, problems)
    _refuse(problems, checked, options.drop_bad)
    raise_problems(splitting)
    if splits:
        listed = "".join(f", with {name} from its list" for name in options.lists)
        inform(f"Split into {', '.join(sets)} by {facts['split_by']}{listed}.")
    sets = {
        name: _with_what_is_dropped(name, members, {} if splits else corpus.unheard) for name, members in sets.items()
    }
    _refuse([], sets, drops_bad=True)

    settings = {"whole_corpus": set_name is None}
    with workspace.preparing(set_name):
        results = {
            name: write_set(workspace, name, members, audio, {**settings, "notes": corpus.notes}, facts)
            for name, members in sets.items()
        }
        if lang:
            if set_name:
                lang.keep_the_rest(workspace)
            lang.write(workspace, settings)
        if corpus.language_model:
            copy_language_model(corpus.language_model, workspace.language_model(CORPUS_LM), settings)
        if set_name is None:
            unfilled = [workspace.data(name) for name in STANDARD_SETS if name not in sets]
            unfilled += [workspace.language_model(CORPUS_LM)] * (not corpus.language_model)
            discard_leftovers(unfilled + [workspace.lang] * (not lang))
        kept = {name: [item for item in members if not item.fault] for name, members in sets.items()}
        against_train = compare_with_train(Workspace(root), kept)
    summary = {
        "sets": {name: result.summary for name, result in results.items()},
        "notes": corpus.notes,
        "not_used": left_out,
        "against_train": against_train,
    }
    output = workspace.data(set_name) if set_name else workspace.data("train").parent
    return StageResult(output, summary, all(result.skipped for result in results.values()))
