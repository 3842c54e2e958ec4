"""What `plot_fit` draws: the fit along one predictor, and the data on the same scale."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesglm.analysis.dispatch import over_rows
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.means import expected_means, mean_summary
from bayesglm.analysis.plugin import PointMass
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.response_limits import new_limits
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.errors import UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws

_BAND_DRAWS = 2000
# An error of this share of a band's width cannot be seen.
_INVISIBLE = 0.005


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean at m points, its 2 x m limits, those of a new response, and some draws of it."""

    mean: Array
    limits: Array
    new: Array | None
    draws: Array


def is_rate(model: ModelSpec) -> bool:
    """Whether the offset multiplies the mean, so that dividing by it makes rows comparable."""
    family = model.family
    unbounded = family.support[1] == np.inf
    return model.rows.observed.offset is not None and family.link.name == "log" and unbounded


def responses(model: ModelSpec, estimand: Estimand | None = None) -> Array:
    """Every fitted row's response, per trial or per unit of exposure."""
    observed = model.rows.observed
    assert observed.y is not None
    y = model.family.on_mean_scale(model.family.recorded(observed.y), observed.size)
    y = y if estimand is None or estimand.inverse is None else estimand.inverse(y)
    return y / np.exp(observed.offset) if observed.offset is not None and is_rate(model) else y


def curves(
    results: FittedModel,
    rows: Rows,
    alpha: float,
    predictive: bool,
    theta: Array,
    evenly: bool,
    estimand: Estimand | None = None,
) -> list[Curve]:
    """The curve over some rows, or one for each class, with a draw at each row of `theta`.

    `evenly` says that the rows are even steps along a number.
    """
    model, posterior = results.model, results.fit.posterior
    asked = estimand or Estimand.of(model)
    source = PredictiveModel.of(asked, posterior)
    summary = over_rows(source, rows, lambda predictive: mean_summary(predictive, alpha))
    mean, limits = summary[0], summary[2:]
    if results.fit.maximum_likelihood:
        mean = over_rows(PredictiveModel.of(asked, PointMass(posterior.mean)), rows, expected_means)
    draws = np.empty((*mean.shape[:-1], 0, rows.n_rows))
    if len(theta):
        draws = over_rows(source, rows, lambda predictive: asked.means(predictive.block, theta))
    if model.family.has_classes and mean.ndim == 2:
        return [Curve(mean[at], limits[:, at], None, draws[at]) for at in range(len(mean))]

    thinned = PredictiveModel.of(asked, _thinned(posterior))

    def reach(at: Array) -> Array:
        """How far the limits of a new response are from the mean, in some of the rows."""
        predictive = Predictive(thinned, rows.take(at))
        with np.errstate(all="ignore"):
            return new_limits(predictive, alpha, np.vstack([mean[at], summary[1:, at]])) - mean[at]

    offset = rows.observed.offset
    unit = np.exp(offset) if offset is not None and is_rate(model) else 1.0
    new, every = None, np.arange(rows.n_rows)
    if predictive:
        with suppress(UndefinedError):  # a user's family need not define a distribution function
            smooth = evenly and not model.family.discrete
            gaps = _interpolated(reach, every) if smooth else reach(every)
            new = (mean + gaps).clip(*model.family.support) / unit
    return [Curve(mean / unit, limits / unit, new, draws / unit)]


def _thinned(posterior: Posterior) -> Posterior:
    """No more draws than the eye needs for a predictive band."""
    if not isinstance(posterior, Draws) or len(posterior.weights) <= _BAND_DRAWS:
        return posterior
    values = posterior.sample(_BAND_DRAWS, np.random.default_rng(0))
    return Draws(values, np.full(_BAND_DRAWS, 1 / _BAND_DRAWS))


def _interpolated(costly: Callable[[Array], Array], every: Array) -> Array:
    """Smooth curves at every position, from as few as a spline needs to predict the next ones."""
    from scipy.interpolate import CubicSpline

    known = np.union1d(every[::8], every[-1])
    found = np.empty((2, len(every)))
    found[:, known] = costly(known)
    for step in 4, 2, 1:
        if not np.isfinite(found[:, known]).all():
            return costly(every)
        more = np.setdiff1d(every[::step], known)
        found[:, more] = costly(more)
        error = abs(CubicSpline(known, found[:, known], axis=1)(more) - found[:, more])
        known = np.union1d(known, more)
        if (error <= _INVISIBLE * np.ptp(found[:, more], axis=0)).all():
            return CubicSpline(known, found[:, known], axis=1)(every)
    return found


def binned(x: Array, y: Array, weights: Array, count: int | None) -> tuple[Array, Array]:
    """Mean x and mean y in `count` bins of about equal weight, or at each level if it is None."""
    if count is None:
        bins = x
    else:
        step = max(len(x) // 50_000, 1)
        shares = np.arange(1, count) / count
        edges = np.quantile(x[::step], shares, weights=weights[::step], method="inverted_cdf")
        bins = np.searchsorted(edges, x)
    total = np.bincount(bins, weights)
    used = total > 0
    return (
        np.bincount(bins, weights * x)[used] / total[used],
        np.bincount(bins, weights * y)[used] / total[used],
    )
