"""A forest plot of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.parameters import quantiles_at
from bayesglm.arguments import check_alpha, display_names, positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import is_pooled, pooled_terms
from bayesglm.report.plots import style
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROWS_PER_PANEL = 70
_MOST_ROWS = 300


def plot_coefficients(
    results: FittedModel,
    names: str | Iterable[str] | None = None,
    *,
    alpha: float = 0.05,
    exp: bool = False,
    labels: Mapping[str, str] | None = None,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot each coefficient's median with its 50% interval and a wider one.

    Parameters
    ----------
    names : str or list of str, optional
        The parameters to show, at most 300. By default, all coefficients but the intercept
        and those of curves and group terms; if that leaves none, the group effects.
    alpha : float
        The probability outside the wider interval.
    exp : bool
        Show exp(coefficient) of the mean's coefficients, on a log axis.
    labels : dict, optional
        Readable names for some of the parameters.
    ax : Axes, optional
    fig : Figure, optional
        Where to draw. Without `ax`, more than 70 coefficients go in panels side by side.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    estimates = results.estimates
    chosen = _chosen(results, names, exp)
    shown = np.array(display_names(labels, estimates.names), dtype=object)[chosen]
    values = quantiles_at(results, chosen, np.array([alpha / 2, 0.25, 0.5, 0.75, 1 - alpha / 2]))
    if exp:
        values = np.exp(values.clip(-230, 230))
    count = 1 if ax is not None else math.ceil(len(chosen) / _ROWS_PER_PANEL)
    rows = math.ceil(len(chosen) / count)
    height = min(0.32 * rows, max(6.4, 0.15 * rows)) + 0.9
    longest = min(max(map(len, shown)), 48)
    width = (5.0 if count == 1 else 2.6) + 0.07 * longest
    figure, axes = style.panels(count, count, (width, height), ax, fig)
    what = (results.model.family.ratio_name or "exp(coefficient)") if exp else "coefficient"
    middle, kind = (
        ("estimate", "confidence") if estimates.maximum_likelihood else ("median", "credible")
    )
    for at, panel in enumerate(axes):
        part = slice(at * rows, (at + 1) * rows)
        if at:
            panel.sharex(axes[0])
        _draw(panel, list(shown[part]), values[:, part], rows, exp)
        joint = " " if count == 1 else "\n"
        panel.set_xlabel(
            f"{what[0].upper()}{what[1:]}: {middle}, with 50% and{joint}{percent(1 - alpha)} "
            f"{kind} intervals",
            **style.PLAIN,
        )
    style.caption(axes, [style.trust(results)])
    return figure


def _chosen(results: FittedModel, names: str | Iterable[str] | None, exp: bool) -> list[int]:
    estimates = results.estimates
    if names is not None:
        chosen = positions_of(names, estimates.names)
    else:
        kinds = ("coefficient",) if exp else ("coefficient", "dispersion")
        every = [at for at, group in enumerate(estimates.groups) if group.kind in kinds]
        pooled, intercepts = is_pooled(results.model), _intercepts(results)
        chosen = [at for at in every if not (pooled[at] or intercepts[at])]
        chosen = chosen or _levels(results, every)
        chosen = chosen or [at for at in every if not pooled[at]] or every
    for at in chosen:
        if exp and estimates.groups[at].kind != "coefficient":
            raise InputError(
                f"exp=True applies to coefficients of the mean, and {estimates.names[at]} is not "
                "one. Leave it out of names."
            )
    if len(chosen) > _MOST_ROWS:
        raise InputError(
            f"{len(chosen):,} coefficients are more than the {_MOST_ROWS} that one figure can "
            f"label. Choose some, as in names=results.params.index[:{_MOST_ROWS}]."
        )
    return chosen


def _levels(results: FittedModel, among: list[int]) -> list[int]:
    """The group effects, if one figure holds them."""
    groups = (term for term in pooled_terms(results.model) if term.pool.kind == "group")
    found = sorted(set(among) & {at for term in groups for at in term.reported.flat})
    return found if len(found) <= _MOST_ROWS else []


def _intercepts(results: FittedModel) -> Array:
    """Whether each reported parameter is the intercept of a formula."""
    found = [
        np.full(len(group.names), group.kind == "dispersion")
        if group.design is None
        else np.asarray(group.columns) == results.model.reader.columns[group.design].intercept
        for group in results.model.parameters
    ]
    return np.concatenate(found)


def _draw(ax: Axes, names: list[str], values: Array, rows: int, exp: bool) -> None:
    lower, low, median, high, upper = values
    places = np.arange(len(names))
    # Points of height per row decide how large the labels and marks can be.
    room = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi * 72 / rows
    scale = min(1.0, max(room / 14, 0.3))
    for place in places[1::2]:
        ax.axhspan(place - 0.5, place + 0.5, color=style.FAINT, linewidth=0, zorder=0)
    ax.axvline(float(exp), color=style.GREY, linewidth=0.8, linestyle="--", zorder=1)
    ax.hlines(places, lower, upper, color=style.BLUE, linewidth=1.3 * scale**0.5)
    ax.hlines(places, low, high, color=style.BLUE, linewidth=4 * scale)
    ax.plot(median, places, "o", color=style.BLUE, markerfacecolor="white", markersize=6 * scale)
    if exp:
        _ratio_axis(ax)
    ax.set_yticks(places, [style.shortened(name, 48) for name in names], **style.PLAIN)
    if room < 11:
        ax.tick_params(axis="y", labelsize=max(0.92 * room, 1))
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(rows - 0.5, -0.5)
    style.tidy(ax, keep=("bottom",))


def _ratio_axis(ax: Axes) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    ax.autoscale_view()
    low, high = ax.get_xlim()
    if high / low < 5:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    elif high / low < 500:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
