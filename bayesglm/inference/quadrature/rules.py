"""Rules for an integral over a level's few effects, once those are about standard Normal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.quadrature import normal_rule

# By the number of effects: the Gauss-Hermite nodes on each axis, and each grid's step and steps.
_NODES = {1: (5, 9, 15), 2: (5, 7, 11), 3: (4, 5, 7), 4: (3, 4, 5)}
_GRIDS = {
    1: ((0.25, 26), (0.08, 100)),
    2: ((0.5, 11), (0.2, 33)),
    3: ((0.7, 7), (0.4, 14)),
    4: ((0.9, 5), (0.6, 8)),
}
MOST_EFFECTS = max(_GRIDS)
# A grid spreads out as a sinh, since a likelihood that levels off leaves the prior's long tail.
_STRETCH = 0.3
# The corners of a product rule that weigh less change no digit that counts.
_LEAST_WEIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class Rule:
    """Q x d nodes, and the logs of weights that give one for exp(-z'z / 2)."""

    nodes: Array
    log_weights: Array


@dataclass(frozen=True, eq=False)
class Grid(Rule):
    """The trapezoid rule, whose error falls exponentially (Trefethen and Weideman 2014).

    Its `cells` fill a ball, and are counted in whole steps from the centre.
    """

    cells: Array
    step: float

    @classmethod
    def of(cls, depth: int, step: float, reach: int) -> Grid:
        """For so many effects, out to `reach` steps."""
        cells = np.array(list(product(range(-reach, reach + 1), repeat=depth)))
        cells = cells[np.linalg.norm(cells, axis=1) < reach + 0.5]
        widths = step * np.cosh(_STRETCH * step * cells) / np.sqrt(2 * np.pi)
        return cls(_stretched(step * cells), np.log(widths).sum(axis=1), cells, step)

    def misfit(self, weights: Array) -> Array:
        """For L x Q probabilities: how far alternate cells disagree, or the variance on the rim."""
        rim = np.linalg.norm(self.cells, axis=1) > self.cells.max() - 0.5
        on_rim = weights @ (rim * (self.nodes**2).mean(axis=1))
        return np.maximum(abs(weights @ (-1.0) ** self.cells.sum(axis=1)), on_rim)

    def draws(self, weights: Array, chosen: Array, uniforms: Array) -> Array:
        """A point from each `chosen` row of weights, an axis at a time (Rosenblatt 1952).

        The points have their axes first, as the `uniforms` that they come from do.
        """
        side, depth = 2 * (reach := self.cells.max()) + 1, len(uniforms)
        table = np.zeros((len(weights), *[side] * depth))
        table[:, *(self.cells + reach).T] = weights
        axes = range(1, depth + 1)
        # A cell's mass differs from its node's by the curvature (Simpson's rule).
        masses = table + sum(np.diff(table, 2, axis, 0, 0) for axis in axes) / 24
        below, size, within = np.r_[0, masses.cumsum()], side**depth, []
        start = size * chosen
        for each in uniforms:
            wanted = (low := below[start]) + each * (below[start + size] - low)
            size //= side
            start = below[size:-1:size].searchsorted(wanted, "right") * size
            within.append((wanted - (low := below[start])) / (below[start + size] - low + 1e-300))
        # Within a cell, the log density is a plane.
        logs, found = np.log(table + _LEAST_WEIGHT), []
        for axis, share in zip(axes, within, strict=True):
            slope = np.gradient(logs, axis=axis).take(start) + 1e-9
            cell = start // side ** (depth - axis) % side - side / 2
            found.append(cell + np.log1p(share.clip(0, 1) * np.expm1(slope)) / slope)
        return _stretched(self.step * np.array(found))


@cache
def hermite_rules(depth: int) -> tuple[Rule, ...]:
    """Ever finer products of Gauss-Hermite rules for so many effects."""
    found = []
    for nodes, weights in map(normal_rule, _NODES[depth]):
        z, shares = (np.array(list(product(each, repeat=depth))) for each in (nodes, weights))
        kept = shares.prod(axis=1) > _LEAST_WEIGHT
        found.append(Rule(z[kept], (np.log(shares) + z * z / 2).sum(axis=1)[kept]))
    return tuple(found)


@cache
def grids(depth: int) -> tuple[Grid, ...]:
    """The usual grid for so many effects, and a fine one."""
    return tuple(Grid.of(depth, *each) for each in _GRIDS[depth])


def _stretched(values: Array) -> Array:
    return np.sinh(_STRETCH * values) / _STRETCH
