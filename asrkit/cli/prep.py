"""`asrkit prep`, with a subcommand for each kind of source."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from asrkit.cli.options import DEFAULT_DEVICE, AsJson, Device, Exp, Language
from asrkit.cli.output import emit_stage
from asrkit.records import DEFAULT_ALIGNMENT_MODEL, AlignOptions, Corpus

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


def _prepare(
    corpus: Corpus, source: Path, exp: Path, set_name: str | None, lexicon: Path | None, as_json: bool
) -> None:
    from asrkit.stages.prep import prepare

    emit_stage(prepare(corpus, source, exp, set_name, lexicon), as_json)


@app.command(epilog="Example: asrkit prep timit /corpora/TIMIT exp/timit")
def timit(
    source: Source,
    exp: Exp,
    phones: Annotated[Literal["48", "61"], Option(help="The phones to train on. Scoring folds either to 39.")] = "48",
    set_name: OnlySet = None,
    as_json: AsJson = False,
) -> None:
    """TIMIT or a part of it, by Kaldi's protocol."""
    from asrkit.corpora.timit import read_timit

    _prepare(read_timit(source, int(phones)), source, exp, set_name, None, as_json)


@app.command(epilog="Example: asrkit prep sphinx /corpora/an4 exp/an4")
def sphinx(source: Source, exp: Exp, set_name: OnlySet = None, as_json: AsJson = False) -> None:
    """A Sphinx database such as AN4, with its lexicon."""
    from asrkit.corpora.sphinx import read_sphinx

    _prepare(read_sphinx(source), source, exp, set_name, None, as_json)


@app.command(epilog="Example: asrkit prep folder recordings exp/mine")
def folder(
    source: Source,
    exp: Exp,
    set_name: TargetSet = None,
    lexicon: LexiconFile = None,
    cut: Annotated[
        bool, Option("--cut", help="Cut long recordings into utterances by alignment, leaving out doubtful ones.")
    ] = False,
    model: Annotated[
        str | None, Option("--model", metavar="M", help="The model for --cut.", show_default=DEFAULT_ALIGNMENT_MODEL)
    ] = None,
    language: Language = "auto",
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Audio files, each with a .txt or .lab transcript of the same name."""
    from asrkit.corpora.folder import read_folder

    if not cut and (model or language != "auto"):
        raise typer.BadParameter("--model and --language go with --cut")
    corpus = read_folder(source)
    if cut:
        from asrkit.stages.cut import cut_long_recordings

        options = AlignOptions(lexicon, language, device=device)
        corpus = cut_long_recordings(corpus, model or DEFAULT_ALIGNMENT_MODEL, options)
    _prepare(corpus, source, exp, set_name, lexicon, as_json)


@app.command(epilog="Example: asrkit prep kaldi data/train exp/mine --set train")
def kaldi(
    source: Source, exp: Exp, set_name: TargetSet = None, lexicon: LexiconFile = None, as_json: AsJson = False
) -> None:
    """A Kaldi data directory: wav.scp and text, with utt2spk and segments if it has them."""
    from asrkit.corpora.kaldi import read_kaldi

    _prepare(read_kaldi(source), source, exp, set_name, lexicon, as_json)


@app.command(epilog="Example: asrkit prep demo exp/demo")
def demo(exp: Exp, as_json: AsJson = False) -> None:
    """The small synthetic corpus that comes with asrkit."""
    from asrkit.corpora.timit import read_timit
    from asrkit.stages.prep import unpack_demo

    source = unpack_demo(exp)
    _prepare(read_timit(source), source, exp, None, None, as_json)


@app.command(epilog="Example: asrkit prep toy exp/toy")
def toy(exp: Exp, as_json: AsJson = False) -> None:
    """Mesnard and Auvolat's toy task: sequences of symbols, with no audio."""
    from asrkit.stages.toy import prepare_toy

    emit_stage(prepare_toy(exp), as_json)
