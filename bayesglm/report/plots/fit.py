"""The fitted mean along one predictor, with its uncertainty and the data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.analysis.checks.replicates import is_binary
from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.arguments import check_alpha, generator
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.families.limited import is_exact
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.report.plots.curves import Curve, binned, curves, is_rate, responses
from bayesglm.report.plots.variables import Column, Variables, shown
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID = 150
_MOST_POINTS = 3000
_MOST_CURVES = 8
_MOST_DRAWS = 500
# With more rows than this, shares in bins say more than points at 0 and 1.
_FEW_ROWS = 100
# An axis of so many times the data's height flattens them. It then stops at the second multiple.
_TOO_TALL, _CUT_AT = 20, 2


def plot_fit(
    results: FittedModel,
    x: Hashable | None = None,
    by: Hashable | None = None,
    *,
    at: Mapping[Any, Any] | None = None,
    groups: GroupsOption = "observed",
    back_transform: bool = False,
    alpha: float = 0.05,
    predictive: bool | None = None,
    draws: int = 0,
    data: bool = True,
    labels: Mapping[Any, str] | None = None,
    seed: int | np.random.Generator = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot the mean response along a predictor, with its bands and the data.

    Other predictors are held at their median or most common level, and the groups of `(1 | g)`
    at a new level; the caption says where. With an exposure the plot shows rates. Where a rare
    level's upper limit would flatten the data, the axis stops short of it, and the caption says so.

    Parameters
    ----------
    x : str, optional
        A column of the data, numeric or a factor. By default, the first predictor.
    by : str, optional
        A second column: a curve for each of up to 8 levels, or for the 10th, 50th and 90th
        percentiles of a number. With several classes, each gets a panel.
    at : dict, optional
        Values at which to hold other columns. For `by`, a list of the values to draw.
    groups : str or dict
    back_transform : bool
        As in `predict`.
    alpha : float
        The probability outside each band.
    predictive : bool, optional
        Whether to show the band for a new observation. By default, where there is one curve.
    draws : int
        How many curves to draw from the posterior, at most 500.
    data : bool
        Whether to show the data, which are not adjusted for the held columns.
    labels : dict, optional
        Readable names for columns, the response's included.
    seed : int or Generator
    ax : Axes, optional
    fig : Figure, optional
        Where to draw.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    model, rng = results.model, generator(seed)
    theta = posterior_draws(results, draws, rng)
    estimand = Estimand.of(model, groups, back_transform=back_transform)
    variables = Variables(model, estimand)
    along = variables.along(next(iter(variables.names), None) if x is None else x)
    if by == along.name:
        raise InputError(f"x and by are both {by!r}. Give by another column, or leave it out.")
    chosen = None
    if isinstance(at, Mapping) and by in at:
        chosen, at = at[by], {name: value for name, value in at.items() if name != by}
    values, member = _split(variables, by, chosen)
    held = variables.held([along.name, by], at)
    classes = model.response.levels if model.family.has_classes else None
    yes_no = classes is not None or is_binary(model)
    predictive = not yes_no and (by is None if predictive is None else bool(predictive))
    grid, evenly = along.grid(_GRID), along.levels is None and along.times is None
    found = []
    for value in values:
        rows = variables.rows({along.name: grid}, held if by is None else {**held, by: value})
        found.append(curves(results, rows, alpha, predictive, theta, evenly, estimand))

    count = len(values) if classes else 1
    size = (6.0, 4.0) if count == 1 else (3.4, 3.2)
    figure, axes = style.panels(count, min(count, 3), size, ax, fig)
    names = ["mean" if by is None else f"{style.label(by, labels)} = {shown(v)}" for v in values]
    series = len(classes or values)
    points = _Points.of(estimand, along, yes_no, rng)
    handles = {}
    for place, of_value in enumerate(found):
        panel = axes[place if classes else 0]
        for code, curve in enumerate(of_value):
            position = code if classes else place
            shift = 0.7 * ((position + 0.5) / series - 0.5)
            handles[position] = _draw(panel, along, curve, position, shift)
            if data:
                only = code if classes else None
                points.draw(panel, member == place, only, position, series, shift)
        if classes and by is not None:
            panel.set_title(names[place], fontsize="medium", **style.PLAIN)
    for panel in axes:
        _finish(panel, along, yes_no, labels)
        panel.set_ylabel(_response_label(estimand, labels), **style.PLAIN)
    entries = list(zip(handles.values(), map(str, classes or names), strict=True))
    new = found[0][0].new is not None
    bands = _band_entries(results, alpha, series, along.levels is not None, new, len(theta))
    style.legend(axes, entries + bands)
    if is_rate(model) and not new:  # the exposure then changes nothing that is drawn
        held = {name: value for name, value in held.items() if name in variables.names}
    notes = [variables.describe(held, labels), _size_note(variables) if new else ""]
    if not yes_no and model.family.support[0] >= 0:
        notes.append(_cut_short(axes[0], points.y, [each[0] for each in found]))
    style.caption(axes, [style.trust(results), *notes, points.note if data else ""])
    return figure


def posterior_draws(results: FittedModel, draws: int, rng: np.random.Generator) -> Array:
    """As many parameter vectors as a plot can show one by one; there may be none."""
    if not isinstance(draws, int | np.integer) or not 0 <= draws <= _MOST_DRAWS:
        raise InputError(f"draws must be a whole number from 0 to {_MOST_DRAWS}; got {draws!r}.")
    return results.fit.posterior.sample(int(draws), rng) if draws else np.empty((0, 0))


def _split(variables: Variables, by: Hashable | None, chosen: Any) -> tuple[list[Any], Array]:
    """The values of `by` that get a curve, and the curve that each row goes with, or -1."""
    if by is None:
        return [None], np.zeros(variables.model.rows.n_rows, np.int8)
    column = variables.column(by)
    if chosen is not None:
        values = list(dict.fromkeys(chosen)) if np.ndim(chosen) else [chosen]
    elif column.levels is None:
        some = column.values[variables.some_rows]
        values = np.unique(np.quantile(some, [0.1, 0.5, 0.9], method="nearest")).tolist()
    else:
        values = column.levels
    if not 0 < len(values) <= _MOST_CURVES:
        raise InputError(
            f"by={by!r} gives {len(values):,} curves, and a plot holds 1 to {_MOST_CURVES}. "
            f"Choose some, as in at={{{by!r}: {column.grid(3)[:3]}}}."
        )
    if column.levels is not None:
        places = [values.index(level) if level in values else -1 for level in column.levels]
        return values, np.array(places)[column.values]
    if np.asarray(values).dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError(f"at needs numbers for {by!r}; got {chosen!r}.")
    ordered = np.sort(values).astype(float)
    return ordered.tolist(), np.searchsorted((ordered[1:] + ordered[:-1]) / 2, column.values)


def _draw(ax: Axes, along: Column, curve: Curve, position: int, shift: float) -> Any:
    colour, line, marker = style.look(position)
    if along.levels is not None:
        x = np.arange(len(along.levels)) + shift
        scale = min(1.0, max(20 / len(x), 0.25))
        if curve.new is not None:
            ax.vlines(x, *curve.new, color=colour, alpha=0.15, linewidth=10 * scale)
        ax.vlines(x, *curve.limits, color=colour, linewidth=2.2 * scale, zorder=3)
        if len(curve.draws):
            ax.plot(x, curve.draws.T, "_", color=colour, alpha=0.3, markersize=12 * scale)
        options: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.6 * scale}
        return ax.plot(x, curve.mean, marker, color=colour, ms=7 * scale, zorder=4, **options)[0]
    x = np.array(along.grid(_GRID) if along.times is None else along.times)
    if curve.new is not None:
        ax.fill_between(x, *curve.new, color=colour, alpha=0.11, linewidth=0)
    ax.fill_between(x, *curve.limits, color=colour, alpha=0.25, linewidth=0)
    if len(curve.draws):
        ax.plot(x, curve.draws.T, color=colour, alpha=0.35, linewidth=0.5)
    return ax.plot(x, curve.mean, color=colour, linestyle=line, linewidth=2, zorder=4)[0]


@dataclass(frozen=True, eq=False)
class _Points:
    """The data: single rows, thinned if they are many, or the shares of an outcome in bins."""

    along: Column
    y: Array
    weights: Array
    visible: Array
    shares: bool
    censored: Array
    rng: np.random.Generator

    @classmethod
    def of(
        cls, estimand: Estimand, along: Column, yes_no: bool, rng: np.random.Generator
    ) -> _Points:
        model = estimand.model
        observed, count = model.rows.observed, model.rows.n_rows
        weights = observed.weights(count)
        if observed.offset is not None and is_rate(model):
            weights = weights * np.exp(observed.offset - observed.offset.max())
        visible = weights > 0
        shares = yes_no and (
            model.nobs > _FEW_ROWS or bool(along.levels) or model.family.has_classes
        )
        if not shares and count > _MOST_POINTS:
            visible &= rng.permutation(count) < _MOST_POINTS
        assert observed.y is not None
        censored = ~is_exact(observed.y) if model.family.limited else np.zeros(count, bool)
        return cls(along, responses(model, estimand), weights, visible, shares, censored, rng)

    @property
    def note(self) -> str:
        if self.shares:
            bins = "at each level" if self.along.levels else "in bins of similar size"
            return f"Points are observed shares {bins}."
        notes = ["Larger points weigh more."] if np.ptp(self.weights[self.visible]) else []
        if self.censored.any():
            notes.append("Open points are censored; the fit is of the response seen in full.")
        if len(self.y) > _MOST_POINTS:
            notes.append(f"Points are a random {self.visible.sum():,} of {len(self.y):,} rows.")
        return " ".join(notes)

    def draw(
        self, ax: Axes, rows: Array, code: int | None, position: int, series: int, shift: float
    ) -> None:
        if not (rows := rows & self.visible).any():
            return
        x, y, weights = self.along.values[rows], self.y[rows], self.weights[rows]
        colour, _, marker = style.look(position)
        colour, levels = colour if series > 1 else "#333333", self.along.levels
        if self.shares:
            bins = None if levels else int(np.clip(weights.sum() ** 0.4, 2, 25))
            x, y = binned(x, y if code is None else y == code, weights, bins)
            x = x + shift + 0.15 / series if levels else x
            ax.scatter(x, y, 18, colour, marker=marker, linewidths=0, alpha=0.85, zorder=5)
            return
        if levels:
            x = x + shift + self.rng.uniform(-0.22, 0.22, len(x)) / series
        count = self.visible.sum()
        area = np.clip(300 / np.sqrt(count), 5, 22)
        areas = area * (weights / self.weights[self.visible].mean()).clip(0.4, 5)
        options: dict[str, Any] = {"linewidths": 0, "rasterized": count > 500, "zorder": 2}
        options |= {"marker": marker, "alpha": 0.3 if count > 500 else 0.6}
        seen = ~self.censored[rows]
        ax.scatter(x[seen], y[seen], areas[seen], colour, **options)
        if not seen.all():
            options |= {"facecolors": "none", "edgecolors": colour, "linewidths": 0.7}
            ax.scatter(x[~seen], y[~seen], areas[~seen], **options)


def _finish(ax: Axes, along: Column, yes_no: bool, labels: Mapping[Any, str] | None) -> None:
    ax.set_xlabel(name := style.label(along.name, labels), **style.PLAIN)
    if along.levels is not None:
        style.name_ticks(ax, along.levels)
    elif along.times is not None:
        style.time_ticks(ax, along.times.index, name)
    if yes_no and ax.get_ylim()[1] > 0.6:
        ax.set_ylim(-0.04, 1.04)
    style.tidy(ax)


def _cut_short(ax: Axes, y: Array, drawn: list[Curve]) -> str:
    """Keep a rare level's vast upper tail from flattening the rest, and say so."""
    sure = np.concatenate([y, *(curve.limits[0] for curve in drawn)])
    height = sure.max(initial=0, where=np.isfinite(sure))
    if not 0 < _TOO_TALL * height < ax.get_ylim()[1]:
        return ""
    ax.set_ylim(-0.04 * _CUT_AT * height, _CUT_AT * height)
    return "Some means or limits lie far above the top of the plot."


