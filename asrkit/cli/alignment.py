"""The `align` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from asrkit.cli.options import (
    DEFAULT_DEVICE,
    DEFAULT_SET,
    AsJson,
    Channel,
    Device,
    Encoding,
    Language,
    OneShard,
    OptionalExp,
    SetName,
    examples,
)
from asrkit.cli.output import emit, emit_stage
from asrkit.errors import AsrkitError
from asrkit.records import DEFAULT_ALIGNMENT_MODEL, MISMATCH_ADVICE, AlignOptions
lazy from asrkit.stages.align import align as align_set
lazy from asrkit.stages.align_recording import FORMATS, align_recording

app = typer.Typer()


@app.command(epilog=examples("align --audio talk.mp3 --text talk.txt -o talk.TextGrid", "align exp/timit"))
def align(
    exp: OptionalExp = None,
    set_name: SetName = DEFAULT_SET,
    audio: Annotated[Path | None, Option(metavar="FILE", help="One recording of any length, in place of EXP.")] = None,
    text: Annotated[Path | None, Option(metavar="FILE", help="Its transcript, as written.")] = None,
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="With --audio: a .json, .TextGrid, .eaf, .ctm, .srt or .vtt file. Repeat it for more.",
            show_default="print JSON",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT, and keep no copy.")] = False,
    channel: Channel = None,
    encoding: Encoding = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="M",
            help="A model's name in EXP, a model or experiment directory, a Hugging Face id, or builtin, which is "
            "quicker and needs no download, but misses more mismatches.",
            show_default=f"the one trained last, or else {DEFAULT_ALIGNMENT_MODEL}: English, 0.4 GB",
        ),
    ] = None,
    lexicon: Annotated[
        Path | None, Option(metavar="FILE", help="Pronunciations.", show_default="EXP's, or CMUdict for English")
    ] = None,
    language: Language = "auto",
    complete: Annotated[bool, Option("--complete", help="The text is exactly what was said: time every word.")] = False,
    plain: Annotated[
        bool, Option("--plain", help="Only the model's best path, in its own units, as training needs.")
    ] = False,
    shard: OneShard = None,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Find the times of words and phones. It takes a set, or one recording with its text."""
    options = AlignOptions(lexicon, language, complete, plain, device)
    if exp and not (audio or text or outputs or overwrite or channel or encoding):
        emit_stage(align_set(exp, set_name, model, options, shard), as_json)
        return
    if exp or shard or not (audio and text):
        raise typer.BadParameter("give either EXP, or --audio and --text, each with its own options")
    if unknown := [path for path in outputs or () if path.suffix[1:].lower() not in FORMATS]:
        raise typer.BadParameter(f"{unknown[0]} must end in .json, .TextGrid, .eaf, .ctm, .srt or .vtt")
    model = model or DEFAULT_ALIGNMENT_MODEL
    result = align_recording(audio, text, outputs or (), model, options, overwrite, channel, encoding)
    written = [str(path.resolve()) for path in outputs or ()]
    lines = [f"Aligned {len(result.word_intervals)} of {len(result.words)} words."]
    lines += [f"Wrote {path}" for path in written]
    if as_json or result.matches or not written:
        emit({"output": written[0], **result.as_dict()} if written else result.as_dict(), lines, as_json or not written)
    if not result.matches:
        raise AsrkitError(f"{text} does not match the speech in {audio}. {MISMATCH_ADVICE}")
