"""`asrkit prep`, with a subcommand for each kind of source."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from asrkit.cli.options import DEFAULT_DEVICE, AsJson, Channel, Device, Encoding, Exp, Language, examples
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

app = typer.Typer(
    no_args_is_help=True,
    help="Check a corpus, and write its sets to an experiment.",
    epilog=examples("prep folder recordings exp/mine", "prep demo exp/demo"),
)

Source = Annotated[
    Path, Argument(metavar="SOURCE", help="The corpus. It is only read.", resolve_path=True, show_default=False)
]
OnlySet = Annotated[str | None, Option("--set", metavar="NAME", help="Write only this one of the corpus's sets.")]
TargetSet = Annotated[
    str | None,
    Option("--set", metavar="NAME", help="Put everything in this set.", show_default="split into train, dev and test"),
]
LexiconFile = Annotated[Path | None, Option("--lexicon", metavar="FILE", help="Pronunciations, for phone units.")]
UnitsFile = Annotated[
    Path | None,
    Option("--units", metavar="FILE", help="The language's units, such as ng or t͡ʃ, in place of characters."),
]
NoiseFile = Annotated[
    Path | None,
    Option("--noise", metavar="FILE", help="Markers such as <laugh>, which are neither learned nor scored."),
]
SplitBy = Annotated[
    Grouping | None,
    Option("--split-by", help="What no two sets may share.", show_default="the first of which there are five"),
]
DevList = Annotated[
    Path | None, Option("--dev-list", metavar="FILE", help="The utterances, recordings or speakers of dev.")
]
TestList = Annotated[
    Path | None, Option("--test-list", metavar="FILE", help="The utterances, recordings or speakers of test.")
]
DropBad = Annotated[
    bool, Option("--drop-bad", help="Leave out utterances with faults. Scores count their words as deleted.")
]
Tiers = Annotated[
    list[str] | None,
    Option(
        "--tier",
        metavar="NAME",
        help="A tier that holds the transcript, or a pattern such as 'tx@*'. Repeat it for more.",
        show_default="the only one, or else list them",
    ),
]
SpeakerTier = Annotated[
    str | None,
    Option(
        "--speaker-tier",
        metavar="NAME",
        help="A tier whose labels say who speaks.",
        show_default="the tier's participant or name, or else the folder or recording",
    ),
]

_Reader = Callable[..., Corpus]
_SHARED = {  # the fields of PrepOptions
    "set_name": TargetSet,
    "split_by": SplitBy,
    "dev_list": DevList,
    "test_list": TestList,
    "lexicon": LexiconFile,
    "units": UnitsFile,
    "noise": NoiseFile,
    "channel": Channel,
    "encoding": Encoding,
    "drop_bad": DropBad,
}


def _source(example: str, shared: Collection[str] = _SHARED.keys()) -> Callable[[_Reader], None]:
    """Makes a command of a function that reads a corpus, by adding SOURCE, EXP, --json and the `shared` options."""

    def register(read: _Reader) -> None:
        own, keyword = signature(read).parameters, Parameter.KEYWORD_ONLY
        parameters = {
            name: Parameter(name, keyword, annotation=kind) for name, kind in (("source", Source), ("exp", Exp))
        }
        parameters |= {name: parameter.replace(kind=keyword) for name, parameter in own.items()}
        for name in shared:
            default = getattr(PrepOptions, name)
            parameters.setdefault(name, Parameter(name, keyword, annotation=_SHARED[name], default=default))
        parameters["as_json"] = Parameter("as_json", keyword, annotation=AsJson, default=False)

        def command(**given: Any) -> None:
            options = PrepOptions(**{name: given[name] for name in _SHARED if name in given})
            with text_encoding(options.encoding):
                corpus = read(**{name: given[name] for name in own})
            emit_stage(prepare(corpus, given["source"], given["exp"], options), given["as_json"])

        command.__signature__ = Signature(list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        app.command(read.__name__, help=read.__doc__, epilog=examples(f"prep {read.__name__} {example}"))(command)

    return register


@_source("recordings exp/mine")
def folder(
    source: Source,
    cut: Annotated[bool, Option("--cut", help="Cut long recordings into utterances by alignment.")] = False,
    model: Annotated[
        str | None, Option("--model", metavar="M", help="The model for --cut.", show_default=DEFAULT_ALIGNMENT_MODEL)
    ] = None,
    language: Language = "auto",
    device: Device = DEFAULT_DEVICE,
    lexicon: LexiconFile = None,
    channel: Channel = None,
) -> Corpus:
    """Audio files, each with a .txt or .lab of the same name."""
    if not cut:
        if model or language != "auto":
            raise typer.BadParameter("--model and --language go with --cut")
        return read_folder(source)
    corpus, options = read_folder(source), AlignOptions(lexicon, language, device=device)
    with text_encoding(None):  # a model's own files are UTF-8
        return cut_long_recordings(corpus, model or DEFAULT_ALIGNMENT_MODEL, options, channel)


@_source("clips.csv exp/mine --column text=ipa")
def table(
    source: Source,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="ROLE=NAME", help=f"The column for one of: {', '.join(COLUMN_ROLES)}. Repeatable."),
    ] = None,
    audio_root: Annotated[
        Path | None,
        Option(metavar="DIR", resolve_path=True, help="Where audio paths count from.", show_default="beside the table"),
    ] = None,
) -> Corpus:
    """CSV, TSV, JSON Lines, Common Voice or a Hugging Face folder."""
    chosen = {}
    for column in columns or ():
        role, equals, name = column.partition("=")
        if role not in COLUMN_ROLES or not equals or (role in ("audio", "text") and not name):
            raise typer.BadParameter(f"--column {column} is not ROLE=NAME with a role of {', '.join(COLUMN_ROLES)}")
        chosen[role] = name
    return read_table_corpus(source, chosen, audio_root)


@_source("annotated exp/mine --tier ipa")
def textgrid(source: Source, tiers: Tiers = None, speaker_tier: SpeakerTier = None) -> Corpus:
    """Recordings with Praat TextGrids. Each labelled interval of a tier is an utterance."""
    return read_textgrids(source, tiers or (), speaker_tier)


@_source("annotated exp/mine --tier 'tx@*'")
def elan(source: Source, tiers: Tiers = None, speaker_tier: SpeakerTier = None) -> Corpus:
    """Recordings with ELAN files. Each annotation of a tier is an utterance."""
    return read_elan(source, tiers or (), speaker_tier)


@_source("data/train exp/mine --set train")
def kaldi(
    source: Source,
    exp: Exp,
    allow_commands: Annotated[
        bool, Option("--allow-commands", help="Run the shell commands in wav.scp, which can do anything that you can.")
    ] = False,
) -> Corpus:
    """A Kaldi data directory. It has wav.scp and text, and may have utt2spk and segments."""
    return read_kaldi(source, Experiment(exp).command_output if allow_commands else None)


@_source("/corpora/LibriSpeech exp/libri", shared=("lexicon", "drop_bad"))
def librispeech(source: Source, set_name: OnlySet = None) -> Corpus:
    """LibriSpeech, some of its subsets, or a corpus in its layout."""
    return read_librispeech(source, set_name)


@_source("/corpora/an4 exp/an4", shared=("encoding", "drop_bad"))
def sphinx(source: Source, set_name: OnlySet = None) -> Corpus:
    """A Sphinx database such as AN4, with its lexicon."""
    return read_sphinx(source)


@_source("/corpora/TIMIT exp/timit", shared=("drop_bad",))
def timit(
    source: Source,
    phones: Annotated[Literal["48", "61"], Option(help="The phones to train on. Scoring folds either to 39.")] = "48",
    set_name: OnlySet = None,
) -> Corpus:
    """TIMIT or a part of it, by Kaldi's protocol."""
    return read_timit(source, int(phones))


@app.command(epilog=examples("prep demo exp/demo"))
def demo(exp: Exp, as_json: AsJson = False) -> None:
    """The small synthetic corpus that comes with asrkit."""
    source = unpack_demo(exp)
    emit_stage(prepare(read_timit(source), source, exp), as_json)


@app.command(epilog=examples("prep toy exp/toy"))
def toy(exp: Exp, as_json: AsJson = False) -> None:
    """Mesnard and Auvolat's toy task. It has sequences of symbols, and no audio."""
    emit_stage(prepare_toy(exp), as_json)
