"""Unordered classes' probabilities, averaged over an independent Normal effect for each class.

The class that occurs has the largest utility: its predictor, its effect and a Gumbel noise
(McFadden 1974). So however many classes there are, one integral over that maximum gives them all.
For a few classes with small effects, a product rule is quicker still.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.linalg.quadrature import normal_rule

MOST_SD = 5.0
# Planes between knots this far apart give a log probability to about 0.001.
_STEP = 1 / 16
_SDS = np.arange(0, MOST_SD + 1.5 * _STEP, _STEP)
# The maximum is all but sure to lie above each predictor less so many of its sds.
_BELOW = 3.5
# A utility that counts far above that floor is a wide one, so the nodes spread out.
_EVEN = np.arange(-3, 13) / 4
_NODES, _WEIGHTS = 4 * np.sinh(_EVEN), np.cosh(_EVEN).astype(np.float32)
# From a predictor to the floor. Past the last of these, a hazard falls as the Gumbel's does.
_GAPS = np.arange(-_BELOW * MOST_SD - 1, 40, _STEP)
_CACHED_VALUES = 2**15
# The largest sds at which so many nodes a class give a probability to 0.3%, as the table does.
_GRIDS = {0.75: 3, 1.1: 4, 1.35: 5, 1.6: 6, 2.0: 8, 2.45: 11}
# A grid of more points is no quicker than the table. Timed.
_MOST_POINTS = 128


def average_softmax(eta: Array, sd: Array) -> Array:
    """For predictors and sds of one shape, with the classes first; NaN past `MOST_SD`."""
    shape, step = eta.shape, _CACHED_VALUES // len(eta)
    eta, sd = eta.reshape(len(eta), -1), sd.reshape(len(eta), -1)
    varied = np.flatnonzero(sd.any(axis=1))
    rules: dict[float, Callable[[Array, Array], Array]] = {
        most: partial(_on_a_grid, varied=varied, count=count)
        for most, count in _GRIDS.items()
        if count ** len(varied) <= _MOST_POINTS
    }
    widest = np.where(np.isfinite(eta.sum(axis=0)), sd.max(axis=0), np.nan)
    found, least = np.full(eta.shape, np.nan), -np.inf
    for most, rule in (rules | {MOST_SD: _shares}).items():
        own, least = np.flatnonzero((least < widest) & (widest <= most)), most
        for some in (own[at : at + step] for at in range(0, len(own), step)):
            shares = rule(eta.take(some, axis=1), sd.take(some, axis=1))
            for row, each in zip(found, shares / shares.sum(axis=0), strict=True):
                row[some] = each
    return found.reshape(shape)


def _on_a_grid(eta: Array, sd: Array, varied: Array, count: int) -> Array:
    """By a product rule over the `varied` classes, whose points share their exponentials."""
    nodes, margins = _grid(count, len(varied))
    odds = np.exp(eta - eta.max(axis=0))
    # Single precision serves the sums, in which the likeliest class swamps any that underflow.
    single, factors = odds.astype(np.float32), np.exp(nodes * sd.astype(np.float32)[varied, None])
    total = np.delete(single, varied, axis=0).sum(axis=0, keepdims=True)
    for terms in factors * single[varied, None]:
        total = (total[:, None] + terms).reshape(-1, eta.shape[1])
    sums = margins @ np.divide(1, total, out=total)
    per_odds = np.tile(sums[0], (len(eta), 1))
    per_odds[varied] = (factors * sums[1:].reshape(factors.shape)).sum(axis=1)
    return odds * per_odds


@cache
def _grid(count: int, axes: int) -> tuple[Array, Array]:
    """An axis's nodes; and the weights of all points, then of those at each node of each axis."""
    nodes, weights = normal_rule(count)
    places = np.indices((count,) * axes).reshape(axes, count**axes)
    among = (places[:, None] == np.arange(count)[:, None]).reshape(-1, count**axes)
    margins = np.vstack([np.ones(count**axes), among]) * weights[places].prod(axis=0)
    return nodes.astype(np.float32)[:, None], margins.astype(np.float32)


def _shares(eta: Array, sd: Array) -> Array:
    """The integrals of each utility's reversed hazard under the maximum's distribution function."""
    gaps = (eta - _BELOW * sd).max(axis=0) - eta
    near = np.minimum(gaps, _GAPS[-2])
    between = _interpolation(sd.ravel(), near.ravel())
    below, hazards = ((between @ table).reshape(len(eta), -1) for table in _tables())
    hazards += below.sum(axis=0)
    integrals = np.exp(hazards, out=hazards).reshape(*eta.shape, -1) @ _WEIGHTS
    return integrals * np.exp(near - gaps)


def _interpolation(sd: Array, gaps: Array) -> sparse.csr_array:
    """Weights on a table's rows. They are linear in the variance, as the log of a tail is."""
    down, across = (sd / _STEP).astype(np.float32), ((gaps - _GAPS[0]) / _STEP).astype(np.float32)
    row, column = np.floor(down), np.floor(across)
    down, across = (down - row) * (down + row) / (2 * row + 1), across - column
    first = (row * len(_GAPS) + column).astype(np.int32)
    places = np.stack([first + each for each in (0, 1, len(_GAPS), len(_GAPS) + 1)], axis=1)
    weights = np.stack([a * b for a in (1 - down, down) for b in (1 - across, across)], axis=1)
    starts = np.arange(0, places.size + 1, 4, dtype=np.int32)
    shape = len(sd), len(_SDS) * len(_GAPS)
    return sparse.csr_array((weights.ravel(), places.ravel(), starts), shape)


@cache
def _tables() -> tuple[Array, ...]:
    """A utility's log distribution function and log reversed hazard, at each knot and node."""
    noise = np.arange(-_GAPS[-1], _GAPS[-1] + _STEP / 2, _STEP)
    normal = np.exp(-((noise / np.maximum(_SDS, 1e-9)[:, None]) ** 2) / 2)
    levels = np.arange(_GAPS[0] + _NODES[0] - 1, _GAPS[-1] + _NODES[-1] + 1, _STEP)
    gumbel = levels[0] + noise[0] + _STEP * np.arange(len(levels) + len(noise) - 1)
    tail = np.exp(-gumbel)
    normal /= normal.sum(axis=1, keepdims=True)
    below, density = (
        np.log(normal @ sliding_window_view(each, len(levels)).copy() + 1e-300)
        for each in (np.exp(-tail), np.exp(-tail - gumbel))
    )
    at = _GAPS[:, None] + _NODES
    return tuple(
        np.concatenate([np.interp(at, levels, row) for row in logs], dtype=np.float32)
        for logs in (below, density - below)
    )
