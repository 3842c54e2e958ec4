"""Integrals over a cluster's tilted distribution: the Gaussian, with its true rows for their sites.

A cluster's rows move together along one standardised direction z, and are taken to be independent
given it. So one outer rule over z, with an inner rule for each row, gives every expectation.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesglm.arrays import Array, Selection
from bayesglm.inference.ep.rows import Density
from bayesglm.linalg.quadrature import normal_rule

# Nodes, and the largest roughness for which they are accurate to about 1e-4 on logistic and
# Poisson rows. Up to 9 they are Gauss-Hermite; past that an even grid follows a step better.
_OUTER_NODES, _OUTER_REACH = (5, 9, 21, 41, 81, 121), (0.25, 0.6, 1.5, 3.5)
_INNER_NODES, _INNER_REACH = (1, 2, 3, 5, 9, 21), (0.004, 0.12, 0.35, 0.7, 1.3)
# The last grid is twice as wide: a level that gives up on its rows has a second mode far out.
_GRID_SDS = 6.0
# Arrays of this many values stay in the processor's cache.
_PIECE_VALUES = 2**16


@lru_cache
def rule(count: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard Normal."""
    if count <= 9:
        nodes, weights = normal_rule(count)
    else:
        nodes = np.linspace(-_GRID_SDS, _GRID_SDS, count) * (1 + (count == _OUTER_NODES[-1]))
        weights = softmax(-(nodes**2) / 2)
    return nodes, np.log(weights)


class Piece(NamedTuple):
    """Some whole clusters that share their rules."""

    clusters: Array
    rows: Array
    starts: Array
    outer: int
    inner: int


def steepness(density: Density, mean: Array, sd: Array, starts: Array | None) -> Array:
    """How fast the log of each row's curvature changes with its predictor: 1 for a Poisson.

    Given the `starts` of clusters, a change counts only beside the cluster's typical leverage.
    """
    x = mean + sd * np.array([[-2.0], [0.0], [2.0]])
    curvature = np.abs(np.broadcast_to(density(x, 2).hessian[0][0], x.shape))
    # A row that is flat throughout needs no care, however fast its curvature vanishes.
    typical = np.nansum(curvature[1]) / max((~np.isnan(curvature[1])).sum(), 1)
    leverage = (curvature + 1e-3 * typical) * (sd * sd + 1e-300)
    if starts is not None and len(starts) < len(sd):
        # Otherwise one curvature that passes through zero would call for the finest rules.
        sizes = np.diff(starts, append=len(sd))
        leverage += np.repeat(np.add.reduceat(leverage, starts, axis=1) / sizes, sizes, axis=1)
    logs = np.log(leverage)
    change = np.nan_to_num(np.abs(logs[::2] - logs[1]).max(axis=0), nan=20.0, posinf=20.0)
    return change / np.maximum(2 * sd, 1e-150)


def pieces(
    starts: Array, link: Array, rest: Array, copies: int = 1, heavy: bool = False
) -> Iterator[Piece]:
    """Group clusters by the rules that they need; `link` and `rest` are in units of steepness."""
    sizes, reach = np.diff(starts, append=len(link)), np.abs(link)
    outer = np.searchsorted(_OUTER_REACH, np.maximum.reduceat(reach, starts))
    if heavy:
        outer[outer > 1] = len(_OUTER_NODES) - 1
    # A row that z hardly moves shows its curvature only through an inner rule.
    rest = np.where(rest > reach, np.maximum(rest, 2 * _INNER_REACH[0]), rest)
    inner = np.searchsorted(_INNER_REACH, np.maximum.reduceat(rest, starts))
    tiers, counts = outer * len(_INNER_NODES) + inner, np.outer(_OUTER_NODES, _INNER_NODES).ravel()
    # One call on finer rules costs less than several on a few rows each.
    top = outer.max() * len(_INNER_NODES) + inner.max()
    if copies * (counts[top] * len(link) - counts[tiers] @ sizes) < _PIECE_VALUES / 4:
        tiers[:] = top
    for tier in np.unique(tiers):
        clusters = np.flatnonzero(tiers == tier)
        totals = sizes[clusters].cumsum() * (counts[tier] * copies) // _PIECE_VALUES
        for own in np.split(clusters, np.flatnonzero(np.diff(totals)) + 1):
            firsts = sizes[own].cumsum() - sizes[own]
            rows = np.repeat(starts[own] - firsts, sizes[own]) + np.arange(sizes[own].sum())
            at, within = divmod(tier, len(_INNER_NODES))
            yield Piece(own, rows, firsts, _OUTER_NODES[at], _INNER_NODES[within])


