"""Plots of whole models and sets: scores, learning curves and confusions."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from asrkit.records import Summary
from asrkit.report.drawing import COLOURS, GREY, colour, new_figure, shown

MOST_CONFUSED = 30  # tokens on each side of the matrix
_LINE_STYLES = ("-", "--", ":")
_LEGEND_COLUMNS = 5


def scores_plot(systems: Sequence[Summary], set_name: str) -> Figure:
    figure = new_figure(0.9 + 0.28 * len(systems))
    axes = figure.subplots()
    for place, row in enumerate(systems):
        axes.plot(row["interval"], [place, place], color=COLOURS[0], linewidth=2, alpha=0.5)
        axes.plot(row["mean"], place, "o", color=COLOURS[0])
        if len(seeds := [model["error_rate"] for model in row["models"]]) > 1:
            axes.plot(seeds, [place] * len(seeds), "|", color="black", markersize=9)
    axes.set_yticks(range(len(systems)), [f"{shown(row['system'])} ({row['metric'].upper()})" for row in systems])
    axes.set(ylim=(len(systems) - 0.5, -0.5), xlabel=f"error rate on {set_name}, %")
    axes.grid(axis="x", alpha=0.3)
    return figure


def learning_curves(histories: Mapping[str, Sequence[Summary]]) -> Figure:
    panels = {
        "train_loss": "Training loss a label",
        "dev_loss": "Dev loss a label",
        "dev_error_rate": "Dev error rate, %",
        "blank_rate": "Blank rate on dev",
    }
    figure = new_figure(2.9 + 0.2 * (len(histories) // _LEGEND_COLUMNS))
    for axes, (key, title) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for index, rows in enumerate(histories.values()):
            values = np.array([row[key] for row in rows], dtype=np.float64)
            style = _LINE_STYLES[index // len(COLOURS) % len(_LINE_STYLES)] + "o" * (len(rows) < 3)
            axes.plot([row["epoch"] for row in rows], values, style, color=colour(index), linewidth=1.2)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        if not key.endswith("loss"):
            axes.set_ylim(0, 1.02 if key == "blank_rate" else min(105, axes.get_ylim()[1]))
        elif 0 < 10 * axes.dataLim.ymin < axes.dataLim.ymax:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    figure.legend(figure.axes[0].lines, list(map(shown, histories)), loc="outside lower center", ncols=_LEGEND_COLUMNS)
    return figure


def confusion_matrix(confusions: Counter[tuple[str, str]]) -> Figure:
    """The tokens that take part in the most errors. The last row is insertions, and the last column deletions."""
    involved: Counter[str] = Counter()
    for pair, count in confusions.items():
        involved.update(dict.fromkeys(filter(None, pair), count))
    tokens = [*sorted(token for token, _ in involved.most_common(MOST_CONFUSED)), ""]
    counts = np.array([[confusions[said, heard] for heard in tokens] for said in tokens])
    side = 2.5 + 0.16 * len(tokens)
    figure = new_figure(side, side)
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", norm=PowerNorm(0.6, 0, max(1, counts.max())), interpolation="none")
    for row, column in np.argwhere(counts):
        text_colour = "white" if counts[row, column] > 0.45 * counts.max() else "black"
        size = 7 if counts.max() < 100 else 4.5
        axes.text(
            column, row, counts[row, column], ha="center", va="center", size=size, color=text_colour, in_layout=False
        )
    axes.set_xticks(range(len(tokens)), [shown(token) or "(deleted)" for token in tokens], rotation=90)
    axes.set_yticks(range(len(tokens)), [shown(token) or "(inserted)" for token in tokens])
    axes.set(xlabel="hypothesis", ylabel="reference")
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=GREY)
    return figure
