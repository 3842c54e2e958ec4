"""Integrals over a cluster's tilted distribution: the Gaussian, with its true rows for their sites.

A cluster's rows move together along one standardised direction z, and are taken to be independent
given it. So one outer rule over z, with an inner rule for each row, gives every expectation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesglm.arrays import Array, Selection
from bayesglm.inference.ep.rows import Density
from bayesglm.linalg.quadrature import normal_rule

# Nodes, and the largest roughness for which they are accurate to about 1e-4 on logistic and
# Poisson rows. Up to 9 they are Gauss-Hermite; past that an even grid follows a step better.
_OUTER_NODES, _OUTER_REACH = (5, 9, 15, 21, 31, 41, 81, 121), (0.25, 0.6, 1.0, 1.5, 2.3, 3.5)
_INNER_NODES, _INNER_REACH = (1, 2, 3, 5, 9, 21), (0.004, 0.12, 0.35, 0.7, 1.3)
# The last grid is twice as wide: a level that gives up on its rows has a second mode far out.
_GRID_SDS = 6.0
# Arrays of this many values stay in the processor's cache.
_PIECE_VALUES = 2**16
# The calls for one more part take as long as so many values.
_PART_VALUES = 4000


@lru_cache
def rule(count: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard Normal."""
    if count <= 9:
        nodes, weights = normal_rule(count)
    else:
        nodes = np.linspace(-_GRID_SDS, _GRID_SDS, count) * (1 + (count == _OUTER_NODES[-1]))
        weights = softmax(-(nodes**2) / 2)
    return nodes, np.log(weights)


class Part(NamedTuple):
    """The rows of a piece that share an inner rule, in runs from some of its clusters."""

    rows: Array
    clusters: Selection
    starts: Array
    inner: int

    def for_rows(self, by_cluster: Array) -> Array:
        """Each row's entry of something that the piece's clusters have, on the last axis."""
        found = by_cluster[..., self.clusters]
        if len(self.starts) == len(self.rows):
            return found
        return np.repeat(found, run_lengths(self.starts, len(self.rows)), axis=-1)


class Piece(NamedTuple):
    """Some whole clusters that share an outer rule."""

    clusters: Array
    rows: Array
    starts: Array
    outer: int
    parts: list[Part]


def run_lengths(starts: Array, count: int) -> Array:
    """The lengths of the runs that begin at `starts`, among `count` rows."""
    return np.concatenate([starts[1:], [count]]) - starts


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
        sizes = run_lengths(starts, len(sd))
        leverage += np.repeat(np.add.reduceat(leverage, starts, axis=1) / sizes, sizes, axis=1)
    logs = np.log(leverage)
    change = np.nan_to_num(np.abs(logs[::2] - logs[1]).max(axis=0), nan=20.0, posinf=20.0)
    return change / np.maximum(2 * sd, 1e-150)


def pieces(
    starts: Array,
    link: Array,
    rest: Array,
    copies: int = 1,
    heavy: bool = False,
    scored: bool = False,
) -> Iterator[Piece]:
    """Group clusters by the rules that they need; `link` and `rest` are in units of steepness.

    Rows that are `scored` in another predictor, as for a sigma, always get an inner rule.
    """
    sizes, reach = run_lengths(starts, len(link)), np.abs(link)
    tiers = np.searchsorted(_OUTER_REACH, np.maximum.reduceat(reach, starts))
    if heavy:
        tiers[tiers > 1] = len(_OUTER_NODES) - 1
    # A row that z hardly moves shows its curvature only through an inner rule.
    rest = np.where(scored | (rest > reach), np.maximum(rest, 2 * _INNER_REACH[0]), rest)
    inner = np.take(_INNER_NODES, np.searchsorted(_INNER_REACH, rest))
    outer, widths = np.take(_OUTER_NODES, tiers), copies * np.add.reduceat(inner, starts)
    for count, clusters in _by_rule(outer, widths, 2 * _PART_VALUES):
        totals = widths[clusters].cumsum() * count // _PIECE_VALUES
        for own in np.split(clusters, np.flatnonzero(np.diff(totals)) + 1):
            firsts = sizes[own].cumsum() - sizes[own]
            rows = np.repeat(starts[own] - firsts, sizes[own]) + np.arange(sizes[own].sum())
            parts = _parts(rows, firsts, inner[rows], count * copies)
            yield Piece(own, rows, firsts, count, list(parts))


