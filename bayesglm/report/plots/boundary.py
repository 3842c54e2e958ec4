"""Where a classifier changes its mind, over two predictors."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.analysis.checks.replicates import choose_rows, is_binary
from bayesglm.analysis.dispatch import over_rows
from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.analysis.means import expected_means
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arguments import check_choice, generator
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style
from bayesglm.report.plots.fit import posterior_draws
from bayesglm.report.plots.variables import Column, Variables

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID = 56
_MOST_POINTS = 1500
_SURE = 0.9
_TITLES = {"posterior": "Averaged over the posterior", "plugin": "Plug-in, at the mode"}


def plot_decision_boundary(
    results: FittedModel,
    x: Hashable | None = None,
    y: Hashable | None = None,
    *,
    kind: str | None = None,
    at: Mapping[Any, Any] | None = None,
    groups: GroupsOption = "observed",
    draws: int = 12,
    labels: Mapping[Any, str] | None = None,
    seed: int | np.random.Generator = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot the most probable class over two numeric predictors, shaded by its probability.

    Parameters
    ----------
    x, y : str, optional
        Columns of the data. By default, the first numeric predictors.
    kind : {"both", "posterior", "plugin"}, optional
        Probabilities averaged over the posterior, those at `mode`, or a panel for each. By
        default both, or with `ax` the first.
    at : dict, optional
        Values for other columns, which are otherwise held as in `plot_fit`.
    groups : str or dict
        As in `predict`.
    draws : int
        How many boundaries to draw from the posterior.
    labels : dict, optional
        Readable names for columns.
    seed : int or Generator
    ax : Axes, optional
    fig : Figure, optional
        Where to draw.

    Returns
    -------
    Figure
    """
    from matplotlib.lines import Line2D

    model, rng = results.model, generator(seed)
    if not (is_binary(model) or model.family.has_classes):
        raise UndefinedError(
            "A decision boundary needs a yes-or-no response or classes. Use plot_fit(x, by)."
        )
    kind = kind or ("both" if ax is None else "posterior")
    check_choice("kind", kind, ("both", *_TITLES))
    kinds = list(_TITLES) if kind == "both" else [kind]
    variables = Variables(model, Estimand.of(model, groups))
    columns = _two_numbers(variables, x, y)
    held = variables.held([column.name for column in columns], at)
    mesh = np.meshgrid(*(column.grid(_GRID) for column in columns))
    rows = variables.rows({c.name: m.ravel() for c, m in zip(columns, mesh, strict=True)}, held)
    theta = posterior_draws(results, draws, rng)

    source = PredictiveModel.of(variables.estimand, results.fit.posterior)

    def chances(point: Array | None) -> Array:
        """Each class's probability at a parameter vector, or for None over the posterior."""
        if point is None:
            found = over_rows(source, rows, expected_means)
        else:
            found = over_rows(
                source, rows, lambda each: variables.estimand.means(each.block, point)
            )
        return np.reshape(found if found.ndim == 2 else [1 - found, found], (-1, _GRID, _GRID))

    maps = [chances(mode(results).theta if each == "plugin" else None) for each in kinds]
    size = (4.0, 3.9) if len(kinds) > 1 else (5.2, 4.4)
    figure, axes = style.panels(len(kinds), 2 if len(kinds) > 1 else 1, size, ax, fig)
    shown, codes = choose_rows(model, _MOST_POINTS, rng), model.response.y
    for panel, each, found in zip(axes, kinds, maps, strict=True):
        _shade(panel, mesh, found)
        for point in theta if each == "posterior" else ():
            _boundary(panel, mesh, chances(point), colors=style.GREY, linewidths=0.5, alpha=0.45)
        _boundary(panel, mesh, found, colors="black", linewidths=1.6, zorder=4)
        marks = [_points(panel, columns, shown, codes, code) for code in range(len(found))]
        panel.set_xlabel(style.label(columns[0].name, labels), **style.PLAIN)
        if len(kinds) > 1:
            panel.set_title(_TITLES[each], fontsize="medium")
    axes[0].set_ylabel(style.label(columns[1].name, labels), **style.PLAIN)
    name, classes = style.label(model.response.name, labels), model.response.levels or (0, 1)
    names = [each if isinstance(each, str) else f"{name} = {each}" for each in classes]
    entries: list[tuple[Any, str]] = list(zip(marks, names, strict=True))
    entries.append((Line2D([], [], color="black", lw=1.6), "boundary"))
    if any((found > _SURE).any() for found in maps):
        entries.append((Line2D([], [], color=style.GREY, lw=1.5, ls="--"), f"{_SURE:.0%} sure"))
    if len(theta) and "posterior" in kinds:
        entries.append((Line2D([], [], color=style.GREY, lw=0.5), f"{len(theta)} draws"))
    style.legend(axes, entries)
    total = round(model.nobs)
    thinned = f"Points are a random {len(shown):,} of {total:,} rows." * (len(shown) < total)
    title = f"{_TITLES[kind]}." if len(kinds) == 1 else ""
    style.caption(axes, [style.trust(results), title, variables.describe(held, labels), thinned])
    return figure


