"""`asrkit prep`, with a subcommand for each kind of source."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from asrkit.cli.options import DEFAULT_DEVICE, AsJson, Channel, Device, Encoding, Exp, Language
from asrkit.cli.output import emit_stage
from asrkit.cli.prep_tiers import SpeakerTier, Tiers
from asrkit.records import COLUMN_ROLES, DEFAULT_ALIGNMENT_MODEL, AlignOptions, Corpus, Grouping, PrepOptions

app = typer.Typer(no_args_is_help=True, help="Check a corpus and write its sets to an experiment directory.")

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


def _prepare(context: typer.Context, read: Callable[[], Corpus]) -> None:
    """The parameters that sources share are taken from the context, where paths are still text."""
    import msgspec

    from asrkit.formats.lines import text_encoding
    from asrkit.stages.prep import prepare

    given = context.params
    options = msgspec.convert(given, PrepOptions, dec_hook=lambda _, path: Path(path))
    with text_encoding(options.encoding):
        corpus = read()
    emit_stage(prepare(corpus, Path(given["source"]), Path(given["exp"]), options), given["as_json"])


@app.command(epilog="Example: asrkit prep timit /corpora/TIMIT exp/timit")
def timit(
    context: typer.Context,
    source: Source,
    exp: Exp,
    phones: Annotated[Literal["48", "61"], Option(help="The phones to train on. Scoring folds either to 39.")] = "48",
    set_name: OnlySet = None,
    as_json: AsJson = False,
) -> None:
    """TIMIT or a part of it, by Kaldi's protocol."""
    from asrkit.corpora.timit import read_timit

    _prepare(context, lambda: read_timit(source, int(phones)))


