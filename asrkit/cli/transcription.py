"""The `transcribe` command."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast, get_args

import typer
from typer import Argument, Option

from asrkit.cli import search_options as search
from asrkit.cli.options import DEFAULT_DEVICE, AsJson, Channel, Device, NetworkPrecision, examples
from asrkit.console import inform
from asrkit.errors import raise_problems
from asrkit.records import DEFAULT_MODEL, OutputFormat
lazy from asrkit.corpora.files import as_id
lazy from asrkit.recognition.recognizer import Recognizer
lazy from asrkit.stages.transcribe import gathered, guarded_files, output_file, transcripts, write_transcript

app = typer.Typer()

Format = StrEnum("Format", get_args(OutputFormat))  # type: ignore[misc] # typer takes no list of literals
_ONE_RECORDING = {"srt", "vtt", "textgrid", "eaf"}


@app.command(epilog=examples("transcribe talk.mp3", "transcribe recordings/ --format srt -o subtitles"))
def transcribe(
    audio: Annotated[list[Path], Argument(metavar="AUDIO", help="Files, folders, or - for standard input.")],
    model: Annotated[
        str,
        Option(
            "--model",
            metavar="M",
            help="A Hugging Face id, or a model or experiment directory. The default is English: 2.4 GB, CC BY 4.0.",
        ),
    ] = DEFAULT_MODEL,
    formats: Annotated[
        list[Format] | None,
        Option("--format", case_sensitive=False, help="With -o, repeat it for more.", show_default="txt"),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write DIR/STEM.FORMAT.", show_default="print")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in DIR, and keep no copies.")] = False,
    channel: Channel = None,
    beam: search.Beam = None,
    lm: search.Lm = None,
    lexicon: search.Lexicon = None,
    hotwords: search.Hotwords = None,
    lm_weight: Annotated[float | None, search.lm_weight_option("0.3")] = None,
    word_bonus: Annotated[float | None, search.word_bonus_option("0")] = None,
    hotword_bonus: search.HotwordBonus = None,
    device: Device = DEFAULT_DEVICE,
    precision: NetworkPrecision = "auto",
    as_json: AsJson = False,
) -> None:
    """Transcribe recordings of any length, with word times."""
    search.check_weights(lm, lm_weight, hotwords, hotword_bonus)
    forms = cast(list[OutputFormat], list(dict.fromkeys(map(str, formats or ()))) or ["txt"])
    with gathered(audio) as (sources, problems):
        if not output and (len(forms) > 1 or (len(sources) > 1 and _ONE_RECORDING.intersection(forms))):
            raise typer.BadParameter("that makes several files, so give -o DIR")
        if not any(source.audio.exists() for source in sources):  # before a model is fetched in vain
            raise_problems([*problems, *(f"{source.shown}: there is no such audio file" for source in sources)])
        if output:
            raise_problems([] if overwrite else guarded_files(sources, output, forms))
            output.mkdir(parents=True, exist_ok=True)
        weights = {"lm_weight": lm_weight, "word_bonus": word_bonus, "hotword_bonus": hotword_bonus}
        recognizer = Recognizer(
            model,
            device=device,
            precision=precision,
            beam=beam,
            lm=lm,
            lexicon=lexicon,
            hotwords=hotwords or (),
            **weights,
        )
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
        directory = output and str(output.resolve())
        print(
            json.dumps(
                {"model": recognizer.location.shown, "output": directory, "transcripts": done, "errors": problems}
            )
        )
    if output or problems:
        inform(f"Transcribed {len(done)} of {len(sources)} recordings{f' into {output.resolve()}' if output else ''}.")
    raise_problems(problems)
