"""Each parameter's prior against its posterior."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesglm.analysis.checks.sensitivity import PRUNED
from bayesglm.analysis.parameters import inclusion_probabilities, quantiles_at
from bayesglm.arguments import check_alpha, display_names, positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.pooled import is_pooled
from bayesglm.report.plots import style
from bayesglm.text import percent, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEFAULT_PANELS = 24
_MOST_PANELS = 60
_SCORES = np.linspace(-3, 3, 121)
# Beyond these probabilities of zero, the spike or the slab is not drawn.
_NEGLIGIBLE, _CERTAIN = 0.001, 0.999


def plot_posterior(
    results: FittedModel,
    names: str | Iterable[str] | None = None,
    *,
    alpha: float = 0.05,
    labels: Mapping[str, str] | None = None,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot each parameter's posterior density and its prior, on one vertical scale.

    Under a spike at zero, a stem shows its probability, and the curve is the density otherwise.

    Parameters
    ----------
    names : str or list of str, optional
        The parameters to show, at most 60. By default, the first 24, without learned values,
        pruned columns and the coefficients of curves and group terms.
    alpha : float
        The probability outside the shaded, equal-tailed interval.
    labels : dict, optional
        Readable names for some of the parameters.
    ax : Axes, optional
        Where to draw a single parameter.
    fig : Figure, optional
        Where to draw a panel for each parameter.

    Returns
    -------
    Figure
    """
    check_alpha(alpha)
    estimates = results.estimates
    varying = ~estimates.learned & ~estimates.local & ~(estimates.sd < PRUNED)
    plain = np.flatnonzero(varying & ~is_pooled(results.model)).tolist()
    usual = plain or list(range(len(estimates.names)))
    total, first = len(usual), usual[:_DEFAULT_PANELS]
    chosen = first if names is None else positions_of(names, estimates.names)
    if len(chosen) > _MOST_PANELS:
        raise InputError(
            f"{len(chosen):,} parameters are more than the {_MOST_PANELS} panels that one figure "
            "holds. Name fewer, or use plot_coefficients."
        )
    shown = display_names(labels, estimates.names)
    quantiles = quantiles_at(results, chosen, special.ndtr(_SCORES)).T
    zero = _spikes(results)
    limits = quantiles_at(results, chosen, np.array([alpha / 2, 1 - alpha / 2])).T
    columns = min(math.ceil(math.sqrt(len(chosen))), 4) if len(chosen) > 3 else len(chosen)
    figure, axes = style.panels(len(chosen), columns, (3, 2) if columns > 1 else (5, 3), ax, fig)
    curve = "sampling distribution" if estimates.maximum_likelihood else "posterior"
    for panel, at, own, (low, high) in zip(axes, chosen, quantiles, limits, strict=True):
        chance = zero.get(estimates.names[at], 0)
        if 0 < chance < _CERTAIN:
            own = _slab_quantiles(results, at, chance)
        x, density = _density(own)
        if chance >= _CERTAIN or np.ptp(own) < PRUNED:
            x, density = np.array([-1.0, 1.0]) + own[len(own) // 2], np.zeros(2)
            chance = chance or float(abs(own).max() < PRUNED)
        panel.plot(x, density, color=style.BLUE, linewidth=1.8, label=curve)
        inside = np.linspace(low, high, 200)
        heights = np.interp(inside, x, density, 0, 0)
        interval = f"{percent(1 - alpha)} interval"
        panel.fill_between(inside, heights, color=style.BLUE, alpha=0.2, lw=0, label=interval)
        if not estimates.maximum_likelihood:
            _draw_prior(panel, results, at, x)
        panel.set_xlabel(style.wrapped(style.shortened(shown[at], 90), 32), **style.PLAIN)
        if chance > _NEGLIGIBLE:
            panel.axvline(0, ymax=chance * 0.8, color="black", linewidth=2, label="exactly zero")
            panel.set_title(f"P(zero): {probability(chance)}", fontsize="small", color=style.GREY)
        panel.set_ylim(0, 1.3 * density.max() or 1)
        panel.set_yticks([])
        panel.locator_params(axis="x", nbins=5)
        panel.ticklabel_format(axis="x", scilimits=(-3, 5))
        style.tidy(panel, keep=("bottom",))
    cut = f"The first {len(chosen)} of {total:,} parameters" if names is None else None
    _legend(axes, cut if len(chosen) < total else None)
    style.caption(axes, [style.trust(results)])
    return figure


def _spikes(results: FittedModel) -> dict[str, float]:
    """The probability that each coefficient with a spike is exactly zero."""
    if results.fit.maximum_likelihood or not len(results.model.prior.joint.switches):
        return {}
    return dict(1 - inclusion_probabilities(results))


def _slab_quantiles(results: FittedModel, position: int, zero: float) -> Array:
    """A coefficient's quantiles, given that it is not zero."""
    levels = special.ndtr(_SCORES) * (1 - zero)
    negative = 1 - zero - results.estimates.prob_positive()[position]
    return results.estimates.quantile(levels + zero * (levels > negative))[:, position]


def _density(quantiles: Array) -> tuple[Array, Array]:
    """Points on a density, from a local line through its quantiles against their Normal scores.

    The smoothing hides the noise of random draws, and leaves a Normal density as it is.
    """
    gaps = _SCORES - _SCORES[:, None]
    kernel = np.exp(-((gaps / (0.25 + 0.03 * _SCORES[:, None] ** 2)) ** 2) / 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    gaps = gaps - (kernel * gaps).sum(axis=1, keepdims=True)
    slopes = (kernel * gaps) @ (quantiles - quantiles.mean()) / (kernel * gaps**2).sum(axis=1)
    floor = 1e-12 * (np.ptp(quantiles) or 1.0)
    return quantiles, np.exp(-(_SCORES**2) / 2) / np.sqrt(2 * np.pi) / np.maximum(slopes, floor)


def _draw_prior(ax: Axes, results: FittedModel, position: int, x: Array) -> None:
    margin = 0.1 * (x[-1] - x[0])
    low = x[0] - margin
    if results.estimates.groups[position].transform is not None and x[0] > 0:
        low = max(low, x[0] / 10)
    grid = np.linspace(low, x[-1] + margin, 300)
    prior = results.model.prior_density(results.estimates.names[position], grid)
    if prior is not None:
        ax.plot(grid, prior, color=style.ORANGE, linestyle="--", label="prior", zorder=3)


def _legend(axes: list[Axes], title: str | None) -> None:
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    handles, names = list(entries.values()), list(entries)
    if len(axes) == 1:
        axes[0].legend(handles, names, loc="upper center", ncols=3, frameon=False)
        return
    holder = axes[0].figure
    place = "outside upper center" if holder.figure.get_constrained_layout() else "upper center"
    holder.legend(handles, names, loc=place, ncols=4, frameon=False, title=title)  # type: ignore[call-overload]
