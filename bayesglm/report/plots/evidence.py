"""The log evidence against a hyperparameter."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.learning.evidence import choose_hyperparameter
from bayesglm.fitting.fit import FittedModel
from bayesglm.report.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_NATS = 25.0


def plot_evidence(
    results: FittedModel,
    name: str | None = None,
    *,
    ax: Axes | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Plot the log marginal likelihood against a hyperparameter, and mark the fit's own value.

    The curve takes 25 fits with the hyperparameter held. In each, the others are fixed, learned
    or integrated out as they are in the model.

    Parameters
    ----------
    name : str, optional
        A name in `hyperparameters`, or "prior_scale" for the scale of the slopes' fixed priors.
        By default, the first of: a prior's unknown, a learned extra parameter, the fixed scale,
        any extra parameter.
    ax : Axes, optional
    fig : Figure, optional

    Returns
    -------
    Figure
    """
    from matplotlib import ticker
    from scipy.interpolate import CubicSpline

    hyper = choose_hyperparameter(results, name)
    t, heights, sound = hyper.curve()
    t, heights, sound = (each[np.isfinite(heights)] for each in (t, heights, sound))
    figure, (ax,) = style.panels(1, 1, (5.5, 3.2), ax, fig)
    fine = np.union1d(t, np.linspace(t[0], t[-1], 300))
    # A spline through a cliff would ring, so it goes through a flattened one.
    flattened = CubicSpline(t, np.arcsinh((heights - heights.max()) / _SHOWN_NATS))
    x, curve = hyper.natural(fine), heights.max() + _SHOWN_NATS * np.sinh(flattened(fine))
    ax.plot(x, curve, color=style.BLUE, linewidth=1.8)
    if not sound.all():
        doubtful = hyper.natural(t[~sound]), heights[~sound]
        ax.plot(*doubtful, "x", color=style.GREY, label="doubtful")
    value, height = float(hyper.natural(hyper.at)), np.interp(hyper.at, t, heights)
    ax.axvline(value, color=style.ORANGE, linestyle="--", linewidth=1)
    ax.plot(value, height, "o", color=style.ORANGE, label=f"{hyper.status}: {value:.3g}")

    top = curve.max()
    depth = min(top - curve.min(), max(_SHOWN_NATS, 1.3 * (top - height))) or 1.0
    ax.set_ylim(top - 1.05 * depth, top + 0.08 * depth)
    low, high = x[curve >= top - 1.05 * depth][[0, -1]]
    if low > 0 and high > 5 * low and hyper.natural is not np.asarray:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.set_xlim(low, high)
    ax.set_xlabel(style.shortened(hyper.label, 70), **style.PLAIN)
    ax.set_ylabel("log marginal likelihood")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(framealpha=1)
    style.tidy(ax)
    return figure
