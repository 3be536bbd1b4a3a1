"""`Recognizer`: from audio files to timed words."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from asrkit.devices import choose_device
from asrkit.errors import raise_problems
from asrkit.experiment import find_lm, find_model
from asrkit.models.opening import open_model
from asrkit.recognition.recordings import Recording, score_recordings
from asrkit.recognition.search_options import SearchOptions, new_decoder
from asrkit.recognition.timing import in_milliseconds
from asrkit.recognition.transcript import TimedWord, Transcript
from asrkit.recognition.words import decode_pieces
from asrkit.records import DEFAULT_MODEL, Interval, Precision
from asrkit.text.alphabet import case_of

FilePath = str | os.PathLike[str]


def _on_its_clock(words: Iterable[Interval], recording: Recording) -> Iterator[TimedWord]:
    scaled = [word._replace(start=word.start * recording.stretch, end=word.end * recording.stretch) for word in words]
    for word, start, end, confidence in in_milliseconds(scaled, recording.seconds):
        yield TimedWord(word, start, end, round(confidence or 0.0, 3))


class Recognizer:
    """A model, loaded once, with its search. docs/api.md describes the arguments."""

    def __init__(
        self,
        model: FilePath = DEFAULT_MODEL,
        *,
        device: str = "auto",
        precision: Precision = "auto",
        beam: int | None = None,
        lm: FilePath | None = None,
        lexicon: FilePath | None = None,
        hotwords: os.PathLike[str] | Iterable[str] = (),
        lm_weight: float | None = None,
        word_bonus: float | None = None,
        hotword_bonus: float | None = None,
    ) -> None:
        chosen = choose_device(device)
        self.location = find_model(os.fspath(model))
        options = SearchOptions(
            beam,
            None if lm is None else str(find_lm(os.fspath(lm), self.location.experiment)),
            None if lexicon is None else Path(lexicon).resolve(strict=True),
            Path(hotwords).resolve(strict=True) if isinstance(hotwords, os.PathLike) else None,
            lm_weight,
            word_bonus,
            hotword_bonus,
        )
        self.model = open_model(self.location.published or self.location.directory, chosen, precision)
        units = self.model.units
        phrases = () if isinstance(hotwords, os.PathLike) else [hotwords] if isinstance(hotwords, str) else hotwords
        self._decoder = new_decoder(
            self.model, options, case_of(units.alphabet.letters * (units.kind != "phones")), phrases
        )

    def transcribe_each(
        self,
        paths: Iterable[FilePath],
        on_progress: Callable[[float], None] = lambda seconds: None,
        channel: int | None = None,
    ) -> Iterator[Transcript]:
        """Transcripts in order, as they are ready. A file that cannot be read gives one with its `error`."""
        recordings = (Recording(Path(path), channel=channel) for path in paths)
        for recording, pieces in score_recordings(self.model, recordings):
            words: list[Interval] = []
            reported = 0.0
            for passage in filter(None, decode_pieces(pieces, self.model, self._decoder)):
                words += passage
                on_progress(passage[-1].end - reported)
                reported = passage[-1].end
            on_progress(recording.seconds - reported)
            if recording.error:
                yield Transcript(str(recording.audio), 0.0, [], str(recording.error))
            else:
                yield Transcript(str(recording.audio), recording.seconds, list(_on_its_clock(words, recording)))

    def transcribe(self, paths: FilePath | Iterable[FilePath], channel: int | None = None) -> list[Transcript]:
        """One transcript a path. If any file cannot be read, an AsrkitError names them all."""
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        transcripts = list(self.transcribe_each(listed, channel=channel))
        raise_problems(transcript.error for transcript in transcripts if transcript.error)
        return transcripts
