"""Randomised quantile residuals, which are standard Normal for any family that fits."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayesglm.analysis.checks.replicates import Subsample, is_binary
from bayesglm.analysis.plugin import reported_theta
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.residuals import normal_scores
from bayesglm.arguments import check_alpha, generator
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.report.plots import style
from bayesglm.report.plots.variables import Column, Variables
from bayesglm.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEFAULT_PREDICTORS, _MOST_PANELS = 4, 24
_MOST_POINTS = 2000
# The largest residual whose probability a float can tell from one.
_CAP = 8.2
_QUARTILES = np.array([0.25, 0.5, 0.75])


def plot_diagnostics(
    results: FittedModel,
    panels: Hashable | Iterable[Hashable] | None = None,
    *,
    alpha: float = 0.05,
    max_rows: int = 200_000,
    labels: Mapping[Any, str] | None = None,
    seed: int | np.random.Generator = 0,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot quantile residuals against Normal quantiles, fitted values and predictors.

    If the model fits, the first panel follows its diagonal, and in the others the quartiles of
    the residuals follow the dashed lines.

    Parameters
    ----------
    panels : str or list of str, optional
        "qq", "fitted", or names of predictors. By default, both and the first four predictors.
    alpha : float
        The probability that any one point lies outside the band of the "qq" panel.
    max_rows : int
        Of more rows than this, a random sample is used, and the caption says so.
    labels : dict, optional
        Readable names for columns.
    seed : int or Generator
        Residuals of counts and classes are drawn at random within each step of their distribution.
    ax : Axes, optional
        Where to draw a single panel.
    fig : Figure, optional

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    variables, rng = Variables(results.model), generator(seed)
    if panels is None:
        panels = ["qq", "fitted", *variables.names[:_DEFAULT_PREDICTORS]]
    names = (
        list(panels) if isinstance(panels, Iterable) and not isinstance(panels, str) else [panels]
    )
    if not 0 < len(names) <= _MOST_PANELS:
        raise InputError(f"Name from 1 to {_MOST_PANELS} panels; got {len(names)}.")
    columns = {name: variables.along(name) for name in names if name not in ("qq", "fitted")}
    sample = Subsample.of(results, max_rows, rng)
    residuals, fitted = quantile_residuals(sample, rng)
    across = 2 if len(names) == 4 else math.ceil(len(names) / math.ceil(len(names) / 3))
    size = (4.8, 3.8) if len(names) == 1 else (3.2, 2.8)
    figure, axes = style.panels(len(names), across, size, ax, fig)
    entries = {}
    for panel, name in zip(axes, names, strict=True):
        if name == "qq":
            entries[f"{percent(1 - alpha)} pointwise band"] = _qq(panel, residuals, alpha)
        else:
            column = Column(name, fitted, None)
            text = _fitted_label(results.model)
            if name in columns:
                column = replace(columns[name], values=columns[name].values[sample.positions])
                text = style.label(name, labels, 32)
            entries |= _against(panel, column, residuals, rng)
            panel.set_xlabel(text, **style.PLAIN)
            if column.times is not None:
                style.time_ticks(panel, column.times.index, text)
        style.tidy(panel)
    for panel in axes[::across]:
        panel.set_ylabel("Quantile residual")
    style.legend(axes, [(handle, name) for name, handle in entries.items()])
    thinned = f"Points are thinned to about {_MOST_POINTS:,}." * (len(sample) > _MOST_POINTS)
    capped = f"Residuals are capped at \N{PLUS-MINUS SIGN}{_CAP:.1f}." * int(
        abs(residuals).max() >= _CAP
    )
    style.caption(axes, [sample.note, thinned, capped])
    return figure


def _fitted_label(model: ModelSpec) -> str:
    if model.family.has_classes and len(model.response.levels or ()) > 2:
        return "Highest fitted probability"
    return "Fitted probability" if model.family.has_classes or is_binary(model) else "Fitted mean"


def quantile_residuals(sample: Subsample, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each observation's residual and mean at the reported values. Classes count as ordered."""
    theta, family = reported_theta(sample.results.estimates), sample.results.model.family

    def jump(predictive: Predictive) -> Array:
        eta, y, size = predictive.predictors.at(theta), predictive.y, predictive.size
        mean = family.mean(eta)
        if sample.results.model.family.has_classes:
            codes = np.arange(len(mean))[:, None]
            below, upto = (mean * (codes < y)).sum(axis=0), (mean * (codes <= y)).sum(axis=0)
            return np.stack([below, upto, mean[1] if len(mean) == 2 else mean.max(axis=0)])
        return np.stack(np.broadcast_arrays(*family.cdf_step(y, eta, size), mean))

    bottom, top, mean = sample.over(jump)
    return normal_scores(bottom, top, rng), mean


def _qq(ax: Axes, residuals: Array, alpha: float) -> Any:
    count = len(residuals)
    ranks = np.arange(1, count + 1)
    if count > _MOST_POINTS:  # even steps in the score keep every point of the tails
        scores = np.linspace(-1, 1, _MOST_POINTS) * special.ndtri(1 - 0.5 / count)
        ranks = np.unique(np.ceil(special.ndtr(scores) * count).astype(int))
    x = special.ndtri((ranks - 0.5) / count)
    tails = np.array([[alpha / 2], [1 - alpha / 2]])
    limits = special.ndtri(special.betaincinv(ranks, count + 1 - ranks, tails))
    band = ax.fill_between(x, *limits, color=style.BLUE, alpha=0.2, linewidth=0)
    ax.axline((0, 0), slope=1, color=style.GREY, linewidth=0.8, linestyle="--")
    ax.scatter(x, np.sort(residuals)[ranks - 1], _area(count), "#333333", linewidths=0)
    ax.set_xlabel("Normal quantile")
    return band


def _against(
    ax: Axes, column: Column, residuals: Array, rng: np.random.Generator
) -> dict[str, Any]:
    x, count = column.values, len(residuals)
    shown = rng.permutation(count)[:_MOST_POINTS]
    jitter = rng.uniform(-0.2, 0.2, len(shown)) if column.levels else 0
    options: dict[str, Any] = {"alpha": 0.25 if count > 500 else 0.6, "rasterized": count > 500}
    ax.scatter(x[shown] + jitter, residuals[shown], _area(count), style.GREY, lw=0, **options)
    for level in special.ndtri(_QUARTILES):
        expected = ax.axhline(level, color="black", linewidth=0.7, linestyle="--")
    bins = x
    if column.levels:
        style.name_ticks(ax, column.levels)
    else:
        many = int(np.clip(count**0.5 / 2, 2, 20))
        bins = np.searchsorted(np.quantile(x, np.arange(1, many) / many), x)
        ax.locator_params(axis="x", nbins=5)
    order = np.argsort(bins, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(bins[order])) + 1)
    middles = np.array([np.median(x[rows]) for rows in groups])
    quartiles = np.array([np.quantile(residuals[rows], _QUARTILES) for rows in groups])
    marks: dict[str, Any] = {"marker": "_", "linestyle": "", "markeredgewidth": 1.8}
    marks = {**marks, "markersize": np.clip(100 / len(groups), 2, 18)} if column.levels else {}
    lines = ax.plot(middles, quartiles, color=style.ORANGE, linewidth=1.5, **marks)
    return {"observed quartiles": lines[1], "expected quartiles": expected}


def _area(count: int) -> float:
    return float(np.clip(200 / np.sqrt(count), 4, 16))
