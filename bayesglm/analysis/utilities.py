"""Unordered classes' probabilities, averaged over an independent Normal effect for each class.

The class that occurs has the largest utility: its predictor, its effect and a Gumbel noise
(McFadden 1974). So however many classes there are, one integral over that maximum gives them all.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from bayesglm.arrays import Array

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
_CACHED_VALUES = 2**14


def average_softmax(eta: Array, sd: Array) -> Array:
    """For predictors and sds of one shape, with the classes first; NaN past `MOST_SD`."""
    shape, step = eta.shape, _CACHED_VALUES // len(eta)
    eta, sd = eta.reshape(len(eta), -1), sd.reshape(len(eta), -1)
    found = np.empty(eta.shape)
    for some in (slice(at, at + step) for at in range(0, eta.shape[1], step)):
        known = np.isfinite(eta[:, some].sum(axis=0)) & (sd[:, some].max(axis=0) <= MOST_SD)
        if known.all():
            found[:, some] = _shares(eta[:, some], sd[:, some])
        else:
            own = _shares(np.where(known, eta[:, some], 0), np.where(known, sd[:, some], 0))
            found[:, some] = np.where(known, own, np.nan)
    return found.reshape(shape)


def _shares(eta: Array, sd: Array) -> Array:
    """The integrals of each utility's reversed hazard under the maximum's distribution function."""
    gaps = (eta - _BELOW * sd).max(axis=0) - eta
    near = np.minimum(gaps, _GAPS[-2])
    between = _interpolation(sd.ravel(), near.ravel())
    below, hazards = ((between @ table).reshape(len(eta), -1) for table in _tables())
    hazards += below.sum(axis=0)
    integrals = np.exp(hazards, out=hazards).reshape(*eta.shape, -1) @ _WEIGHTS
    shares = integrals * np.exp(near - gaps)
    return shares / shares.sum(axis=0)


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