def _response_label(estimand: Estimand, labels: Mapping[Any, str] | None) -> str:
    model, inverse = estimand.model, estimand.inverse
    response, sources = model.response, model.reader.sources
    name = style.label(inverse.name if inverse else model.response_name, labels, 40)
    if model.family.has_classes:
        return f"Probability of {name}"
    if is_binary(model):
        event = "" if response.event in (None, "1", "True") else f" = {shown(response.event)}"
        return f"Probability of {name}{event}"
    if model.family.discrete and response.size is not None:
        successes = re.fullmatch(r"cbind\(([^,()]+),.*", response.name)
        own = successes and response.name not in (labels or {})
        return f"{style.label(successes[1], labels) if successes and own else name} per trial"
    if not is_rate(model):
        return name
    if "exposure" in sources and "offset" not in sources:
        return f"{name} per unit of {style.label(sources['exposure'] or 'exposure', labels)}"
    return f"{name} / exp(offset)"


def _size_note(variables: Variables) -> str:
    if variables.size is None:
        return ""
    size = shown(variables.size)
    what = f"{size} trials" if variables.model.family.discrete else f"weight {size}"
    return f"A new observation has {what}."


def _band_entries(
    results: FittedModel, alpha: float, series: int, bars: bool, new: bool, draws: int
) -> list[tuple[Any, str]]:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    colour, level = style.BLUE if series == 1 else style.GREY, percent(1 - alpha)
    kind = "confidence" if results.fit.maximum_likelihood else "credible"
    band = Line2D([], [], color=colour, lw=2.2) if bars else Patch(fc=colour, alpha=0.33)
    entries: list[tuple[Any, str]] = [(band, f"{level} {kind}")]
    if new:
        entries.append((Patch(fc=colour, alpha=0.12), f"{level} predictive"))
    if draws:
        entries.append((Line2D([], [], color=colour, lw=0.5), f"{draws} draws"))
    return entries