@dataclass(frozen=True, eq=False)
class Spread:
    """Each row's predictor as `mean + link * z + rest * t`, with z shared by its cluster.

    `shared` is the sd that it owes to the core.
    """

    mean: Array
    link: Array
    rest: Array
    shared: Array | float = 0.0

    @classmethod
    def of(cls, mean: Array, variance: Array, link: Array) -> Spread:
        """From the whole variance."""
        return cls(mean, link, np.sqrt((variance - link**2).clip(min=0)))

    @cached_property
    def sd(self) -> Array:
        """Each row's sd."""
        return np.sqrt(self.link**2 + self.rest**2)

    def take(self, rows: Selection) -> Spread:
        """Some of the rows."""
        return Spread(self.mean[..., rows], self.link[rows], self.rest[rows])


class Tilted:
    """The tilted distributions of a piece's clusters.

    Arrays run over the inner nodes, the outer nodes, any leading axes of the mean, and the rows.

    Attributes
    ----------
    steps : ndarray
        The predictors at the nodes, less their means.
    jet : Jet
        The log density there.
    log_mass : ndarray
        For each cluster, the log of the Gaussian's mean of its rows over their sites.
    along : ndarray
        For each cluster, the probability of each outer node.
    """

    def __init__(
        self, piece: Piece, density: Density, sites: Array, spread: Spread, order: int
    ) -> None:
        (z, log_z), (t, log_t) = rule(piece.outer), rule(piece.inner)
        outer = (-1,) + (1,) * spread.mean.ndim
        inner = (*outer, 1)
        self.steps = spread.link * z.reshape(outer) + spread.rest * t.reshape(inner)
        x = spread.mean + self.steps
        self.jet = density(x, order)
        logs = x * (sites[0] / 2)
        logs -= sites[1]
        logs *= x
        logs += self.jet.value
        self._inner: Array | None = None
        if len(t) > 1:
            top = np.maximum(logs.max(axis=0), -1e300)
            logs -= top
            logs += log_t.reshape(inner)
            total = np.exp(logs, out=logs).sum(axis=0) + 1e-300
            self._inner, by_row = np.divide(logs, total, out=logs), top + np.log(total)
        else:
            by_row = logs[0]
        self._sizes = np.diff(piece.starts, append=len(piece.rows))
        self._alone = len(piece.starts) == len(piece.rows)
        logs = by_row if self._alone else np.add.reduceat(by_row, piece.starts, axis=-1)
        logs += log_z.reshape(outer)
        top = np.maximum(logs.max(axis=0), -1e300)
        along = np.exp(logs - top)
        total = along.sum(axis=0)
        self.log_mass, self.along = top + np.log(total), along / total

    @cached_property
    def weights(self) -> Array:
        """Each row's probability of each pair of nodes."""
        outer = self.along if self._alone else np.repeat(self.along, self._sizes, axis=-1)
        return outer[None] if self._inner is None else self._inner * outer

    def weighted(self, values: Array) -> Array:
        """Values times their weights, which are zero wherever the values overflow."""
        found = self.weights * values
        return found if np.isfinite(found.sum()) else np.where(self.weights > 0, found, 0.0)
