"""Cutting a recording into windows that a model can hear at once, as it is read. Silence is left out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asrkit.models.interface import Samples

OVERLAP_SECONDS = 2.0  # around a cut that is not in a pause, so that each word is heard whole and with some context
SILENCE_SECONDS = 1.5  # speech never holds its spectrum still for this long
_SILENCE_KEPT = 0.3  # seconds, on each side of the speech
_STEP, _SMOOTHING = 0.02, 10  # seconds between levels, and levels in a running mean
_BAND_EDGES = (100, 500, 1000, 2000, 3500)  # Hz
_STEADY_RATIO = 10 ** (5 / 10)  # between a band's highest and lowest power
_PAUSE_RATIO, _NEARBY = 10 ** (30 / 10), 100  # a pause is this far below the speech within so many steps on each side
_SHORTEST_STEADY, _FAINT = 0.6, 1e-3  # a shorter clip may be one vowel, so it is silent only if it is this faint


class Window(NamedTuple):
    start: int  # in samples of the recording; a multiple of the model's frame shift
    samples: Samples
    overlaps: bool  # the one before it; if not, a pause parts them


def _band_powers(samples: Samples, rate: int) -> NDArray[np.float64]:
    """(steps, bands), each the mean over _SMOOTHING steps from its own on."""
    size = round(_STEP * rate)
    frames = samples[: len(samples) // size * size].reshape(-1, size) * np.hanning(size).astype(np.float32)
    edges = [round(hertz * _STEP) for hertz in _BAND_EDGES if hertz < rate / 2]
    powers = np.add.reduceat(np.square(np.abs(np.fft.rfft(frames)), dtype=np.float64), edges, axis=1)
    smoothed: NDArray[np.float64] = sliding_window_view(powers, _SMOOTHING, axis=0).mean(axis=2)
    return smoothed + 1e-12


def _steady_steps(powers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each step, whether it lies in digital silence, hiss or hum, at any loudness."""
    span = min(len(powers), round(SILENCE_SECONDS / _STEP) - _SMOOTHING)
    stretches = sliding_window_view(np.ascontiguousarray(powers.T), span, axis=1)
    starts = (stretches.max(axis=2) < _STEADY_RATIO * stretches.min(axis=2)).all(axis=0)
    return np.convolve(starts, np.ones(span + _SMOOTHING - 1)) > 0


def _first(flags: NDArray[np.bool_], start: int = 0) -> int:
    """Where it is first true from `start` on, or else its length."""
    return start + int(np.append(flags[start:], True).argmax())


def _plan(samples: Samples, rate: int, longest: int, is_last: bool) -> tuple[int, int]:
    """Where the window that starts here ends, which is 0 in silence, and where to look for the next."""
    size, step, kept = len(samples), round(_STEP * rate), round(_SILENCE_KEPT * rate)
    if size < _SHORTEST_STEADY * rate:
        return size if np.ptp(samples) > 2 * _FAINT else 0, size
    powers = _band_powers(samples, rate)
    steady = _steady_steps(powers)
    if (sound := _first(~steady)) == len(steady) and is_last:
        return 0, size
    if sound * step > 2 * kept:
        return 0, sound * step - kept
    if (silence := _first(steady, sound)) < len(steady) and silence * step + kept <= longest:
        return silence * step + kept, silence * step + kept
    if size <= longest:
        return size, size
    reach = round(OVERLAP_SECONDS * rate / 2)
    latest = min(longest, size - longest // 4) - reach  # the last window is not left tiny
    loudness, earliest = powers.sum(axis=1), latest // 2 // step
    quietest = earliest + int(loudness[earliest : latest // step - _SMOOTHING].argmin())
    cut = (quietest + _SMOOTHING // 2) * step
    sides = loudness[max(0, quietest - _NEARBY) : quietest + 1], loudness[quietest : quietest + _NEARBY]
    if loudness[quietest] * _PAUSE_RATIO < min(side.max() for side in sides):
        return cut, cut
    return cut + reach, cut - reach


def cut_windows(blocks: Iterable[Samples], rate: int, hop: int, seconds: float) -> Iterator[Window]:
    """Windows of at most `seconds`, in order. They are cut in pauses where there are any."""
    longest, source = round(seconds * rate), iter(blocks)
    in_view = longest + longest // 4 + round(SILENCE_SECONDS * rate)
    held, start, overlaps, has_ended = np.empty(0, np.float32), 0, False, False
    while True:
        while len(held) <= in_view and not has_ended:
            has_ended = (block := next(source, None)) is None
            held = held if block is None else np.concatenate([held, block])
        if not len(held):
            return
        end, onward = _plan(held[:in_view], rate, longest, len(held) <= in_view)
        if end:
            yield Window(start, held[:end].copy(), overlaps)
        if onward == len(held):
            return
        overlaps = onward < end
        onward = max(hop, onward // hop * hop)
        held, start = held[onward:], start + onward
