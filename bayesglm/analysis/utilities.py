"""Unordered classes' probabilities, averaged over an independent Normal effect for each class.

The class that occurs has the largest utility: its predictor, its effect and a Gumbel noise
(McFadden 1974). So however many classes there are, one integral over that maximum gives them all.
For a few classes with small effects, a product rule is quicker still.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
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
# A rule that suits this share is applied to all, since picking them out would take longer.
_NEARLY_ALL = 0.8
# Single precision holds the odds of a class with these log odds, and their products with nodes'.
_LEAST_SINGLE = -60


@np.errstate(all="ignore")
def average_softmax(eta: Sequence[Array], sd: Sequence[Array]) -> Array:
    """For each class's predictors and sds, which broadcast together; NaN past `MOST_SD`."""
    count, every = len(eta), np.broadcast_arrays(*eta, *sd)
    if every[count - 1].ndim == 2 and np.isfortran(every[count - 1]):  # spares copies
        return average_softmax(*([np.atleast_2d(x).T for x in own] for own in (eta, sd))).mT
    shape, sds = every[0].shape, np.array(np.broadcast_arrays(*sd), np.float32)
    # Where whole columns have the same sds, they share the work on those.
    length = shape[-1] if sds.shape[1:] == (1, shape[-1]) else every[0].size
    sds = sds if sds[0].size == length else np.array(every[count:], np.float32)
    sds, eta = sds.reshape(count, 1, length), [x.reshape(-1, length) for x in every[:count]]
    found = np.empty((count, *eta[0].shape))
    for rule, some in _pieces(sds[:, 0], _CACHED_VALUES // (count * len(eta[0])) + 1):
        gaps = np.array([each[:, some] for each in eta], np.float32)
        gaps -= gaps.max(axis=0)
        shares = rule(gaps if gaps.min() > _LEAST_SINGLE else gaps.astype(float), sds[..., some])
        # In double precision, the likeliest class keeps its distance from 1.
        shares = shares.astype(float)
        found[..., some] = np.divide(shares, shares.sum(axis=0), out=shares)
    return found.reshape(count, *shape)


def _pieces(sd: Array, step: int) -> Iterator[tuple[Callable[..., Array], slice | Array]]:
    """So many columns at a time, with the quickest rule that holds for them."""
    varied, widest = np.flatnonzero(sd.any(axis=1)), sd.max(axis=0)
    rules: dict[float, Callable[[Array, Array], Array]] = {
        most: partial(_on_a_grid, varied=varied, count=count)
        for most, count in _GRIDS.items()
        if count ** len(varied) <= _MOST_POINTS
    }
    left = np.ones(len(widest), bool)
    for most, rule in (rules | {MOST_SD: _shares}).items():
        own = left & (widest <= most)
        if left.all() and most in rules and own.mean() > _NEARLY_ALL:
            yield from ((rule, slice(at, at + step)) for at in range(0, len(own), step))
        else:
            places = np.flatnonzero(own)
            yield from ((rule, places[at : at + step]) for at in range(0, len(places), step))
        left &= ~own
    if left.any():
        yield lambda eta, sd: np.nan * eta, np.flatnonzero(left)


def _on_a_grid(eta: Array, sd: Array, varied: Array, count: int) -> Array:
    """By a product rule over the `varied` classes, whose points share their exponentials."""
    nodes, margins = _grid(count, len(varied))
    odds = np.exp(eta)
    terms = np.exp(nodes * sd[varied, None]) * odds[varied, None]
    total = np.delete(odds, varied, axis=0).sum(axis=0, keepdims=True)
    for each in terms:
        total = (total[:, None] + each).reshape(-1, *eta.shape[1:])
    sums = margins @ np.divide(1, total, out=total).reshape(len(total), -1)
    odds *= sums[0].reshape(eta.shape[1:])
    odds[varied] = np.einsum("kjab,kjab->kab", terms, sums[1:].reshape(terms.shape))
    return odds


@cache
def _grid(count: int, axes: int) -> tuple[Array, Array]:
    """An axis's nodes; and the weights of all points, then of those at each node of each axis."""
    nodes, weights = normal_rule(count)
    places = np.indices((count,) * axes).reshape(axes, count**axes)
    among = (places[:, None] == np.arange(count)[:, None]).reshape(-1, count**axes)
    margins = np.vstack([np.ones(count**axes), among]) * weights[places].prod(axis=0)
    return nodes.astype(np.float32)[:, None, None], margins.astype(np.float32)


def _shares(eta: Array, sd: Array) -> Array:
    """The integrals of each utility's reversed hazard under the maximum's distribution function."""
    gaps = (eta - _BELOW * sd).max(axis=0) - eta
    near = np.fmin(gaps, _GAPS[-2])
    between = _interpolation(np.broadcast_to(sd, eta.shape).ravel(), near.ravel())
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
