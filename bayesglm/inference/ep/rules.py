"""The quadrature rules for tilted distributions, and which clusters of rows take which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import roots_genlaguerre, softmax

from bayesglm.arrays import Array, Selection
from bayesglm.inference.ep.rows import Density
from bayesglm.linalg.quadrature import normal_rule

# Nodes, and the largest roughness for which they are accurate to about 1e-4 on logistic and
# Poisson rows. Up to 9 they are Gauss-Hermite; past that an even grid follows a step better.
_OUTER_NODES, _OUTER_REACH = (5, 9, 15, 21, 31, 41, 81, 121), (0.25, 0.6, 1.0, 1.5, 2.3, 3.5)
_INNER_NODES, _INNER_REACH = (1, 2, 3, 5, 9, 21), (0.004, 0.12, 0.35, 0.7, 1.3)
# On one, two or three further axes, by the same reaches. They keep a group sd within 0.01 of its
# posterior sd, or with three within 0.03.
_FURTHER_NODES = np.array(
    [[4, 5, 7, 9, 17, 31, 61], [4, 5, 6, 7, 9, 17, 25], [4, 4, 5, 5, 7, 9, 17]]
)
# Past so many axes, a product of rules gives way to spheres.
MOST_AXES = 4
# With this many on its spheres, 5 to 7 axes keep a group sd within 0.04 of its posterior sd.
_ROTATIONS = 48
# Beside such an axis, a row's own variation is folded into the outer rule up to this share of it.
_FOLDED = 0.2
# The last grid is twice as wide: a level that gives up on its rows has a second mode far out.
_GRID_SDS = 6.0
# Arrays of this many values stay in the processor's cache.
_PIECE_VALUES = 2**16
# The calls for one more part take as long as so many values.
_PART_VALUES = 4000


@dataclass(frozen=True, eq=False)
class Spread:
    """Each row's predictor as `mean + link * z + rest * t`, with z shared by its cluster.

    `links` are to z and then to the further axes, which are part of t. `shared` is the sd that it
    owes to the core.
    """

    mean: Array
    links: Array
    rest: Array
    shared: Array | float = 0.0

    @classmethod
    def of(cls, mean: Array, variance: Array, links: Array) -> Spread:
        """From the whole variance."""
        return cls(mean, links, np.sqrt((variance - links[0] ** 2).clip(min=0)))

    @property
    def link(self) -> Array:
        """Each row's covariance with z."""
        return self.links[0]

    @cached_property
    def sd(self) -> Array:
        """Each row's sd."""
        return np.sqrt(self.link**2 + self.rest**2)

    def take(self, rows: Selection) -> Spread:
        """Some of the rows."""
        return Spread(self.mean[..., rows], self.links[:, rows], self.rest[rows])