def _two_numbers(variables: Variables, x: Hashable | None, y: Hashable | None) -> list[Column]:
    others = (variables.column(name) for name in variables.names if name not in (x, y))
    numeric = (column for column in others if column.levels is None)
    found = [next(numeric, None) if name is None else variables.column(name) for name in (x, y)]
    columns = [column for column in found if column is not None and column.levels is None]
    if len(columns) < 2 or (x is not None and x == y):
        raise InputError(
            "A decision boundary needs two different numeric predictors. For one, or for a "
            "factor, use plot_fit(x, by)."
        )
    return columns


def _shade(ax: Axes, mesh: tuple[Array, ...], chances: Array) -> None:
    """Each class's colour, the stronger the more probable it is."""
    from matplotlib.colors import to_rgb

    colours = np.array([to_rgb(style.look(code)[0]) for code in range(len(chances))])
    strength = np.nan_to_num((chances - 1 / len(chances)) / (1 - 1 / len(chances))).clip(0, 1)
    picture = 1 - 0.35 * np.einsum("kij,kc->ijc", strength, 1 - colours)
    ends = [(float(each.min()), float(each.max())) for each in mesh]
    ax.imshow(
        picture,
        origin="lower",
        extent=(*ends[0], *ends[1]),
        aspect="auto",
        interpolation="bilinear",
    )
    for each, colour in zip(chances, colours, strict=True):
        if each.min() < _SURE < each.max():
            ax.contour(*mesh, each, [_SURE], colors=[colour], linewidths=1.5, linestyles="--")
    style.tidy(ax)


def _boundary(ax: Axes, mesh: tuple[Array, ...], chances: Array, **options: Any) -> None:
    # Log odds are nearly linear across a cell, so the line stays smooth where classes separate.
    logs = np.log(np.maximum(chances, 1e-300))
    for code in range(len(logs) - 1):
        lead = logs[code] - np.delete(logs, code, axis=0).max(axis=0)
        if (lead < 0).any() and (lead > 0).any():
            ax.contour(*mesh, lead, [0], **options)


def _points(ax: Axes, columns: list[Column], shown: Array, codes: Array, code: int) -> Any:
    colour, _, marker = style.look(code)
    x, y = (column.values[shown[codes[shown] == code]] for column in columns)
    area = np.clip(300 / np.sqrt(len(shown)), 7, 26)
    options: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3, "clip_on": False}
    # Among many points, one class would otherwise hide another.
    options |= {"alpha": 0.55, "linewidths": 0} if len(shown) > 400 else {}
    return ax.scatter(x, y, area, colour, marker=marker, zorder=3, **options)