def _parts(rows: Array, starts: Array, inner: Array, width: int) -> Iterator[Part]:
    for count, own in _by_rule(inner, np.full(len(rows), width), _PART_VALUES):
        if len(own) == len(rows):
            yield Part(rows, slice(None), starts, count)
        else:
            firsts = np.searchsorted(own, starts)
            clusters = np.flatnonzero(run_lengths(firsts, len(own)))
            yield Part(rows[own], clusters, firsts[clusters], count)


def _by_rule(nodes: Array, widths: Array, spare: int) -> Iterator[tuple[int, Array]]:
    """Each rule in use, and which items take it: a finer one, if that costs few `spare` values."""
    totals = np.bincount(nodes, widths)
    counts, least = np.flatnonzero(totals).tolist(), 0
    for count, finer in zip_longest(counts, counts[1:]):
        if finer is None or (finer - count) * totals[least : count + 1].sum() > spare:
            yield count, np.flatnonzero((least <= nodes) & (nodes <= count))
            least = count + 1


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
    """The tilted distributions of a piece's clusters, given the `density` of some of the rows.

    Attributes
    ----------
    parts : list of Nodes
    log_mass : ndarray
        For each cluster, the log of the Gaussian's mean of its rows over their sites.
    along : ndarray
        For each cluster, the probability of each outer node.
    """

    def __init__(
        self,
        piece: Piece,
        density: Callable[[Array], Density],
        sites: Array,
        spread: Spread,
        order: int,
    ) -> None:
        self.parts = [
            Nodes(part, piece.outer, density(part.rows), sites, spread, order)
            for part in piece.parts
        ]
        logs = np.empty((piece.outer, *spread.mean.shape[:-1], len(piece.clusters)))
        logs.T[:] = rule(piece.outer)[1]
        for nodes in self.parts:
            logs[..., nodes.part.clusters] += nodes.by_cluster
        top = np.maximum(logs.max(axis=0), -1e300)
        along = np.exp(logs - top)
        total = along.sum(axis=0)
        self.log_mass, self.along = top + np.log(total), along / total

    def __iter__(self) -> Iterator[tuple[Nodes, Array]]:
        """Each part, with its rows' probability of each pair of nodes."""
        for nodes in self.parts:
            outer = nodes.part.for_rows(self.along)
            yield nodes, outer[None] if nodes.inner is None else nodes.inner * outer


class Nodes:
    """A part's rows at each pair of nodes.

    Arrays run over the inner nodes, the outer nodes, any leading axes of the mean, and the rows.

    Attributes
    ----------
    steps : ndarray
        The predictors, less their means.
    jet : Jet
        The log density there.
    inner : ndarray or None
        The probability of each inner node given the outer, if there are several.
    by_cluster : ndarray
        Given the outer node, the log of the mean of a cluster's rows over their sites.
    """

    def __init__(
        self, part: Part, outer: int, density: Density, sites: Array, spread: Spread, order: int
    ) -> None:
        self.part, spread, (w, b) = part, spread.take(part.rows), sites.take(part.rows, axis=1)
        z, (t, log_t), shape = rule(outer)[0], rule(part.inner), (-1,) + (1,) * spread.mean.ndim
        self.steps = spread.link * z.reshape(shape) + spread.rest * t.reshape(*shape, 1)
        x = spread.mean + self.steps
        self.jet = density(x, order)
        logs = x * (w / 2)
        logs -= b
        logs *= x
        logs += self.jet.value
        self.inner: Array | None = None
        if len(t) > 1:
            top = np.maximum(logs.max(axis=0), -1e300)
            logs -= top
            logs += log_t.reshape(*shape, 1)
            total = np.exp(logs, out=logs).sum(axis=0) + 1e-300
            self.inner, by_row = np.divide(logs, total, out=logs), top + np.log(total)
        else:
            by_row = logs[0]
        alone = len(part.starts) == len(part.rows)
        self.by_cluster = by_row if alone else np.add.reduceat(by_row, part.starts, axis=-1)
        self._sites, self._mean = (w, b), spread.mean

    @cached_property
    def slopes(self) -> Array:
        """Those of the log of each row over its site."""
        w, b = self._sites
        return self.jet.gradient[0] + w * self.steps + (w * self._mean - b)

    @property
    def curvatures(self) -> Array:
        """Its second derivatives."""
        return self.jet.hessian[0][0] + self._sites[0]


def weighted(weights: Array, values: Array) -> Array:
    """Values times their weights, which are zero wherever the values overflow."""
    found = weights * values
    return found if np.isfinite(found.sum()) else np.where(weights > 0, found, 0.0)
