"""The `transcribe` command."""

from pathlib import Path
from typing import Any, Unpack

from click import UsageError, argument, command, option

from asrkit.cli import options
from asrkit.cli.options import examples, one_of
from asrkit.cli.output import emit
from asrkit.cli.search_options import Search, check_weights, search_options
from asrkit.errors import raise_problems
from asrkit.records import DEFAULT_MODEL, OutputFormat, Precision
lazy from asrkit.console import inform
lazy from asrkit.corpora.files import as_id
lazy from asrkit.recognition.recognizer import Recognizer
lazy from asrkit.stages.transcribe import gathered, guarded_files, output_file, transcripts, write_transcript

_ONE_RECORDING = {"srt", "vtt", "textgrid", "eaf"}


@command(epilog=examples("transcribe talk.mp3", "transcribe recordings/ --format srt -o subtitles"))
@argument("audio", type=options.PATH, nargs=-1, required=True, help="Files, folders, or - for standard input.")
@option(
    "--model",
    type=options.NAME_OR_PATH,
    default=DEFAULT_MODEL,
    metavar="M",
    help="A Hugging Face id, or a model or experiment directory. The default is English: 2.4 GB, CC BY 4.0.",
)
@option(
    "--format",
    "formats",
    type=one_of(OutputFormat),
    multiple=True,
    default=["txt"],
    help="With -o, repeat it for more.",
)
@options.output(metavar="DIR", help="Write DIR/STEM.FORMAT.", show_default="print")
@options.overwrite_files
@options.channel
@search_options(lm_weight="0.3", word_bonus="0")
@options.device
@options.precision
@options.as_json
def transcribe(
    audio: tuple[Path, ...],
    model: str,
    formats: tuple[OutputFormat, ...],
    output: Path | None,
    overwrite: bool,
    channel: int | None,
    device: str,
    precision: Precision,
    as_json: bool,
    **search: Unpack[Search],
) -> None:
    """Transcribe recordings of any length, with word times."""
    check_weights(search)
    forms = list(dict.fromkeys(formats))
    with gathered(audio) as (sources, problems):
        if not output and (len(forms) > 1 or (len(sources) > 1 and _ONE_RECORDING.intersection(forms))):
            raise UsageError("that makes several files, so give -o DIR")
        if not any(source.audio.exists() for source in sources):  # before a model is fetched in vain
            raise_problems([*problems, *(f"{source.shown}: there is no such audio file" for source in sources)])
        if output:
            raise_problems([] if overwrite else guarded_files(sources, output, forms))
            output.mkdir(parents=True, exist_ok=True)
        given: dict[str, Any] = {name: value for name, value in search.items() if value is not None}
        recognizer = Recognizer(model, device=device, precision=precision, **given)
        done = []
        for source, transcript in transcripts(recognizer, sources, channel):
            if transcript.error:
                problems.append(transcript.error)
                continue
            done.append(transcript.as_dict() if as_json else {})
            for form in forms:
                content = transcript.formatted(form, as_id(source.name), output)
                if output:
                    write_transcript(output_file(output, source, form), content, overwrite)
                elif not as_json:
                    print(f"{as_id(source.name)} " * (form == "txt" and len(sources) > 1) + content, end="", flush=True)
    if as_json:
        shown, directory = recognizer.location.shown, output and str(output.resolve())
        emit({"model": shown, "output": directory, "transcripts": done, "errors": problems}, (), as_json)
    if output or problems:
        inform(f"Transcribed {len(done)} of {len(sources)} recordings{f' into {output.resolve()}' if output else ''}.")
    raise_problems(problems)