@app.command(epilog="Example: asrkit prep sphinx /corpora/an4 exp/an4")
def sphinx(
    context: typer.Context,
    source: Source,
    exp: Exp,
    set_name: OnlySet = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """A Sphinx database such as AN4, with its lexicon."""
    from asrkit.corpora.sphinx import read_sphinx

    _prepare(context, lambda: read_sphinx(source))


@app.command(epilog="Example: asrkit prep librispeech /corpora/LibriSpeech exp/libri")
def librispeech(
    context: typer.Context,
    source: Source,
    exp: Exp,
    set_name: OnlySet = None,
    lexicon: LexiconFile = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """LibriSpeech, some of its subsets, or a corpus in its layout."""
    from asrkit.corpora.librispeech import read_librispeech

    _prepare(context, lambda: read_librispeech(source, set_name))


@app.command(epilog="Example: asrkit prep folder recordings exp/mine")
def folder(
    context: typer.Context,
    source: Source,
    exp: Exp,
    cut: Annotated[bool, Option("--cut", help="Cut long recordings into utterances by alignment.")] = False,
    model: Annotated[
        str | None, Option("--model", metavar="M", help="The model for --cut.", show_default=DEFAULT_ALIGNMENT_MODEL)
    ] = None,
    language: Language = "auto",
    device: Device = DEFAULT_DEVICE,
    set_name: TargetSet = None,
    split_by: SplitBy = None,
    dev_list: DevList = None,
    test_list: TestList = None,
    lexicon: LexiconFile = None,
    units: UnitsFile = None,
    noise: NoiseFile = None,
    channel: Channel = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """Audio files, each with a .txt or .lab transcript of the same name."""
    from asrkit.corpora.folder import read_folder

    if not cut and (model or language != "auto"):
        raise typer.BadParameter("--model and --language go with --cut")

    def cut_up(corpus: Corpus) -> Corpus:
        from asrkit.formats.lines import text_encoding
        from asrkit.stages.cut import cut_long_recordings

        options = AlignOptions(lexicon, language, device=device)
        with text_encoding(None):  # a model's own files are UTF-8
            return cut_long_recordings(corpus, model or DEFAULT_ALIGNMENT_MODEL, options, channel)

    _prepare(context, lambda: cut_up(read_folder(source)) if cut else read_folder(source))


@app.command(epilog="Example: asrkit prep table clips.csv exp/mine --column text=ipa")
def table(
    context: typer.Context,
    source: Source,
    exp: Exp,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="ROLE=NAME", help=f"The column for one of: {', '.join(COLUMN_ROLES)}. Repeatable."),
    ] = None,
    audio_root: Annotated[
        Path | None,
        Option(metavar="DIR", resolve_path=True, help="Where audio paths count from.", show_default="beside the table"),
    ] = None,
    set_name: TargetSet = None,
    split_by: SplitBy = None,
    dev_list: DevList = None,
    test_list: TestList = None,
    lexicon: LexiconFile = None,
    units: UnitsFile = None,
    noise: NoiseFile = None,
    channel: Channel = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """CSV, TSV or JSON Lines, or a Common Voice or Hugging Face audio folder."""
    from asrkit.corpora.table import read_table_corpus

    chosen = {}
    for column in columns or ():
        role, equals, name = column.partition("=")
        if role not in COLUMN_ROLES or not equals or (role in ("audio", "text") and not name):
            raise typer.BadParameter(f"--column {column} is not ROLE=NAME with a role of {', '.join(COLUMN_ROLES)}")
        chosen[role] = name
    _prepare(context, lambda: read_table_corpus(source, chosen, audio_root))


@app.command(epilog="Example: asrkit prep kaldi data/train exp/mine --set train")
def kaldi(
    context: typer.Context,
    source: Source,
    exp: Exp,
    allow_commands: Annotated[
        bool, Option("--allow-commands", help="Run the shell commands in wav.scp, which can do anything that you can.")
    ] = False,
    set_name: TargetSet = None,
    split_by: SplitBy = None,
    dev_list: DevList = None,
    test_list: TestList = None,
    lexicon: LexiconFile = None,
    units: UnitsFile = None,
    noise: NoiseFile = None,
    channel: Channel = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """A Kaldi data directory: wav.scp and text, with utt2spk and segments if it has them."""
    from asrkit.corpora.kaldi import read_kaldi
    from asrkit.experiment import Experiment

    _prepare(context, lambda: read_kaldi(source, Experiment(exp).command_output if allow_commands else None))


@app.command(epilog="Example: asrkit prep textgrid sessions exp/mine --tier ipa")
def textgrid(
    context: typer.Context,
    source: Source,
    exp: Exp,
    tiers: Tiers = None,
    speaker_tier: SpeakerTier = None,
    set_name: TargetSet = None,
    split_by: SplitBy = None,
    dev_list: DevList = None,
    test_list: TestList = None,
    lexicon: LexiconFile = None,
    units: UnitsFile = None,
    noise: NoiseFile = None,
    channel: Channel = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """Recordings with Praat TextGrids: each labelled interval of a tier is an utterance."""
    from asrkit.corpora.tiers import read_textgrids

    _prepare(context, lambda: read_textgrids(source, tiers or (), speaker_tier))


@app.command(epilog="Example: asrkit prep elan sessions exp/mine --tier 'tx@*'")
def elan(
    context: typer.Context,
    source: Source,
    exp: Exp,
    tiers: Tiers = None,
    speaker_tier: SpeakerTier = None,
    set_name: TargetSet = None,
    split_by: SplitBy = None,
    dev_list: DevList = None,
    test_list: TestList = None,
    lexicon: LexiconFile = None,
    units: UnitsFile = None,
    noise: NoiseFile = None,
    channel: Channel = None,
    encoding: Encoding = None,
    drop_bad: DropBad = False,
    as_json: AsJson = False,
) -> None:
    """Recordings with ELAN files: each annotation of a tier is an utterance."""
    from asrkit.corpora.tiers import read_elan

    _prepare(context, lambda: read_elan(source, tiers or (), speaker_tier))


@app.command(epilog="Example: asrkit prep demo exp/demo")
def demo(exp: Exp, as_json: AsJson = False) -> None:
    """The small synthetic corpus that comes with asrkit."""
    from asrkit.corpora.timit import read_timit
    from asrkit.stages.prep import prepare, unpack_demo

    source = unpack_demo(exp)
    emit_stage(prepare(read_timit(source), source, exp), as_json)


@app.command(epilog="Example: asrkit prep toy exp/toy")
def toy(exp: Exp, as_json: AsJson = False) -> None:
    """Mesnard and Auvolat's toy task: sequences of symbols, with no audio."""
    from asrkit.stages.toy import prepare_toy

    emit_stage(prepare_toy(exp), as_json)
