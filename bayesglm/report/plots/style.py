"""Colours, labels and canvases that all plots share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.text import one_line, wrap

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette for colour-blind readers. Line styles tell them apart in print.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREY = "#555555"
FAINT = "#F0F0F0"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^DvPX"

# Keywords for any text that holds the user's names, which are never read as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def panels(
    count: int, columns: int, size: tuple[float, float], ax: Axes | None, fig: Figure | None
) -> tuple[Figure, list[Axes]]:
    """The figure to return and `count` axes on it; `size` is each panel's, in inches."""
    if ax is not None:
        if fig is not None:
            raise InputError("Give ax or fig, not both.")
        if count > 1:
            raise InputError(
                f"This plot has {count} panels and ax holds one. Give fig, or name just one."
            )
        return ax.figure.figure, [ax]
    rows = math.ceil(count / columns)
    if fig is None:
        import matplotlib.pyplot as plt

        fig = plt.figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    grid = fig.add_gridspec(rows, columns)
    return fig.figure, [fig.add_subplot(grid[at]) for at in range(count)]


def tidy(ax: Axes, *, keep: tuple[str, ...] = ("bottom", "left")) -> None:
    """Remove the sides of the frame that carry no scale."""
    for side, spine in ax.spines.items():
        spine.set_visible(side in keep)


def wrapped(name: str, width: int) -> str:
    """A name on as many lines of `width` characters as it needs."""
    return "\n".join(wrap(one_line(name), width))


def shortened(name: str, width: int) -> str:
    """A name on one line, without its middle if it is longer than `width` characters."""
    name = one_line(name)
    half = (width - 1) // 2
    return name if len(name) <= width else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"


def look(position: int) -> tuple[str, Any, Any]:
    """The colour, line style and marker of one of several series."""
    return tuple(each[position % len(each)] for each in (COLOURS, _LINES, _MARKERS))  # type: ignore[return-value]


def label(name: Any, labels: Mapping[Any, str] | None = None, width: int = 48) -> str:
    """The text for an axis: the user's label for a name, or else the name."""
    if not isinstance(labels, Mapping | None):
        raise InputError(f"labels must be a dict of readable names; got {type(labels).__name__}.")
    return wrapped(shortened(str((labels or {}).get(name, name)), 2 * width), width)


def legend(axes: Sequence[Axes], entries: Sequence[tuple[Artist | tuple[Any, ...], str]]) -> None:
    """A legend above one panel or several, where it hides nothing."""
    handles: list[Any] = [each[0] for each in entries]
    names = [shortened(each[1], 40) for each in entries]
    holder = axes[0].figure
    room = _inches(axes[0]) if len(axes) == 1 else holder.bbox.width / holder.dpi
    widths = sorted((0.55 + 0.068 * len(name) for name in names), reverse=True)
    fitting = max(1, sum(sum(widths[: at + 1]) < room for at in range(len(widths))))
    columns = math.ceil(len(names) / math.ceil(len(names) / fitting))
    options: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": "small"}
    options |= {"columnspacing": 1.2, "handletextpad": 0.5}
    # Names are set afterwards, since matplotlib drops those that begin with an underscore.
    blanks = [" "] * len(names)
    if len(axes) == 1:
        options |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
        made = axes[0].legend(handles, blanks, **options)
    else:
        outside = "outside " if holder.figure.get_constrained_layout() else ""
        options["loc"] = f"{outside}upper center"
        made = holder.legend(handles, blanks, **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def caption(axes: Sequence[Axes], sentences: Sequence[str]) -> None:
    """Small print below one panel or several, for what a reader must know to trust the picture."""
    if not (text := " ".join(filter(None, sentences))):
        return
    options: dict[str, Any] = {"fontsize": "small", "color": GREY, **PLAIN}
    ax, holder = axes[0], axes[0].figure
    if len(axes) > 1:
        holder.supxlabel(wrapped(text, int(15 * holder.bbox.width / holder.dpi)), **options)
        return
    options |= {"xycoords": (ax.transAxes, ax.xaxis.label), "textcoords": "offset points"}
    lines = wrapped(text, max(int(17 * _inches(ax)), 24))
    ax.annotate(lines, (0, 0), (0, -6), va="top", **options)


def trust(results: FittedModel) -> str:
    """What a caption begins with if the fit failed its check."""
    return "" if results.fit.check.passed else "NOT RELIABLE."


def name_ticks(ax: Axes, names: Sequence[Any]) -> None:
    """Put the levels of a factor along the x axis; of very many, only every few."""
    step = math.ceil(len(names) / (7 * _inches(ax)))
    shown = [shortened(f"{n:g}" if isinstance(n, float) else str(n), 24) for n in names[::step]]
    crowded = max(map(len, shown)) * len(shown) > 11 * _inches(ax)
    options: dict[str, Any] = {"rotation": 90, "fontsize": "small"} if crowded else {}
    ax.set_xticks(range(0, len(names), step), shown, **options, **PLAIN)
    ax.set_xlim(-0.6, len(names) - 0.4)


def time_axis(times: pd.Index) -> tuple[Array, str]:
    """Where times lie on an axis, and what its numbers count: "dates", "days" or ""."""
    from matplotlib.dates import date2num

    if pd.api.types.is_numeric_dtype(times):
        return np.asarray(times, float), ""
    if isinstance(times, pd.TimedeltaIndex):
        return np.asarray(times / pd.Timedelta(days=1)), "days"
    dated = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else pd.DatetimeIndex(times)
    return date2num(dated.tz_localize(None)), "dates"


def time_ticks(ax: Axes, times: pd.Index, name: str) -> None:
    """Label an x axis that holds such times, with dates short enough not to overlap."""
    from matplotlib import dates

    unit = time_axis(times[:1])[1]
    ax.set_xlabel(name + " (days)" * (unit == "days"), **PLAIN)
    if unit == "dates":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _inches(ax: Axes) -> float:
    return float(ax.bbox.width / ax.figure.dpi)
