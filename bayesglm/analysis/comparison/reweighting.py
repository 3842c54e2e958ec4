"""Each row's leave-one-out density from the full posterior, without fitting again."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.forecast import Forecast
from bayesglm.arrays import Array
from bayesglm.inference.accuracy import effective_size, normalised, pareto_k

# Weights with a lighter tail are more accurate as they are, on evenly spread points.
_WORTH_SMOOTHING = 0.3


def leave_out(forecast: Forecast, shortcut: bool) -> Array:
    """Each row's log density without it and with it, then three figures about its weights.

    These are Pareto k, the largest factor on any point's weight, and the effective number of
    points. With `shortcut`, rows of little influence need no weights, and have NaN there.
    """
    found = np.full((5, forecast.n_rows), np.nan)
    pending = np.ones(forecast.n_rows, dtype=bool)
    if shortcut:
        found[:2], pending = _second_order(forecast)
    width = len(forecast.source.cloud[1]) * len(forecast.source.layout.places)
    forecast.fill(found, pending, partial(Forecast.in_pieces, width=width, work=_reweighted))
    return found


def smoothed(log_weights: Array, k: float) -> Array:
    """Weights that sum to one, the largest replaced by quantiles of a Pareto tail of shape k."""
    weights = normalised(log_weights)
    if not _WORTH_SMOOTHING < k < 10:
        return weights
    length = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    largest = np.argpartition(weights, -length - 1)[-length - 1 :]
    edge, *tail = largest[np.argsort(weights[largest])]
    excess = weights[tail] - weights[edge]
    scale = np.median(excess)
    for _ in range(20):  # the likeliest scale for this shape is a fixed point
        scale *= (1 + k) * np.mean(excess / (scale + k * excess))
    quantiles = scale / k * np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length))
    weights[tail] = np.minimum(weights[edge] + quantiles, weights.max())
    return weights / weights.sum()


def _removed(forecast: Forecast) -> Array:
    """How much of each row is left out: one of its repeats, or all that there is."""
    frequency = forecast.block.observed.frequency
    return np.ones(forecast.n_rows) if frequency is None else np.minimum(frequency, 1)


def _second_order(forecast: Forecast) -> tuple[Array, Array]:
    """Both densities from the predictors' covariance, and the rows that bend too much for that."""
    density = partial(forecast.family.log_density, forecast.y, size=forecast.size)
    eta, middle = forecast.sigma_points(), density(forecast.center)
    near = density(eta) - middle
    stretch = 4 / np.sqrt(len(eta))
    far = density([at + stretch * (x - at) for x, at in zip(eta, forecast.center, strict=True)])
    calm = (abs(far - middle).max(axis=0) < 0.5) & (abs(near.mean(axis=0)) < 0.01)
    likelihood, weights = np.exp(near), np.exp(-_removed(forecast) * near)
    left_out = (weights * likelihood).sum(axis=0) / weights.sum(axis=0)
    return middle + np.log([left_out, likelihood.mean(axis=0)]), ~calm


def _reweighted(forecast: Forecast) -> Array:
    points, weights = forecast.source.cloud
    logs = forecast.family.log_density(forecast.y, forecast.at(points), forecast.size)
    found = np.empty((5, forecast.n_rows))
    lpd = special.logsumexp(logs, 0, weights[:, None])
    log_weights = np.log(weights)
    for row, (own, removed) in enumerate(zip(logs.T.copy(), _removed(forecast), strict=True)):
        # An approximate posterior may reach where the likelihood is zero; the true one cannot.
        ratios = np.where(np.isfinite(own), -removed * own, -np.inf)
        k = pareto_k(log_weights + ratios)
        shares, peak = smoothed(log_weights + ratios, k), own.max()
        elpd = peak + np.log(shares @ np.exp(own - peak))
        largest = np.exp(ratios[weights > 0].max() + removed * elpd)
        found[:, row] = elpd, lpd[row], k, largest, effective_size(shares)
    return found
