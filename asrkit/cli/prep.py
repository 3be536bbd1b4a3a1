"""`asrkit prep`, with a subcommand for each kind of source."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

from click import Choice, UsageError, argument, group, option

from asrkit.cli import options
from asrkit.cli.options import examples, one_of
from asrkit.cli.output import emit_stage
from asrkit.records import COLUMN_ROLES, DEFAULT_ALIGNMENT_MODEL, AlignOptions, Corpus, Grouping, PrepOptions
lazy from asrkit.corpora.folder import read_folder
lazy from asrkit.corpora.kaldi import read_kaldi
lazy from asrkit.corpora.librispeech import read_librispeech
lazy from asrkit.corpora.sphinx import read_sphinx
lazy from asrkit.corpora.table import read_table_corpus
lazy from asrkit.corpora.tiers import read_elan, read_textgrids
lazy from asrkit.corpora.timit import read_timit
lazy from asrkit.experiment import Experiment
lazy from asrkit.formats.lines import text_encoding
lazy from asrkit.stages.cut import cut_long_recordings
lazy from asrkit.stages.prep import prepare, unpack_demo
lazy from asrkit.stages.toy import prepare_toy

_Reader = Callable[..., Corpus]

_SHARED = {  # the fields of PrepOptions
    "set_name": option(
        "--set",
        "set_name",
        metavar="NAME",
        help="Put everything in this set.",
        show_default="split into train, dev and test",
    ),
    "split_by": option(
        "--split-by",
        type=one_of(Grouping),
        help="What no two sets may share.",
        show_default="the first of which there are five",
    ),
    "dev_list": options.file("--dev-list", help="The utterances, recordings or speakers of dev."),
    "test_list": options.file("--test-list", help="The utterances, recordings or speakers of test."),
    "lexicon": options.file("--lexicon", help="Pronunciations, for phone units."),
    "units": options.file("--units", help="The language's units, such as ng or t͡ʃ, in place of characters."),
    "noise": options.file("--noise", help="Markers such as <laugh>, which are neither learned nor scored."),
    "channel": options.channel,
    "encoding": options.encoding,
    "drop_bad": option(
        "--drop-bad", is_flag=True, help="Leave out utterances with faults. Scores count their words as deleted."
    ),
}
_corpus = argument("source", type=options.RESOLVED_PATH, help="The corpus. It is only read.")
_tiers = option(
    "--tier",
    "tiers",
    multiple=True,
    metavar="NAME",
    help="A tier that holds the transcript, or a pattern such as 'tx@*'. Repeat it for more.",
    show_default="the only one, or else list them",
)
_speaker_tier = option(
    "--speaker-tier",
    metavar="NAME",
    help="A tier whose labels say who speaks.",
    show_default="the tier's participant or name, or else the folder or recording",
)


@group(epilog=examples("prep folder recordings exp/mine", "prep demo exp/demo"))
def prep() -> None:
    """Check a corpus, and write its sets to an experiment."""


def _source(example: str, shared: Iterable[str] = _SHARED) -> Callable[[_Reader], None]:
    """Makes a command of a function that reads a corpus, by adding SOURCE, EXP, --json and the `shared` options.

    The function is given those of the command's arguments that it names.
    """

    def register(read: _Reader) -> None:
        @prep.command(epilog=examples(f"prep {read.__name__} {example}"))
        @_corpus
        @options.exp
        @wraps(read)
        def command(**given: Any) -> None:
            settings = PrepOptions(**{name: given[name] for name in _SHARED if name in given})
            with text_encoding(settings.encoding):
                corpus = read(**{name: given[name] for name in signature(read).parameters})
            emit_stage(prepare(corpus, given["source"], given["exp"], settings), given["as_json"])

        for add_option in *(_SHARED[name] for name in shared), options.as_json:
            add_option(command)

    return register


@_source("recordings exp/mine")
@option("--cut", is_flag=True, help="Cut long recordings into utterances by alignment.")
@option(
    "--model", type=options.NAME_OR_PATH, metavar="M", help="The model for --cut.", show_default=DEFAULT_ALIGNMENT_MODEL
)
@options.language
@options.device
def folder(
    source: Path, cut: bool, model: str | None, language: str, device: str, lexicon: Path | None, channel: int | None
) -> Corpus:
    """Audio files, each with a .txt or .lab of the same name."""
    if not cut:
        if model or language != "auto":
            raise UsageError("--model and --language go with --cut")
        return read_folder(source)
    corpus, settings = read_folder(source), AlignOptions(lexicon, language, device=device)
    with text_encoding(None):  # a model's own files are UTF-8
        return cut_long_recordings(corpus, model or DEFAULT_ALIGNMENT_MODEL, settings, channel)


@_source("clips.csv exp/mine --column text=ipa")
@option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    help=f"The column for one of: {', '.join(COLUMN_ROLES)}. Repeat it for more.",
)
@option(
    "--audio-root",
    type=options.RESOLVED_PATH,
    metavar="DIR",
    help="Where audio paths count from.",
    show_default="beside the table",
)
def table(source: Path, columns: tuple[str, ...], audio_root: Path | None) -> Corpus:
    """CSV, TSV, JSON Lines, Common Voice or a Hugging Face folder."""
    chosen = {}
    for column in columns:
        role, equals, name = column.partition("=")
        if role not in COLUMN_ROLES or not equals or (role in ("audio", "text") and not name):
            raise UsageError(f"--column {column} is not ROLE=NAME with a role of {', '.join(COLUMN_ROLES)}")
        chosen[role] = name
    return read_table_corpus(source, chosen, audio_root)


@_source("annotated exp/mine --tier ipa")
@_tiers
@_speaker_tier
def textgrid(source: Path, tiers: tuple[str, ...], speaker_tier: str | None) -> Corpus:
    """Recordings with Praat TextGrids. Each labelled interval of a tier is an utterance."""
    return read_textgrids(source, tiers, speaker_tier)


@_source("annotated exp/mine --tier 'tx@*'")
@_tiers
@_speaker_tier
def elan(source: Path, tiers: tuple[str, ...], speaker_tier: str | None) -> Corpus:
    """Recordings with ELAN files. Each annotation of a tier is an utterance."""
    return read_elan(source, tiers, speaker_tier)


@_source("data/train exp/mine --set train")
@option("--allow-commands", is_flag=True, help="Run the shell commands in wav.scp, which can do anything that you can.")
def kaldi(source: Path, exp: Path, allow_commands: bool) -> Corpus:
    """A Kaldi data directory. It has wav.scp and text, and may have utt2spk and segments."""
    return read_kaldi(source, Experiment(exp).command_output if allow_commands else None)


@_source("/corpora/LibriSpeech exp/libri", shared=("lexicon", "drop_bad"))
@options.any_set
def librispeech(source: Path, set_name: str | None) -> Corpus:
    """LibriSpeech, some of its subsets, or a corpus in its layout."""
    return read_librispeech(source, set_name)


@_source("/corpora/an4 exp/an4", shared=("encoding", "drop_bad"))
@options.any_set
def sphinx(source: Path) -> Corpus:
    """A Sphinx database such as AN4, with its lexicon."""
    return read_sphinx(source)


@_source("/corpora/TIMIT exp/timit", shared=("drop_bad",))
@option("--phones", type=Choice([48, 61]), default=48, help="The phones to train on. Scoring folds either to 39.")
@options.any_set
def timit(source: Path, phones: int) -> Corpus:
    """TIMIT or a part of it, by Kaldi's protocol."""
    return read_timit(source, phones)


@prep.command(epilog=examples("prep demo exp/demo"))
@options.exp
@options.as_json
def demo(exp: Path, as_json: bool) -> None:
    """The small synthetic corpus that comes with asrkit."""
    source = unpack_demo(exp)
    emit_stage(prepare(read_timit(source), source, exp), as_json)


@prep.command(epilog=examples("prep toy exp/toy"))
@options.exp
@options.as_json
def toy(exp: Path, as_json: bool) -> None:
    """Mesnard and Auvolat's toy task. It has sequences of symbols, and no audio."""
    emit_stage(prepare_toy(exp), as_json)
