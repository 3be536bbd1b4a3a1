"""Plots of one utterance, all against time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.features.mel import mel_edges, to_mel
from asrkit.records import Interval
from asrkit.report.drawing import GREY, colour, new_figure, shown
from asrkit.report.inspection import Curves, Inspection, Trellis

MOST_NAMES = 120  # along one axis; more would overprint
_MOST_CURVES = 64
_FLAT = 0.015  # a curve under this height is not drawn
_MOST_VECTOR_POINTS = 5000  # in one panel; more become pixels, which bounds the file
_ENVELOPE_POINTS = 1200


def _time_axis(axes: Axes, utterance: Inspection) -> None:
    axes.set(xlim=(0, utterance.seconds), xlabel="input symbols" if utterance.is_symbols else "seconds")
    if utterance.is_symbols:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds * FRAMES_PER_SECOND:.0f}"))


def _draw_waveform(axes: Axes, samples: NDArray[np.float32], seconds: float) -> None:
    starts = np.arange(0, len(samples), max(1, len(samples) // _ENVELOPE_POINTS))
    lows, highs = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    axes.fill_between(starts * seconds / len(samples), lows, highs, color="#334155", linewidth=0.3)
    axes.set(yticks=[], ylabel="waveform")


def _draw_input(axes: Axes, utterance: Inspection) -> None:
    frames, bands = utterance.picture.shape
    start = (utterance.seconds - frames / FRAMES_PER_SECOND) / 2  # snipping the edges loses a little at each end
    extent = (start, utterance.seconds - start, -0.5, bands - 0.5)
    quietest = float(np.percentile(utterance.picture, 20))
    axes.imshow(
        utterance.picture.T, "Greys", aspect="auto", origin="lower", extent=extent, vmin=quietest, interpolation="none"
    )
    if utterance.is_symbols:
        axes.set(yticks=range(bands), ylabel="symbol")
    else:
        marks = [hertz for hertz in (500, 1000, 2000, 4000, 8000) if hertz < utterance.sample_rate / 2]
        places = np.interp(to_mel(np.array(marks)), mel_edges(utterance.sample_rate, bands)[1:-1], np.arange(bands))
        axes.set_yticks(places, [f"{hertz / 1000:g}" for hertz in marks])
        axes.set_ylabel("kHz")


def _draw_boundaries(axes: Axes, intervals: Sequence[Interval], alpha: float) -> None:
    times = sorted({time for interval in intervals for time in (interval.start, interval.end)})
    axes.vlines(times, 0, 1, transform=axes.get_xaxis_transform(), color=GREY, linewidth=0.5, alpha=alpha)


def _draw_tier(axes: Axes, name: str, intervals: Sequence[Interval], seconds: float) -> None:
    _draw_boundaries(axes, intervals, alpha=1)
    for interval in intervals if len(intervals) <= MOST_NAMES else ():
        fits = (interval.end - interval.start) / seconds > 0.0065 * len(interval.label)
        middle, rotation = (interval.start + interval.end) / 2, 0 if fits else 90
        axes.text(middle, 0.5, shown(interval.label), ha="center", va="center", size=7, rotation=rotation, clip_on=True)
    axes.set(yticks=[], ylim=(0, 1))
    axes.set_ylabel(name, rotation=0, ha="right", va="center")


def _without_flat_stretches(times: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    raised = np.pad(np.abs(values) > _FLAT, 1)
    return np.column_stack([times, np.where(raised[:-2] | raised[1:-1] | raised[2:], values, np.nan)])


def _draw_curves(axes: Axes, curves: Curves) -> None:
    """A colour a label, and the blank dashed."""
    heights = np.abs(curves.values).max(axis=0)
    labels = [
        label for label in np.argsort(-heights)[:_MOST_CURVES] if label != curves.blank and heights[label] > _FLAT
    ]
    if heights[curves.blank]:
        axes.plot(curves.centres, curves.values[:, curves.blank], "--", color=GREY, linewidth=0.7)
    lines = [_without_flat_stretches(curves.centres, curves.values[:, label]) for label in labels]
    crowded = sum(np.isfinite(line[:, 1]).sum() for line in lines) > _MOST_VECTOR_POINTS
    axes.add_collection(LineCollection(lines, colors=list(map(colour, labels)), linewidths=1.1, rasterized=crowded))


def _name_peaks(axes: Axes, curves: Curves, seconds: float) -> None:
    winners = curves.values.argmax(axis=1)
    runs = np.split(np.arange(len(winners)), np.flatnonzero(np.diff(winners)) + 1)
    peaks = [(curves.centres[run].mean(), winners[run[0]]) for run in runs if winners[run[0]] != curves.blank]
    row_ends = [-1.0, -1.0]  # a name goes on a second row if the first is taken there
    for time, label in peaks if len(peaks) <= MOST_NAMES else ():
        name = shown(curves.tokens[label])
        half_width = seconds * (0.0033 * len(name) + 0.001)
        row = int(time - half_width < row_ends[0] and row_ends[1] < row_ends[0])
        row_ends[row] = time + half_width
        axes.text(time, 1.04 + 0.14 * row, name, ha="center", size=7.5, color=colour(label), in_layout=False)


def outputs_plot(utterance: Inspection) -> Figure:
    """The input, the reference times, and each model's outputs."""
    has_waveform, has_picture = utterance.samples is not None, len(utterance.picture) > 0
    heights = [0.7] * has_waveform + [1.5] * has_picture + [0.3] * len(utterance.references)
    heights += [1.4] * len(utterance.outputs)
    figure = new_figure(sum(heights) + 0.5 + 0.25 * len(utterance.outputs))
    panels = iter(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
    if utterance.samples is not None:
        _draw_waveform(next(panels), utterance.samples, utterance.seconds)
    if has_picture:
        _draw_input(next(panels), utterance)
    for name, intervals in utterance.references.items():
        _draw_tier(next(panels), name, intervals, utterance.seconds)
    for curves, axes in zip(utterance.outputs, panels, strict=True):
        _draw_boundaries(axes, next(iter(utterance.references.values()), []), alpha=0.3)
        _draw_curves(axes, curves)
        _name_peaks(axes, curves, utterance.seconds)
        axes.set(title=curves.title, ylim=(0, 1.32), yticks=[0, 0.5, 1], ylabel="probability")
    for axes in figure.axes[:-1]:
        axes.tick_params(bottom=False)
    _time_axis(figure.axes[-1], utterance)
    return figure


def trellis_plot(utterance: Inspection, trellis: Trellis) -> Figure:
    """Read downwards: a row a state."""
    figure = new_figure(float(np.clip(1.2 + 0.115 * len(trellis.names), 2.5, 9)))
    axes, half = figure.subplots(), trellis.frame_shift / 2
    extent = (trellis.centres[0] - half, trellis.centres[-1] + half, trellis.occupancy.shape[1] - 0.5, -0.5)
    image = axes.imshow(
        trellis.occupancy.T, "Blues", aspect="auto", extent=extent, vmin=0, vmax=1, interpolation="none"
    )
    axes.plot(trellis.centres, trellis.best_path, color=colour(1), linewidth=0.9, label="best path")
    if len(trellis.names) <= 70:
        axes.set_yticks(list(trellis.names), list(map(shown, trellis.names.values())), size=7)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylabel("state")
    axes.legend(loc="upper right")
    figure.colorbar(image, label="occupancy", fraction=0.02, pad=0.01)
    _time_axis(axes, utterance)
    return figure


def error_signal_plot(utterance: Inspection) -> Figure:
    """A row for each point of training: the outputs, and the error signal that they get."""
    figure = new_figure(0.7 + 0.95 * len(utterance.steps))
    grid = figure.subplots(len(utterance.steps), 2, sharex=True, squeeze=False)
    for (left, right), step in zip(grid, utterance.steps, strict=True):
        _draw_curves(left, step.outputs)
        _draw_curves(right, step.error_signal)
        left.set(ylim=(0, 1.05), yticks=[0, 1], ylabel=step.outputs.title)
        right.set(ylim=(-1.05, 1.05), yticks=[-1, 0, 1])
    for top, bottom, title in zip(grid[0], grid[-1], ("Outputs", "Error signal: target minus output"), strict=True):
        top.set_title(title)
        _time_axis(bottom, utterance)
    return figure
