"""From a synthesiser's phone times to the alignment prior's classes, a millisecond at a time."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrkit.alignment.prior import FIRST_CLASS, PARTS, RATE, STOPS, VOWELS

SAMPLES_A_MILLISECOND = RATE // 1000
SONORANTS, NASALS = VOWELS | set("lrwy"), {"m", "n", "ng"}
FRICATIVES = set("s sh z zh f th v dh".split())
BAND_EDGES = [1, 5, 10, 20, 35, 50]  # hundreds of hertz
MOST_MOVE = 25  # milliseconds
LEAST_BURST = 0.8  # rise in log power


class Labelled(NamedTuple):
    voice: str
    samples: np.ndarray
    classes: np.ndarray  # (milliseconds,)
    segments: np.ndarray  # (milliseconds,) a number for each phone, and 0 in pauses
    names: list[str]
    ends: list[int]  # milliseconds


def band_rises(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(milliseconds, bands): the mean log power just after, less that just before, over 6 ms and over 10."""
    frames = sliding_window_view(np.pad(samples, 80), 160)[::SAMPLES_A_MILLISECOND] * np.hanning(160)
    bands = np.log(np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, BAND_EDGES, axis=1) + 1e-5)

    def rise(span: int) -> np.ndarray:
        sums = np.pad(bands, ((span, span), (0, 0)), "edge").cumsum(axis=0)
        return (sums[2 * span :] - 2 * sums[span:-span] + sums[: -2 * span]) / span

    return rise(6), rise(10)


def landmark(before: str, after: str) -> list[float] | None:
    """Weights for the bands' rises that mark this boundary in a spectrogram, if anything does."""
    if before in SONORANTS | NASALS and after in FRICATIVES | STOPS:  # voicing dies, and the formants with it
        return [-1, -1, *[-0.5 * (before in SONORANTS)] * 2, 0, 0]
    if before in FRICATIVES | (STOPS - set("bdg")) and after in SONORANTS | NASALS:  # voicing starts
        return [1, 1, 0, 0, 0, 0]
    if before in SONORANTS and after in NASALS:
        return [0, -1, -1, -1, -1, 0]
    if before in NASALS and after in SONORANTS:
        return [0, 1, 1, 1, 1, 0]
    if before in FRICATIVES and after in STOPS:
        return [0, 0, 0, -1, -1, -1]
    return [1] * 6 if before == "pau" and after not in STOPS else None


def labelled(voice: str, samples: np.ndarray, phones: list) -> Labelled:
    """The synthesisers' own times are up to 25 ms off, each in its own way, so they move to the nearest landmark."""
    quick, slow = band_rises(samples)
    names, ends = [name for _, _, name in phones], [end // SAMPLES_A_MILLISECOND for _, end, _ in phones]
    for index in range(len(names) - 1):
        start, end, next_end = ends[index - 1] if index else 0, ends[index], ends[index + 1]
        times = np.arange(max(end - MOST_MOVE, (start + end) // 2 + 1), min(end + MOST_MOVE, (end + next_end) // 2))
        if (weights := landmark(*names[index : index + 2])) and len(times):
            ends[index] = times[(slow[times] @ weights * np.exp(-(((times - end) / MOST_MOVE) ** 2) / 2)).argmax()]

    classes, segments = np.zeros((2, len(slow) + 1), np.int16)
    bursts = quick[:, 2:].mean(axis=1)
    for index, (name, start, end) in enumerate(zip(names, [0, *ends], ends, strict=False)):
        if name == "pau" or end - start < PARTS:
            continue
        bounds = [start + part * (end - start) // PARTS for part in range(PARTS + 1)]
        if name in STOPS:
            burst = (earliest := start + (end - start) // 5) + bursts[earliest:end].argmax()
            if bursts[burst] > LEAST_BURST:
                bounds[1:3] = (start + burst) // 2, burst
            if names[index - 1] == "pau":
                bounds[:3] = [min(bounds[2], end - 12)] * 3
        for part in range(PARTS):
            classes[bounds[part] : bounds[part + 1]] = FIRST_CLASS[name] + part
        segments[bounds[0] : end] = index + 1
    return Labelled(voice, samples.astype(np.float32), classes, segments, names, ends)
