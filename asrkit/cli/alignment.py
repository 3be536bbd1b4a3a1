"""The `align` command."""

from pathlib import Path

from click import UsageError, command, option

from asrkit.cli import options
from asrkit.cli.options import examples
from asrkit.cli.output import emit, emit_stage
from asrkit.errors import AsrkitError
from asrkit.records import DEFAULT_ALIGNMENT_MODEL, MISMATCH_ADVICE, AlignOptions
from asrkit.shards import Shard
lazy from asrkit.stages.align import align as align_set
lazy from asrkit.stages.align_recording import FORMATS, align_recording

_SUFFIXES = ".json, .TextGrid, .eaf, .ctm, .srt or .vtt"


@command(epilog=examples("align --audio talk.mp3 --text talk.txt -o talk.TextGrid", "align exp/timit"))
@options.optional_exp
@options.set_name
@options.file("--audio", help="One recording of any length, in place of EXP.")
@options.file("--text", help="Its transcript, as written.")
@options.output(
    "outputs",
    multiple=True,
    metavar="OUT",
    help=f"With --audio: a {_SUFFIXES} file. Repeat it for more.",
    show_default="print JSON",
)
@options.overwrite_files
@options.channel
@options.encoding
@option(
    "--model",
    type=options.NAME_OR_PATH,
    metavar="M",
    help="A model's name in EXP, a model or experiment directory, a Hugging Face id, or builtin, which is quicker and "
    "needs no download, but misses more mismatches.",
    show_default=f"the one trained last, or else {DEFAULT_ALIGNMENT_MODEL}: English, 0.4 GB",
)
@options.file("--lexicon", help="Pronunciations.", show_default="EXP's, or CMUdict for English")
@options.language
@option("--complete", is_flag=True, help="The text is exactly what was said: time every word.")
@option("--plain", is_flag=True, help="Only the model's best path, in its own units, as training needs.")
@options.shard
@options.device
@options.as_json
def align(
    exp: Path | None,
    set_name: str,
    audio: Path | None,
    text: Path | None,
    outputs: tuple[Path, ...],
    overwrite: bool,
    channel: int | None,
    encoding: str | None,
    model: str | None,
    lexicon: Path | None,
    language: str,
    complete: bool,
    plain: bool,
    shard: Shard | None,
    device: str,
    as_json: bool,
) -> None:
    """Find the times of words and phones. It takes a set, or one recording with its text."""
    settings = AlignOptions(lexicon, language, complete, plain, device)
    if exp and not (audio or text or outputs or overwrite or channel or encoding):
        emit_stage(align_set(exp, set_name, model, settings, shard), as_json)
        return
    if exp or shard or not (audio and text):
        raise UsageError("give either EXP, or --audio and --text, each with its own options")
    if unknown := [path for path in outputs if path.suffix[1:].lower() not in FORMATS]:
        raise UsageError(f"{unknown[0]} must end in {_SUFFIXES}")
    model = model or DEFAULT_ALIGNMENT_MODEL
    result = align_recording(audio, text, outputs, model, settings, overwrite, channel, encoding)
    written = [str(path.resolve()) for path in outputs]
    lines = [f"Aligned {len(result.word_intervals)} of {len(result.words)} words."]
    lines += [f"Wrote {path}" for path in written]
    if as_json or result.matches or not written:
        emit({"output": written[0], **result.as_dict()} if written else result.as_dict(), lines, as_json or not written)
    if not result.matches:
        raise AsrkitError(f"{text} does not match the speech in {audio}. {MISMATCH_ADVICE}")
