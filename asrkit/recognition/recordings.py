"""A model's scores for recordings of any length, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from asrkit.errors import AsrkitError
from asrkit.features.resampling import rate_ratio, resample_blocks
from asrkit.features.store import Matrix
from asrkit.formats.audio import audio_length, read_blocks
from asrkit.models.interface import Samples, SpeechModel
from asrkit.recognition.batches import run_in_batches
from asrkit.recognition.seams import Scores, joined
from asrkit.recognition.windows import cut_windows
from asrkit.records import Segment, Utterance

_UNHEARD = -20.0  # the log-probability of a label in silence, which alignment may still have to pay


@dataclass(eq=False)
class Recording:
    """A file, or a part of one. Reading it fills in the later fields."""

    audio: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # from 1; None for all of them, mixed
    seconds: float = 0.0
    stretch: float = 1.0  # its seconds for each of the model's; not 1 only if its rate could not be converted exactly
    error: AsrkitError | None = None

    @classmethod
    def of(cls, utterance: Utterance) -> Recording:
        _, start, end = utterance.segment or Segment("", 0.0, None)
        return cls(utterance.audio, start, end, utterance.channel)

    def blocks(self, rate: int) -> Iterator[Samples]:
        own_rate = audio_length(self.audio)[1]
        self.stretch = float(rate / (own_rate * rate_ratio(own_rate, rate)))

        def counted() -> Iterator[Samples]:
            samples = 0
            for block in read_blocks(self.audio, self.start, self.end, self.channel):
                samples += len(block)
                self.seconds = samples / own_rate
                yield block

        return counted() if own_rate == rate else resample_blocks(counted(), own_rate, rate)


def score_recordings(
    model: SpeechModel, recordings: Iterable[Recording]
) -> Iterator[tuple[Recording, Iterator[Scores]]]:
    """Each recording in order, with its scores in pieces. There are none for silence.

    A recording's length and any error are known once its pieces have been taken.
    """
    rate, hop = model.sample_rate, round(model.frame_shift * model.sample_rate)

    def windows() -> Iterator[tuple[tuple[Recording, int, bool], Samples]]:
        for recording in recordings:
            yield (recording, 0, False), np.empty(0, np.float32)  # so that it appears even with no window
            try:
                for window in cut_windows(recording.blocks(rate), rate, hop, model.window_seconds):
                    yield (recording, window.start // hop, window.overlaps), window.samples
            except AsrkitError as error:
                recording.error = error

    def pieces(group: Iterable[tuple[tuple[Recording, int, bool], Matrix]]) -> Iterator[Scores]:
        for (recording, first, overlaps), log_probs in group:
            if np.isnan(log_probs).any():
                recording.error = AsrkitError(f"{recording.audio}: the model's output is NaN; is the audio damaged?")
            elif len(log_probs):
                yield Scores(first, log_probs, overlaps)

    scored = run_in_batches(model.score_waveforms, windows(), round(model.batch_seconds * rate), model.device)
    for recording, group in groupby(scored, key=lambda item: item[0][0]):
        yield recording, joined(pieces(group), model)


def as_one_matrix(
    pieces: Iterable[Scores],
    model: SpeechModel,
    dtype: DTypeLike = np.float32,
    on_progress: Callable[[float], None] = lambda seconds: None,
) -> Matrix:
    """Silence between the pieces is blank, and a pause always parts words."""
    topology, alphabet, end = model.topology, model.units.alphabet, 0
    is_filler = topology.label_of_column == topology.blank
    rows: list[Matrix] = []
    for piece in pieces:
        stretch = np.full((piece.end - end, topology.outputs), _UNHEARD, dtype)
        stretch[:, is_filler] = 0
        stretch[piece.first - end :] = piece.log_probs
        if rows and not piece.continues and alphabet.boundary in alphabet.ids:
            stretch[0, is_filler] = np.log(0.4)
            stretch[0, topology.columns[alphabet.ids[alphabet.boundary], 0]] = np.log(0.6)
        rows.append(stretch)
        on_progress(len(stretch) * model.frame_shift)
        end = piece.end
    return np.concatenate(rows) if rows else np.empty((0, topology.outputs), dtype)
