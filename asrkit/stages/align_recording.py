"""`align --audio --text`: one recording and its transcript, outside any experiment."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from asrkit.console import inform, progress, warn
from asrkit.corpora.files import as_id
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.formats.audio import audio_length
from asrkit.formats.lines import read_text, text_encoding
from asrkit.records import AlignmentFormat, AlignOptions
from asrkit.stages.transcribe import foreign_annotations, gathered, write_transcript
lazy from asrkit.alignment.aligner import Aligner
lazy from asrkit.alignment.result import AlignedText
lazy from asrkit.devices import describe
lazy from asrkit.experiment import ModelLocation

FORMATS = get_args(AlignmentFormat)
_NOT_PLAIN_TEXT = (".srt", ".vtt", ".textgrid", ".eaf", ".ctm", ".json", ".rtf", ".html")


def new_aligner(model: str | ModelLocation, options: AlignOptions) -> Aligner:
    return Aligner(model, **options._asdict())


def announce_language(is_english: bool, options: AlignOptions) -> None:
    if options.plain:
        return
    if options.language != "auto":
        inform(f"Reading the text {'as English' if is_english else 'with no English rules'}.")
    elif is_english:
        inform("Reading the text as English; if it is not, give --language.")
    else:
        inform("The text does not look English, so no English rules are used; if it is, give --language en.")


def warn_of_doubts(result: AlignedText) -> None:
    if result.out_of_lexicon:
        warn(f"{len(result.out_of_lexicon)} words are not in the lexicon: {name_some(result.out_of_lexicon)}")
    if result.unspoken:
        words = [result.words[index].word for index in result.unspoken]
        warn(f"{len(words)} of {len(result.words)} words were not spoken: {name_some(words)}")
    if result.untranscribed:
        times = [f"{start:.1f} to {end:.1f} s" for start, end in result.untranscribed]
        warn(f"the text lacks the speech at {name_some(times)}")


def align_recording(
    audio: Path,
    text_file: Path,
    outputs: Sequence[Path],
    model: str,
    options: AlignOptions,
    overwrite: bool,
    channel: int | None = None,
    encoding: str | None = None,
) -> AlignedText:
    """Nothing is loaded before the files are known to be usable. With a wrong transcript only JSON is written."""
    if text_file.suffix.lower() in _NOT_PLAIN_TEXT:
        raise AsrkitError(f"{text_file}: the transcript must be plain text, or its markup would be taken for words")
    with text_encoding(encoding):
        text = read_text(text_file)
    if not text.strip():
        raise AsrkitError(f"{text_file} is empty; to find out what was said, use `asrkit transcribe`")
    if audio.is_dir():
        raise AsrkitError(
            f"{audio} is a directory; for many recordings, run `asrkit prep folder` and `asrkit align EXP`"
        )
    for output in outputs:
        if output.is_dir() or output.resolve() in (audio.resolve(), text_file.resolve()):
            raise AsrkitError(f"{output} is a directory or an input; give -o another file")
    raise_problems([] if overwrite else foreign_annotations(outputs))
    with gathered([audio]) as ((source,), _):
        samples, rate = audio_length(source.audio)
        for output in outputs:
            output.parent.mkdir(parents=True, exist_ok=True)
        aligner = new_aligner(model, options)
        inform(f"Using the model {aligner.location.shown} on {describe(aligner.model.device)}.")
        with progress("Aligning", samples / rate) as advance:
            (result,) = aligner.align_each([(source.audio, text)], advance, channel)
    result = replace(result, audio=source.shown)
    announce_language(result.is_english, options)
    for output in outputs:
        form = cast(AlignmentFormat, output.suffix[1:].lower())
        if result.matches or form == "json":
            write_transcript(output, result.formatted(form, as_id(source.name), output.parent), overwrite)
    if result.matches:
        warn_of_doubts(result)
    return result