@lru_cache
def rule(count: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard Normal."""
    if count <= 9:
        nodes, weights = normal_rule(count)
    else:
        nodes = np.linspace(-_GRID_SDS, _GRID_SDS, count) * (1 + (count == _OUTER_NODES[-1]))
        weights = softmax(-(nodes**2) / 2)
    return nodes, np.log(weights)


@lru_cache
def outer_rule(counts: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """A product of rules, less its far corners; with many axes, a `_spherical_rule`.

    Returns its nodes on each axis, their log weights, and where each node of the first axis starts.
    """
    if len(across := np.flatnonzero(np.array(counts[1:]) > 1) + 1) >= MOST_AXES:
        return _spherical_rule(counts, across)
    rules = list(map(rule, counts))
    at = np.indices(counts).reshape(len(counts), -1)
    nodes, logs = (np.array([r[m][own] for r, own in zip(rules, at, strict=True)]) for m in (0, 1))
    out = np.abs(nodes) - np.abs(nodes).min(axis=1, keepdims=True)
    kept = np.linalg.norm(out / out.max(axis=1, keepdims=True).clip(min=_GRID_SDS), axis=0) < 1.001
    return nodes[:, kept], logs.sum(axis=0)[kept], np.flatnonzero(np.diff(at[0, kept], prepend=-1))


def _spherical_rule(counts: tuple[int, ...], across: Array) -> tuple[Array, Array, Array]:
    """The rule of z, with spheres on the axes `across` it (Genz and Monahan 1999).

    A sphere's points are the ends of some rotated sets of axes, so they grow slowly with those.
    """
    (z, log_z), size = rule(counts[0]), len(across)
    halves, shares = roots_genlaguerre((max(counts[1:]) + 3) // 2, size / 2 - 1)
    weights = np.outer(np.exp(log_z), shares / shares.sum())
    inside = z[:, None] ** 2 + 2 * (halves - halves[0]) <= 1.001 * max(_GRID_SDS, z[-1]) ** 2
    # The integrand varies over a sphere about as its radius cubed.
    errors = weights * halves**1.5
    repeats = np.ceil(_ROTATIONS * errors / errors.sum()).astype(int) * inside
    at, sphere = np.indices(weights.shape).reshape(2, -1).repeat(repeats.ravel(), axis=1)
    ends = rotations(len(at), size) * np.sqrt(2 * halves[sphere, None, None])
    nodes = np.zeros((len(counts), 2 * size * len(at)))
    nodes[0], nodes[across] = z[at].repeat(2 * size), np.hstack([ends, -ends]).reshape(-1, size).T
    logs = np.log(weights[at, sphere] / (2 * size * repeats[at, sphere])).repeat(2 * size)
    return nodes, logs, 2 * size * np.flatnonzero(np.diff(at, prepend=-1))


@lru_cache(maxsize=4)
def rotations(count: int, size: int) -> Array:
    """Random orthogonal matrices, the same at every call."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(count, size, size))).Q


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
    """Some whole clusters that share an outer rule, with so many nodes on each axis."""

    clusters: Array
    rows: Array
    starts: Array
    outer: tuple[int, ...]
    parts: list[Part]


def run_lengths(starts: Array, count: int) -> Array:
    """The lengths of the runs that begin at `starts`, among `count` rows."""
    return np.concatenate([starts[1:], [count]]) - starts


def joined_runs(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The rows of some runs, end to end, and where each run then begins."""
    firsts = sizes.cumsum() - sizes
    return np.repeat(starts - firsts, sizes) + np.arange(sizes.sum()), firsts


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
    spread: Spread,
    units: Array,
    copies: int = 1,
    heavy: bool = False,
    scored: bool = False,
    least_across: float = np.inf,
) -> Iterator[Piece]:
    """Group clusters by the rules that they need, given each row's `units` of steepness.

    Rows that are `scored` in another predictor, as for a sigma, always get an inner rule. The outer
    rule covers a further axis if that moves some row by `least_across` units.
    """
    sizes, links = run_lengths(starts, len(units)), np.abs(units * spread.links)
    reaches = np.maximum.reduceat(links, starts, axis=1)
    tiers = np.searchsorted(_OUTER_REACH, reaches)
    further = _FURTHER_NODES.take(len(links) - 2, axis=0, mode="clip")[tiers]
    counts = np.where(reaches > least_across, further, 1)
    if len(links) > MOST_AXES:
        # To cover only some of a level's wide axes is no better than to cover none.
        counts[1:] = counts[1:].max(axis=0)
    if heavy:
        tiers[tiers > 1] = len(_OUTER_NODES) - 1
    counts[0] = np.take(_OUTER_NODES, tiers[0])
    beyond = units * spread.rest

    def inner_nodes(rows: Selection, used: Array) -> Array:
        across = ((links[1:, rows] * used[1:]) ** 2).sum(axis=0)
        rest = np.sqrt((beyond[rows] ** 2 - across).clip(min=0))
        reach = np.sqrt(links[0, rows] ** 2 + across)
        folded = used[1:].any(axis=0) & (rest <= np.minimum(_FOLDED * reach, _INNER_REACH[1]))
        # A row that z hardly moves shows its curvature only through an inner rule.
        rest = np.where(scored | (rest > reach), np.maximum(rest, 2 * _INNER_REACH[0]), rest)
        return np.take(_INNER_NODES, np.searchsorted(_INNER_REACH, rest * ~folded))

    inner = inner_nodes(slice(None), np.repeat(counts > 1, sizes, axis=1))
    widths = copies * np.add.reduceat(inner, starts)
    for outer, clusters in _by_rules(counts, widths, np.arange(len(starts))):
        count, used = len(outer_rule(outer)[1]), np.array(outer)[:, None] > 1
        totals = widths[clusters].cumsum() * count // _PIECE_VALUES
        for own in np.split(clusters, np.flatnonzero(np.diff(totals)) + 1):
            rows, firsts = joined_runs(starts[own], sizes[own])
            nodes = inner_nodes(rows, used) if used[1:].any() else inner[rows]
            yield Piece(own, rows, firsts, outer, list(_parts(rows, firsts, nodes, count * copies)))


def _by_rules(counts: Array, widths: Array, some: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """As `_by_rule` for `some` clusters, on each axis in turn from the last."""
    if not len(counts):
        yield (), some
        return
    costs = widths[some] * counts[:-1, some].prod(axis=0)
    for count, own in _by_rule(counts[-1, some], costs, 2 * _PART_VALUES):
        for others, clusters in _by_rules(counts[:-1], widths * count, some[own]):
            yield (*others, count), clusters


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
