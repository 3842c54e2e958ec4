"""A few weighted values of the hyperparameters that stand for a large sample of them."""

from __future__ import annotations

from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtr, softmax

from bayesglm.arrays import Array
from bayesglm.inference.tolerances import NARROW_LOG_SD
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.draws import Draws

# A wide scale makes long tails in what it governs, which only outlying nodes can show. These are
# the degrees to integrate exactly, up to each sd on the log scale.
_DEGREES, _WIDTHS = np.array([2, 4, 6, 9]), (NARROW_LOG_SD, 0.2, 0.45)
# Past this many hyperparameters, all their products would take over 50 nodes.
_MOST_CROSSED = 8
# The total degree among the wide ones, by their number.
_CROSSED_DEGREES = {2: 5, 3: 4, 4: 3}
# What is not a scale moves the other parameters about linearly, unless it is more skewed.
_MILD_SKEWNESS = 0.3
_FARTHEST_SCORE = 2.8
_EVEN_SCORES, _MOST_CLOSE = np.linspace(-3.25, 3.25, 11), 2


def few_nodes(sample: Draws, units: Array, scales: Array | np.bool_, cheap: bool = False) -> Draws:
    """Nodes and weights that integrate polynomials in the Normal scores; heaviest first.

    `scales` says which of the hyperparameters are logs of scales. Where fits are `cheap`, a wide
    scale gets closer nodes, since the limits of a level that it governs may rest on a small part
    of its range.
    """
    count, sd = len(units), np.sqrt(np.diag(sample.covariance))
    degrees = _DEGREES[np.searchsorted(_WIDTHS, sd / units)]
    skewed = np.abs(sample.weights @ ((sample.values - sample.mean) / sd) ** 3) > _MILD_SKEWNESS
    degrees = np.where(scales | skewed, degrees, degrees.clip(max=4))
    close = cheap & scales & (degrees > 4) & (count <= _MOST_CLOSE)
    if count == 1:
        scores, weights = normal_rule(degrees[0] // 2 + 1 + (degrees[0] > 6))
        if close.all():
            scores, weights = _EVEN_SCORES, softmax(-(_EVEN_SCORES**2) / 2)
        order = np.argsort(-weights)
        return Draws(sample.coordinates().quantile(ndtr(scores[order])), weights[order])
    if degrees.max() == 2:
        values = sample.mean + _simplex(count) @ np.linalg.cholesky(sample.covariance).T
        return Draws(values, np.full(count + 1, 1 / (count + 1)))
    if count <= _MOST_CROSSED:
        return _recombined(sample, degrees, close)
    # A mirrored simplex under a Gaussian copula has every moment right up to the third.
    root = np.linalg.cholesky(
        np.corrcoef(sample.normal_scores(sample.sample(2048, np.random.default_rng(0))).T)
    )
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(count, count))).Q
    scores = np.vstack([corners := _simplex(count) @ turn @ root.T, -corners])
    table = sample.coordinates().quantile(ndtr(grid := np.linspace(-3.2, 3.2, 33)))
    values = [np.interp(own, grid, column) for own, column in zip(scores.T, table.T, strict=True)]
    return Draws(np.transpose(values), np.full(len(scores), 1 / len(scores)))


def _simplex(count: int) -> Array:
    """The corners of a regular simplex, which have zero mean and unit covariance (Stroud 1957)."""
    return np.linalg.qr(np.ones((count + 1, 1)), mode="complete").Q[:, 1:] * np.sqrt(count + 1)


def _recombined(sample: Draws, degrees: Array, close: Array) -> Draws:
    """Some of the points, weighted to have the moments of all (Tchakaloff 1957)."""
    from scipy.optimize import nnls

    count = len(degrees)
    orders, wide = _monomials(np.arange(count), 2, count), np.flatnonzero(degrees > 4)
    orders += _monomials(wide, _CROSSED_DEGREES.get(len(wide), 2), count)
    for axis, highest in zip(
        np.eye(count, dtype=int), degrees.clip(max=7 if count == 2 else 4), strict=True
    ):
        orders += [axis * power for power in range(3, highest + 1)]
    scores, powers = sample.normal_scores(sample.values), np.unique(orders, axis=0).T
    single = np.polynomial.chebyshev.chebvander(scores.T / 3.5, powers.max()).swapaxes(1, 2)
    features = reduce(np.multiply, (own[at] for own, at in zip(single, powers, strict=True))).T
    gaps = (scores[:, close, None] - _EVEN_SCORES[2:-2]).reshape(len(scores), -1)
    features = np.c_[features, np.exp(-3 * gaps**2)]
    # Points far in the tails would be chosen first, and are the hardest to fit at.
    usual = np.abs(scores).max(axis=1) < _FARTHEST_SCORE
    usual &= sample.weights > 0.1 * np.median(sample.weights)
    inner = np.flatnonzero(usual)[: max(512, 12 * features.shape[1])]
    lengths = np.linalg.norm(features[inner], axis=1)
    system = (features[inner] / lengths[:, None]).T, sample.weights @ features
    weights = nnls(*system, maxiter=20_000)[0] / lengths
    order = np.argsort(-weights)[: np.count_nonzero(weights > 1e-4)]
    return Draws(sample.values[inner[order]], weights[order] / weights[order].sum())


def _monomials(among: Array, degree: int, count: int) -> list[Array]:
    """The powers of `count` variables in each product of some of them, up to a total degree."""
    picks = combinations_with_replacement([*among, count], degree)
    return [np.bincount(pick, minlength=count + 1)[:count] for pick in picks]
