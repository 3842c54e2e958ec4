"""Each smooth's partial effect: a curve with a band, or a surface by its contours."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis.groups import groupings, level_effects
from bayesglm.analysis.partial import PartialEffect, partial_effects
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import PooledTerm
from bayesglm.phrases import listing
from bayesglm.priors.assign import bare_name
from bayesglm.report.plots import style
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_MOST_PANELS, _COLUMNS = 24, 3
_BANDED, _MOST_SERIES = 4, 100
_ALONG, _ACROSS, _MARKS = 200, 50, 500
# A surface is left blank this far from every row, in units of the inputs' ranges, as in mgcv.
_TOO_FAR = 0.1
_OF_CURVES = "Curves average zero over their rows, which the ticks mark."
_OF_SLOPES = "A curve per unit of a number includes that number's coefficient."


def plot_terms(
    results: FittedModel,
    terms: str | Iterable[str] | None = None,
    *,
    alpha: float = 0.05,
    labels: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot what each smooth adds to the linear predictor, about its average over the fitted rows.

    A curve has a band and a rug, and a surface has contours. One that multiplies a number is not
    centred, and includes that number's coefficient. The series of an `ar1()` term share a panel,
    with bands if there are at most four.

    Parameters
    ----------
    terms : str or list of str, optional
        Terms such as "s(x)"; by default all. Each level of a `by=` has a panel, up to 24 in all.
    alpha : float
        The probability outside each pointwise interval.
    labels : dict, optional
        Readable names for some inputs or terms.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw; `ax` holds one panel.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    tails = np.array([alpha / 2, 0.5, 1 - alpha / 2])
    panels: list[tuple[str, Callable[[Axes], str]]] = [
        (each.term, partial(_curve if len(each.inputs) == 1 else _surface, each, tails, labels))
        for each in partial_effects(results)
    ]
    for term in (each.terms[0] for each in groupings(results.model) if each.is_series):
        panels.append((term.name, partial(_series, results, term, tails, labels)))
    panels = _chosen(panels, terms)
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    size = (6.0, 4.0) if len(panels) == 1 else (4.0, 3.2)
    figure, axes = style.panels(len(panels), columns, size, ax, fig)
    said = [draw(own) for (_, draw), own in zip(panels, axes, strict=True)]
    firsts: dict[str, Axes] = {}
    for (name, _), own, note in zip(panels, axes, said, strict=True):
        # The curves of one term's levels are there to be compared.
        if note == _OF_CURVES and firsts.setdefault(name, own) is not own:
            own.sharey(firsts[name])
            own.autoscale(axis="y")
    what = f"Medians on the scale of the linear predictor, with {percent(1 - alpha)} intervals."
    style.caption(axes, [style.trust(results), what, *dict.fromkeys(said)])
    return figure


def _chosen(panels: list[tuple[str, Any]], terms: Any) -> list[tuple[str, Any]]:
    if not panels:
        raise UndefinedError(
            "The model has no smooth term, such as s(x), and no ar1() term. See plot_fit() and "
            "plot_groups()."
        )
    known = {bare_name(name): name for name, _ in panels}
    several = isinstance(terms, Iterable) and not isinstance(terms, str)
    names = list(known.values() if terms is None else terms if several else [terms])
    if not names or any(bare_name(str(name)) not in known for name in names):
        raise InputError(f"terms must be among {listing(known.values())}; got {terms!r}.")
    panels = [each for name in names for each in panels if each[0] == known[bare_name(name)]]
    if len(panels) > _MOST_PANELS:
        raise InputError(
            f"This plot would have {len(panels):,} panels; the limit is {_MOST_PANELS}. Name fewer "
            "terms, or use plot_fit(by=) for a term with many levels."
        )
    return panels


def _curve(effect: PartialEffect, tails: Array, labels: Any, ax: Axes) -> str:
    (x,) = effect.x
    grid = np.linspace(x.min(), x.max(), _ALONG)
    _band(ax, grid, effect.quantiles(grid[None], tails))
    marks = np.unique(np.quantile(x, np.linspace(0, 1, min(len(x), _MARKS)), method="nearest"))
    rug: dict[str, Any] = {"color": style.GREY, "linewidth": 0.5, "alpha": 0.6}
    ax.vlines(marks, 0, 0.03, transform=ax.get_xaxis_transform(), **rug)
    ax.set_xlabel(style.label(effect.inputs[0], labels), **style.PLAIN)
    ax.set_ylabel(_title(effect, labels), **style.PLAIN)
    return _OF_CURVES if effect.constant is None else _OF_SLOPES


def _series(results: FittedModel, term: PooledTerm, tails: Array, labels: Any, ax: Axes) -> str:
    levels, count = term.pool.levels, len(term.reported)
    cells = [each if isinstance(each, tuple) else (each,) for each in levels]
    times = pd.Index([each[-1] for each in cells])
    places = style.time_axis(times)[0]
    starts = 1 + np.flatnonzero(np.isinf(np.asarray(term.pool.gaps)))
    by_class = np.split(level_effects(results, term, False).quantile(tails), count, axis=1)
    series = [
        ([label] * (count > 1) + list(cells[own[0]][:-1]), places[own], found[:, own])
        for label, found in zip(results.model.family.mean_labels, by_class, strict=False)
        for own in np.split(np.arange(len(levels)), starts)
    ]
    said = ""
    if len(series) <= _BANDED:
        lines = [_band(ax, *each[1:], style.COLOURS[at]) for at, each in enumerate(series)]
        names = (", ".join(style.label(x, labels) for x in each[0]) for each in series)
        if len(series) > 1:
            style.legend([ax], list(zip(lines, names, strict=True)))
    else:
        shown = series[:: -(-len(series) // _MOST_SERIES)]
        for _, x, found in shown:
            ax.plot(x, found[1], color=style.BLUE, linewidth=0.7, alpha=0.5)
        style.tidy(ax)
        some = f"{len(shown)} of " * (len(shown) < len(series))
        said = f"{term.name} shows {some}its {len(series):,} series, without bands."
    time = term.pool.grouping.split(":", len(cells[0]) - 1)[-1]
    style.time_ticks(ax, times, style.label(time, labels))
    ax.set_ylabel(style.label(term.name, labels, 32), **style.PLAIN)
    return said


def _band(ax: Axes, x: Any, quantiles: Array, colour: str = style.BLUE) -> Line2D:
    lower, median, upper = quantiles
    ax.axhline(0, color=style.GREY, linewidth=0.8, linestyle="--", zorder=1)
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    ax.margins(y=0.08)
    style.tidy(ax)
    return ax.plot(x, median, color=colour, linewidth=1.5 if len(x) <= _ALONG else 0.7)[0]


def _surface(effect: PartialEffect, tails: Array, labels: Any, ax: Axes) -> str:
    from matplotlib.ticker import MaxNLocator
    from scipy.spatial import KDTree

    x, low, span = effect.x, effect.x[:2].min(axis=1), np.ptp(effect.x[:2], axis=1)
    mesh = np.array(np.meshgrid(*np.linspace(low, low + span, _ACROSS).T))
    held, flat = np.median(x[2:], axis=1), mesh.reshape(2, -1)
    far = KDTree(x[:2].T / span).query(flat.T / span)[0] > _TOO_FAR
    found = np.zeros((len(tails), len(far)))
    found[:, ~far] = effect.quantiles(
        np.vstack([flat, np.repeat(held[:, None], len(far), 1)])[:, ~far], tails
    )
    lower, median, upper = (np.ma.array(each, mask=far).reshape(mesh[0].shape) for each in found)
    reach = abs(median).max()
    levels = MaxNLocator(12, symmetric=True).tick_values(-reach, reach)
    filled = ax.contourf(*mesh, median, levels, cmap="RdBu_r")
    lines = ax.contour(*mesh, median, levels, colors="black", linewidths=0.4)
    ax.clabel(lines, levels[::2], fontsize="x-small")
    # Positive where the interval holds zero.
    doubt = np.ma.minimum(upper, -lower)
    if doubt.max() > 0:
        ax.contourf(*mesh, doubt, [0, doubt.max()], colors="none", hatches=["//"]).set(
            edgecolor="#00000055", linewidth=0
        )
    some = x[:2, :: -(-x.shape[1] // _MARKS)]
    ax.plot(*some, ".", color="black", markersize=1.5, alpha=0.4, scalex=False, scaley=False)
    ax.figure.colorbar(filled, ax=ax)
    ax.set_title(_title(effect, labels), fontsize="medium", **style.PLAIN)
    ax.set_xlabel(style.label(effect.inputs[0], labels), **style.PLAIN)
    ax.set_ylabel(style.label(effect.inputs[1], labels), **style.PLAIN)
    at = ", ".join(f"{name} = {x:.4g}" for name, x in zip(effect.inputs[2:], held, strict=True))
    return (
        "A surface is hatched where its interval holds zero, and blank far from the rows (dots)."
        + f" In {effect.term}, {at}." * bool(at)
    )


def _title(effect: PartialEffect, labels: Any) -> str:
    detail = style.label(effect.detail, labels, 32)
    return "\n".join(filter(None, (style.label(effect.term, labels, 32), detail)))
