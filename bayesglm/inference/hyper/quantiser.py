"""Nodes that each stand for a small cell of a sample (Lloyd 1982; Pagès 1998).

They assume nothing of what is integrated. Under a length scale, a row's limit may rest on any
corner of the sample, which a few nodes that match the coefficients' moments would misjudge.
"""

from __future__ import annotations

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.interpolation import squared_distances
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import Draws

_PICKS, _ROUNDS = 4096, 15
# The cells are laid over a sample with its tails raised by this power, since sds rest on those.
_TEMPERING = 0.3


def quantised(sample: Draws, importances: Array, count: int) -> Draws:
    """Up to `count` nodes, heaviest first, closer along the coordinates of more importance."""
    scores = sample.normal_scores(sample.values)
    raised = sample.weights * np.exp(_TEMPERING * np.vecdot(scores, scores) / 2)
    scores *= importances
    picked = scores[systematic_picks(raised, _PICKS, np.random.default_rng(0))]
    cells = _centroids(sample, scores, k_means(picked, count))
    # Centroids lack the variance within their cells, so they are spread out until they have it.
    sd = np.sqrt(sample.variances)
    whole, between = (_root(each.covariance / np.outer(sd, sd)) for each in (sample, cells))
    values = sample.mean + (cells.values - sample.mean) / sd @ np.linalg.solve(between, whole) * sd
    order = np.argsort(-cells.weights)
    return Draws(values[order], cells.weights[order])


def k_means(points: Array, count: int) -> Array:
    """The centres of up to `count` cells among some points in random order."""
    centres = points[:count]
    for _ in range(_ROUNDS):
        centres = _centroids(Draws(points, np.ones(len(points))), points, centres).values
    return centres


def _centroids(sample: Draws, places: Array, centres: Array) -> Draws:
    """The mean and the weight of the draws whose `places` are nearest to each centre."""
    cell = squared_distances(places, centres).argmin(axis=1)
    weights = np.bincount(cell, sample.weights)
    totals = np.array([np.bincount(cell, sample.weights * each) for each in sample.values.T])
    return Draws((totals[:, weights > 0] / weights[weights > 0]).T, weights[weights > 0])


def _root(covariance: Array) -> Array:
    """The symmetric one, which turns the nodes least."""
    values, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(values) @ axes.T
