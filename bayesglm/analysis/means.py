"""The posterior of each row's mean: its expectation, sd and limits."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.derived import summarise
from bayesglm.analysis.predictive import OUTSIDE, Predictive
from bayesglm.arrays import Array
from bayesglm.linalg.quadrature import normal_rule

# Nodes for a row, and the largest sd of the linear predictor that they integrate accurately.
# A bounded mean tends to a step, which needs close nodes; any other needs far-reaching ones.
_FOR_BOUNDED = ((3, 0.2), (12, 0.9), (48, 2.5), (400, np.inf))
_FOR_UNBOUNDED = ((3, 0.15), (12, 0.9), (40, np.inf))
# While no predictor has a larger sd, the log odds of each class are as good as Normal.
_NORMAL_LOG_ODDS = 0.15


def linear_means(predictive: Predictive) -> Array:
    """The posterior mean of each of the mean's linear predictors."""
    count = len(predictive.family.mean_labels)
    return (
        np.stack(predictive.center[:count]) if predictive.family.by_class else predictive.center[0]
    )


def expected_means(predictive: Predictive) -> Array:
    """The posterior expectation of each row's mean."""
    if predictive.source.estimand is not None:
        return summarise(predictive, np.empty(0))[0]
    if predictive.family.link.name == "identity" and not predictive.family.has_classes:
        return np.where(predictive.inside(), predictive.center[0], np.nan)
    return mean_moments(predictive)[0]


def mean_summary(predictive: Predictive, alpha: float) -> Array:
    """The expectation, sd, lower limit and upper limit of each row's expected response."""
    if predictive.source.estimand is not None:
        return summarise(predictive, np.array([alpha / 2, 1 - alpha / 2]))
    return np.concatenate([mean_moments(predictive), mean_limits(predictive, alpha)])


def mean_moments(predictive: Predictive) -> Array:
    """The expectation and sd of each row's mean, stacked."""
    if predictive.family.has_classes:
        return _of_classes(predictive, None)
    found = np.full((2, predictive.n_rows), np.nan)
    pending = predictive.inside()
    bounded = np.isfinite(predictive.family.support).all()
    for resolution, reach in _FOR_BOUNDED if bounded else _FOR_UNBOUNDED:
        attempt = np.full((3, predictive.n_rows), np.inf)
        tried = pending if predictive.curves is None else pending & ~(predictive.curves.sd > reach)
        predictive.fill(attempt, tried, partial(_integrate, resolution=resolution))
        np.copyto(found, attempt[:2], where=tried)
        pending &= attempt[2] > reach
        if not pending.any():
            break
    return found


def mean_limits(predictive: Predictive, alpha: float) -> Array:
    """The lower and upper limits of each row's mean, stacked."""
    tails = np.array([alpha / 2, 1 - alpha / 2])
    if predictive.family.has_classes:
        return _of_classes(predictive, tails)
    eta = predictive.in_pieces(predictive.node_count(3), lambda piece: piece.quantile(tails))
    ends = predictive.family.mean([eta])
    return np.where(predictive.inside(), [ends.min(axis=0), ends.max(axis=0)], np.nan)


def _integrate(predictive: Predictive, resolution: int) -> Array:
    """The mean's two moments, and a measure of how many nodes they need."""

    def work(piece: Predictive) -> Array:
        marginals = piece.marginals
        if piece.family.link.name == "identity":
            return np.stack([marginals.mean + piece.offset, marginals.sd, np.zeros(piece.n_rows)])
        nodes, weights = marginals.nodes(resolution)
        eta = nodes + piece.offset
        if piece.source.restricted:
            eta = _kept_inside(piece, eta)
        means = piece.family.mean([eta])
        mean = weights @ means
        sd = np.sqrt(weights @ (means - mean) ** 2)
        difficulty = marginals.sd
        if piece.source.restricted:
            # Near an end of the domain a link bends on a scale that depends on the units.
            curvature = abs(mean - piece.family.mean(piece.center)) / sd
            difficulty = np.fmax(difficulty, 2 * curvature)
        return np.stack([mean, sd, difficulty])

    return predictive.in_pieces(predictive.node_count(resolution), work)


def _kept_inside(predictive: Predictive, eta: Array) -> Array:
    """Pull in the tails of the rows that have a node past an end of the link."""
    low, high = predictive.quantile(np.array([OUTSIDE, 1 - OUTSIDE]))
    pulled = np.clip(eta, low, high)
    same_side = predictive.family.mean([eta]) * predictive.family.mean([pulled]) >= 0
    return np.where(same_side.all(axis=0), eta, pulled)


def _of_classes(predictive: Predictive, tails: Array | None) -> Array:
    """The moments of each class's mean, or its quantiles at `tails`: shape (2, classes, n)."""

    def work(piece: Predictive) -> Array:
        eta = piece.sigma_points()
        log_odds = special.logit(piece.family.mean(eta))
        center, sd = log_odds.mean(axis=1), log_odds.std(axis=1)
        if tails is not None:
            found = special.expit(center + special.ndtri(tails)[:, None, None] * sd)
        else:
            nodes, weights = normal_rule(3)
            means = special.expit(center[:, None] + nodes[:, None] * sd[:, None])
            mean = weights @ means
            spread = np.sqrt(weights @ (means - mean[:, None]) ** 2)
            found = np.stack([mean / mean.sum(axis=0), spread])
        narrow = (np.std(eta, axis=1) < _NORMAL_LOG_ODDS).all(axis=0) & np.isfinite(sd).all(axis=0)
        piece.fill(found, ~narrow, partial(_by_cubature, tails=tails))
        return found

    return predictive.in_pieces(2 * len(predictive.center) ** 2, work)


def _by_cubature(predictive: Predictive, tails: Array | None) -> Array:
    points, weights = predictive.source.cubature

    def work(piece: Predictive) -> Array:
        means = piece.family.mean(piece.at(points))
        if tails is not None:
            return np.quantile(means, tails, axis=1, weights=weights, method="inverted_cdf")
        mean = weights @ means
        return np.stack([mean, np.sqrt(weights @ (means - mean[:, None]) ** 2)])

    return predictive.in_pieces(len(weights) * len(predictive.center), work)
