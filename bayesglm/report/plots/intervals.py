"""Panels of medians with their intervals, readable for a few rows and for thousands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.report.plots import style
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Past this many rows the names would overlap, so the rows are shown by rank.
MOST_NAMED = 60
_MOST_PANELS, _COLUMNS, _EXTREMES = 24, 3, 3


class Panel(NamedTuple):
    """Named rows with five quantiles each, from the lowest, and the value of no effect."""

    title: str
    names: Sequence[str]
    quantiles: Array
    null: float | None = None


def marks_of(alpha: float, maximum_likelihood: bool) -> str:
    """What the dots and bars are."""
    middle, kind = ("Estimates", "confidence") if maximum_likelihood else ("Medians", "credible")
    return f"{middle}, with 50% and {percent(1 - alpha)} {kind} intervals."


def plot_intervals(
    panels: Sequence[Panel], caption: Sequence[str], ax: Axes | None, fig: Figure | None
) -> Figure:
    """Draw the panels side by side, above a caption."""
    if len(panels) > _MOST_PANELS:
        raise InputError(
            f"This plot would have {len(panels):,} panels; the limit is {_MOST_PANELS}. Ask for "
            "fewer variables, values or terms."
        )
    named = [each for each in panels if len(each.names) <= MOST_NAMED]
    rows = max((len(each.names) for each in named), default=0)
    longest = min(max((len(name) for each in named for name in each.names), default=8), 32)
    height = max(min(0.3 * rows, max(5.4, 0.15 * rows)) + 1.0, 3.8 * (len(named) < len(panels)))
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    width = (5.0 if columns == 1 else 3.0) + 0.07 * longest
    figure, axes = style.panels(len(panels), columns, (width, height + 0.4), ax, fig)
    for own, panel in zip(axes, panels, strict=True):
        if panel.null is not None:
            own.axvline(panel.null, color=style.GREY, linewidth=0.8, linestyle="--", zorder=1)
        (_named if len(panel.names) <= MOST_NAMED else _ranked)(own, panel)
        own.set_xlabel(style.label(panel.title, width=36 if columns > 1 else 60), **style.PLAIN)
        own.locator_params(axis="x", nbins=5)
    style.caption(axes, caption)
    return figure


def _named(ax: Axes, panel: Panel) -> None:
    lower, low, median, high, upper = panel.quantiles
    places, scale = np.arange(len(median)), min(1.0, math.sqrt(20 / len(median)))
    for place in places[1::2]:
        ax.axhspan(place - 0.5, place + 0.5, color=style.FAINT, linewidth=0, zorder=0)
    ax.hlines(places, lower, upper, color=style.BLUE, linewidth=1.3 * scale**0.5)
    ax.hlines(places, low, high, color=style.BLUE, linewidth=4 * scale)
    ax.plot(median, places, "o", color=style.BLUE, markerfacecolor="white", markersize=6 * scale)
    ax.set_yticks(places, [style.shortened(name, 32) for name in panel.names], **style.PLAIN)
    ax.tick_params(axis="y", length=0, labelsize="small" if len(places) > 30 else "medium")
    ax.set_ylim(len(places) - 0.5, -0.5)
    style.tidy(ax, keep=("bottom",))


def _ranked(ax: Axes, panel: Panel) -> None:
    """A caterpillar with the highest on top, and the names of those at either end."""
    order = np.argsort(-panel.quantiles[2], kind="stable")
    count = len(order)
    # More bars than the panel has pixels would show only the widest of them.
    shown = np.unique(np.linspace(0, count - 1, 300).round().astype(int))
    lower, low, _, high, upper = panel.quantiles[:, order[shown]]
    width = min(150 / len(shown), 1.3)
    ax.hlines(shown + 1, lower, upper, color=style.BLUE, linewidth=width, alpha=0.3)
    ax.hlines(shown + 1, low, high, color=style.BLUE, linewidth=width, alpha=0.7)
    ax.plot(panel.quantiles[2, order], np.arange(count) + 1, color="black", linewidth=1)
    for word, ends, place, sides in (
        ("Highest", order[:_EXTREMES], (0.02, 0.98), {"ha": "left", "va": "top"}),
        ("Lowest", order[::-1][:_EXTREMES], (0.98, 0.02), {"ha": "right", "va": "bottom"}),
    ):
        text = "\n".join([f"{word}:", *(style.shortened(panel.names[at], 16) for at in ends)])
        options = {"fontsize": "small", "color": style.GREY, **sides, **style.PLAIN}
        ax.annotate(text, place, xycoords="axes fraction", **options)
    thinned = f" (bars for {len(shown)})" * (len(shown) < count)
    ax.set_ylabel(f"Rank among {count:,}{thinned}")
    ax.set_ylim(1.02 * count, -0.02 * count)
    style.tidy(ax)
