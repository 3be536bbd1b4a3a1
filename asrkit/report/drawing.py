"""What the plots share: their style, their labels and their files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from asrkit.formats.xml_text import legal_in_xml
from asrkit.records import SPACE

WIDTH = 11.0  # inches
GREY = "#6b7280"
COLOURS = ("#1f77b4", "#e6700b", "#2a9134", "#d62728", "#8657b8", "#8c564b", "#d2479f", "#0f9fae", "#8f900d", "#26316e")
_LONGEST_LABEL = 40

_STYLE = {
    "text.parse_math": False,  # users' text may hold $
    "svg.fonttype": "none",  # the browser's fonts cover more scripts than matplotlib's
    "svg.hashsalt": "asrkit",  # the same plot gives the same file
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@contextmanager
def styled() -> Iterator[None]:
    """Plots are made and saved inside this, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure((width, height), layout="constrained")


def fix_layout(figure: Figure) -> None:
    """While a figure has a layout engine, each saving draws it twice."""
    FigureCanvasSVG(figure)  # so that text is measured as it will be shown
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shown(label: str) -> str:
    if label == SPACE:
        return "␣"
    return legal_in_xml(label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…")
