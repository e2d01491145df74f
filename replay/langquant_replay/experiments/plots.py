"""Draws findings. Labels are users' text, so none is read as mathematics."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from langquant.errors import LangQuantError
from langquant.text import printable
from langquant_replay.scoring.intervals import Estimate

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX"
_STYLE: dict[Any, object] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
}


def save(draw: Callable[[Figure], None], path: Path) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(9, 3.6), dpi=100, layout="constrained")
        draw(figure)
        try:
            figure.savefig(path, format="png")
        except OSError as error:
            raise LangQuantError(f"Cannot write {path}: {error.strerror}.", "Name another file.") from None


def label(text: str, most: int = 60) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def dots(axes: Axes, rows: Sequence[str], series: Mapping[str, Sequence[Estimate | None]]) -> None:
    """Shares with their intervals: a row for each of `rows`, and in it a dot for each series."""
    for number, (name, estimates) in enumerate(series.items()):
        shift = 0.5 * ((number + 0.5) / len(series) - 0.5)
        values, errors = _bars(estimates)
        places = [row + shift for row in range(len(rows))]
        axes.errorbar(values, places, xerr=errors, fmt=_marker(number), color=colour(number), label=label(name), ms=5)
    axes.set_yticks(range(len(rows)), [label(row) for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlim=(-0.03, 1.03))
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=min(len(series), 4))


def curve(axes: Axes, series: int, name: str, xs: Sequence[float], estimates: Sequence[Estimate | None]) -> None:
    """Shares with their intervals along an axis."""
    values, errors = _bars(estimates)
    axes.errorbar(xs, values, errors, fmt=f"{_marker(series)}-", color=colour(series), label=label(name), ms=4, lw=1.2)
    axes.set_ylim(-0.04, 1.04)
    axes.grid(axis="y", alpha=0.3)


def logarithmic(axes: Axes, which: str) -> None:
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axis.set_minor_formatter(NullFormatter())


def heat(
    axes: Axes, rows: Sequence[str], columns: Sequence[str], cells: Sequence[Sequence[Estimate | None]], top: float = 1
) -> None:
    """A grid with each value written in its cell, darker up to `top`."""
    values = [[cell.value if cell else math.nan for cell in row] for row in cells]
    axes.imshow(values, cmap="Blues", vmin=0, vmax=top, aspect="auto")
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            if cell:
                ends = "" if cell.low is None else f"\n[{cell.low:.2f}, {cell.high:.2f}]"
                ink = "white" if cell.value > 0.6 * top else "black"
                axes.text(x, y, f"{round(cell.value, 2) + 0:.2f}{ends}", ha="center", va="center", color=ink, size=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), [label(row, 75) for row in rows])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _marker(series: int) -> str:
    return _MARKERS[series % len(_MARKERS)]


def _bars(estimates: Sequence[Estimate | None]) -> tuple[list[float], list[list[float]]]:
    values = [it.value if it else math.nan for it in estimates]
    below = [max(0, it.value - it.low) if it and it.low is not None else 0 for it in estimates]
    above = [max(0, it.high - it.value) if it and it.high is not None else 0 for it in estimates]
    return values, [below, above]
