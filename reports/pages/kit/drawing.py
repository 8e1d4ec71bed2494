"""The look that all figures share, and their conversion to files. Nothing here uses pyplot."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from tightcut.reports.text import plain

WIDTH = 10.0  # Inches.
INK, MUTED, RULE, FAINT = "#1c2733", "#5b6875", "#c9d1d9", "#eef1f4"
BLUE, FILL, PALE = "#1f5fa8", "#2f7fb8", "#8ec5d6"
ALERT, WASH = "#e8590c", "#fde3d6"
# The first six stay apart under the common kinds of colour blindness.
COLOURS = (
    *(BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#6f4bb3", "#8a9a1b", "#8c564b", "#0b7285", "#c2255c", "#495057"),
)
MARKERS = "osD^vPX"
SCALE = LinearSegmentedColormap.from_list("load", ["#dde4ea", PALE, FILL, "#12306b"])
# With more shapes than this, a layer of a figure is stored as pixels.
MOST_SHAPES = 3000

_STYLE: dict[str, Any] = {
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # A dollar sign in a user's name is a dollar sign.
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "figure.constrained_layout.wspace": 0.06,
    "grid.color": FAINT,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "tightcut",  # The same figure gives the same bytes.
}


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are drawn and saved inside this, whatever the user's own settings are."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        yield


def canvas(height: float, columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure of the page's width, and a flat array of its axes."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as "svg" or "png"."""
    stream = io.BytesIO()
    undated = {"Date": None, "Creator": None, "Type": None, "Format": None}
    with house_style():
        figure.savefig(stream, format=kind, dpi=180, metadata=undated if kind == "svg" else None)
    return stream.getvalue()


def short(name: object, most: int = 24) -> str:
    """A user's name as a label. The middle goes first, since names tend to differ at the end."""
    text = plain(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in marker as well as in colour, for print."""
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)], "linewidth": 1.6}


def legend(figure: Figure, entries: Sequence[tuple[Artist, str]], columns: int = 5) -> None:
    """A legend below the figure. Labels are set afterwards, or one like "_a" would be dropped."""
    if entries:
        handles, blanks = [handle for handle, _ in entries], ["x"] * len(entries)
        box = figure.legend(handles, blanks, loc="outside lower center", ncols=columns)
        for text, (_, label) in zip(box.get_texts(), entries, strict=True):
            text.set_text(label)


def colour_bar(axes: Axes, shades: ScalarMappable, label: str, **options: Any) -> Axis:
    bar = axes.figure.colorbar(shades, ax=axes, label=label, **{"pad": 0.02, **options})
    bar.ax.spines["outline"].set_visible(False)
    bar.ax.tick_params(which="both", length=0)
    return bar.ax.yaxis


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def label_ticks(axis: Axis, text: Callable[[float], str] = number) -> None:
    """Plain labels. A logarithmic axis needs them, since its own are written as mathematics."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_formatter(NullFormatter())


def log_axis(axes: Axes, which: str) -> None:
    """Make the axis "x" or "y" logarithmic, once its data is drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    if high < 400 * low:
        steps = (1.0, 2.0, 5.0) if high > 5 * low else (1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0)
        axis.set_major_locator(LogLocator(subs=steps))
    label_ticks(axis)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    label_ticks(axis, lambda value: f"{value:,.0f}")
