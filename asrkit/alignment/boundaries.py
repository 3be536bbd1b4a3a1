"""Exact boundaries: Viterbi training on the audio being aligned, and then the median of each boundary's posterior."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch

from asrkit.alignment.passages import Passage, Stretch, passages
from asrkit.alignment.phone_graph import phone_graph
from asrkit.alignment.prior import PARTS, RATE
from asrkit.alignment.sounds import LISTENED_SECONDS, PAUSE, Evidence, SoundModel, as_evidence, listen
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.graph import Integers
from asrkit.ctc.viterbi import viterbi
from asrkit.features.store import Matrix
from asrkit.models.interface import Samples
from asrkit.parallel import ordered_map
from asrkit.recognition.batches import run_in_batches
from asrkit.recognition.recordings import Recording
from asrkit.records import Interval

_BATCH_FRAMES = 60_000  # one model is fitted to so many, or to between a half and one and a half times that
_ENGLISH_ROUNDS, _OTHER_ROUNDS = 2, 5
_OUTSIDE_COST = 10.0  # nats for each frame of a word that is far from where the model heard it
_POSTERIOR_SCALE = 0.14  # neighbouring frames tell much the same, so their scores overstate the evidence
_START_WEIGHT = 0.5
_MOST_SHIFT = 15  # frames from the best path's boundary


class _Alignable:
    def __init__(self, passage: Passage, evidence: Evidence, sounds: SoundModel) -> None:
        self.passage, self.evidence, self.sounds = passage, evidence, sounds
        self.graph, self.parts, self.part_of_state, self.places = phone_graph(passage, sounds)
        self.windows = np.array([place[2:] for place in self.places])[self.graph.positions].T.astype(np.float32)
        self.centres = np.arange(len(evidence.starts), dtype=np.float32)[:, None] + 0.5

    def rough_parts(self) -> Integers:
        parts = np.full(len(self.centres), PAUSE)
        for phone in chain.from_iterable(stretch.rough for stretch in self.passage.stretches):
            start, end = (round(self.passage.frame_at(time)) for time in (phone.start, phone.end))
            frames = np.arange(max(0, start), min(len(parts), end))
            parts[frames] = self.sounds.first_part[phone.label] + np.arange(len(frames)) * PARTS // max(1, len(frames))
        return parts

    def _scores(self) -> Matrix:
        """(frames, states)"""
        scores = self.sounds.scores(self.evidence, self.parts).take(self.part_of_state, axis=1)
        scores -= np.float32(_OUTSIDE_COST) * ((self.centres < self.windows[0]) | (self.centres > self.windows[1]))
        return scores

    def best_parts(self) -> Integers:
        score, states = viterbi(self._scores(), self.graph)
        return self.parts[self.part_of_state[states]] if score > -np.inf else self.rough_parts()

    def _starts(self, scores: Matrix, chosen: Integers, firsts: Integers) -> list[float]:
        """The frame at which each of the chosen positions is as likely begun as not. `firsts` are the best path's."""
        graph, frames = self.graph, len(scores)
        ranks = np.searchsorted(chosen, graph.positions).clip(max=len(chosen) - 1)
        earliest = np.where(chosen[ranks] == graph.positions, firsts[ranks] - _MOST_SHIFT, frames)
        is_near = (self.centres > earliest) & (self.centres < np.append(firsts[1:], frames)[ranks] + _MOST_SHIFT)
        # Summed over a path, these differences leave the log-odds of just the frames where its rank rises.
        gains = -_START_WEIGHT * np.diff(self.evidence.starts, append=np.float32(0))
        scores = np.where(
            is_near, _POSTERIOR_SCALE * scores + np.outer(gains, ranks.astype(np.float32)), np.float32(-np.inf)
        )
        occupancy = forward_backward(scores, graph._replace(weights=graph.weights * _POSTERIOR_SCALE))[1]
        inside = np.add.reduceat(occupancy, np.searchsorted(graph.positions, chosen), axis=1)  # (frames, chosen)
        begun = inside[:, ::-1].cumsum(axis=1)[:, ::-1]
        begun = np.vstack([np.zeros(len(chosen)), begun, np.ones(len(chosen))])
        after, columns = (begun >= 0.5).argmax(axis=0), np.arange(len(chosen))
        low, high = begun[after - 1, columns], begun[after, columns]
        starts: list[float] = (after - 1.5 + (0.5 - low) / (high - low)).clip(0, frames).tolist()
        return starts

    def refine(self) -> None:
        """A passage with too few frames for its phones keeps its rough times."""
        scores = self._scores()
        score, states = viterbi(scores, self.graph)
        if score == -np.inf:
            return
        chosen, firsts = np.unique(self.graph.positions[states], return_index=True)
        bounds = [*self._starts(scores, chosen, firsts), len(scores)]
        times = [(self.passage.first_frame + bound) / self.passage.frames_per_second for bound in bounds]
        for position, start, end in zip(chosen, times, times[1:], strict=False):
            index, phone = self.places[position][:2]
            if phone and index is not None and index in self.passage.core:
                self.passage.stretches[index].refined.append(Interval(phone, start, end))


def _refine_batch(batch: Sequence[tuple[Passage, Evidence]], is_english: bool) -> None:
    stretches = [stretch for passage, _ in batch for stretch in passage.stretches]
    words = {variants for stretch in stretches for variants in stretch.words}
    phones = (phone.label for stretch in stretches for phone in stretch.rough)
    sounds = SoundModel(phones, {phone for variants in words for phone in chain(*variants)}, is_english)
    items, evidence = [_Alignable(*pair, sounds) for pair in batch], [evidence for _, evidence in batch]
    threads = min(len(items), torch.get_num_threads())
    if not sounds.is_english:
        sounds.fit(evidence, [item.rough_parts() for item in items])
    for _ in range(_ENGLISH_ROUNDS if sounds.is_english else _OTHER_ROUNDS):
        sounds.fit(evidence, list(ordered_map(_Alignable.best_parts, items, threads)))
    list(ordered_map(_Alignable.refine, items, threads))


def refined[Item](items: Iterable[tuple[Item, Recording, Sequence[Stretch]]], is_english: bool) -> Iterator[Item]:
    """Each item in order, once its stretches have their refined phones."""

    def waveforms() -> Iterator[tuple[Passage | Item, Samples]]:
        for item, recording, stretches in items:
            yield from passages(stretches, recording) if stretches else ()
            yield item, np.empty(0, np.float32)

    def finish(entries: Sequence[tuple[Passage | Item, Matrix]]) -> Iterator[Item]:
        if batch := [(tag, as_evidence(rows)) for tag, rows in entries if isinstance(tag, Passage)]:
            _refine_batch(batch, is_english)
        yield from (tag for tag, _ in entries if not isinstance(tag, Passage))

    held, frames, ready = [], 0, 0
    for entry in run_in_batches(listen, waveforms(), LISTENED_SECONDS * RATE, torch.device("cpu")):
        held.append(entry)
        frames += len(entry[1])
        if frames <= _BATCH_FRAMES:
            ready = len(held)
        elif frames > 1.5 * _BATCH_FRAMES:  # only now is it sure that what is left will not be too little
            yield from finish(held[:ready])
            held = held[ready:]
            frames = sum(len(rows) for _, rows in held)
    yield from finish(held)
