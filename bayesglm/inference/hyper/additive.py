"""A sum of curves, each along one direction, as in projection pursuit (Friedman and Stuetzle 1981).

Each level of a factor skews the evidence in its own predictor, and each term in its own scale.
Among many hyperparameters no few nodes could show that to a process of all of them, but every node
shows it to each curve.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.ep.cells import factors
from bayesglm.inference.problem import Problem
from bayesglm.inference.tolerances import NARROW_LOG_SD
from bayesglm.linalg.arrow import combined
from bayesglm.linalg.columns import some_columns

# In sds at the peak, out to 9. A curve's second derivative takes a smooth step at each knot.
_KNOTS = 2.5 * np.sinh(np.linspace(-2, 2, 11))
_WIDTH = np.gradient(_KNOTS)
# A slope's squared error over that of a step in the second derivative.
_PENALTY = 0.005
# A factor with fewer levels is followed as well by the process alone.
_FEWEST_LEVELS = 5
# So are fewer scales: on 45 simulated models with two or three, curves gained nothing.
_FEWEST_SCALES = 4
# If no level is known better, the whole part may vanish, and the levels' effects do not add.
_VAGUE_SD = 0.5


@dataclass(frozen=True, eq=False)
class Additive:
    """Curves along R `directions`, which have unit sd at the peak, with R x knots `weights`.

    Each falls away outside its 2 x R `ends`, where nothing is known.
    """

    directions: Array
    weights: Array
    ends: Array

    @classmethod
    def beside_quadratic(
        cls, directions: Array, nodes: Array, values: Array, gradients: Array, trust: Array
    ) -> Additive:
        """Fit what no quadratic explains, by least squares weighted by `trust`."""
        scores, each = nodes @ directions.T, directions.repeat(len(_KNOTS), axis=0)
        heights, slopes = (part.reshape(len(nodes), -1) for part in _bends(scores))
        # A quadratic's gradient is linear.
        span = np.linalg.qr(np.c_[np.ones(len(nodes)), nodes] * trust[:, None]).Q
        bent = slopes * trust[:, None]
        bent -= span @ (span.T @ bent)
        gram, moments = (bent.T @ bent) * (each @ each.T), trust @ (bent * (gradients @ each.T))
        # So the trapezoid rule gives its rise from any one node.
        steps = nodes - nodes[at := np.vecdot(nodes, nodes).argmin()]
        weights = trust / (np.linalg.norm(steps, axis=1) / 2).clip(min=1)
        rises = heights - heights[at] - (slopes + slopes[at]) * (steps @ each.T) / 2
        seen = values - values[at] - np.vecdot(gradients + gradients[at], steps) / 2
        gram += (rises.T * weights**2) @ rises + _PENALTY * np.eye(len(each))
        found = np.linalg.solve(gram, moments + (seen * weights**2) @ rises)
        # A little room past the nodes lets the search move outwards.
        ends = np.array([scores.min(axis=0), scores.max(axis=0)]) * 1.2 + [[-0.5], [0.5]]
        return cls(directions, found.reshape(-1, len(_KNOTS)), ends)

    def at(self, points: Array) -> Array:
        """The value at each row."""
        beyond = (scores := points @ self.directions.T) - scores.clip(*self.ends)
        return np.tensordot(_bends(scores)[0], self.weights) - np.vecdot(beyond, beyond) / 2

    def gradients(self, points: Array) -> Array:
        """The gradient at each row, within the ends."""
        return np.vecdot(_bends(points @ self.directions.T)[1], self.weights) @ self.directions


class Curved(NamedTuple):
    """The combinations that get curves, and the designs and the lone scales that are among them."""

    combinations: Array
    designs: frozenset[int] = frozenset()
    scales: Array = np.empty(0, int)

    @classmethod
    def of(cls, problem: Problem, outer: Array, covariance: Array, lone: Array) -> Curved:
        """Of the parameters at `outer`: any levels' mean predictors, then the rest alone."""
        layout, every = problem.layout, np.eye(len(covariance))
        found, designs, plain = [], set(), np.ones(len(every), bool)
        for design, place in zip(layout.designs, layout.places, strict=True):
            own = np.arange(*outer.searchsorted([place.start, place.stop]))
            if design is None or len(own) < _FEWEST_LEVELS:
                continue
            for columns, means in _factor_means(problem, design, len(own)):
                levels = means @ every[own]
                if np.vecdot(levels @ covariance, levels).min() < _VAGUE_SD**2:
                    found.append(levels)
                    designs.add(design)
                    plain[own[columns]] = False
        if (np.diag(covariance)[lone] > NARROW_LOG_SD**2).sum() < _FEWEST_SCALES:
            lone = lone[:0]
        combinations = np.vstack([*found, every[plain]]) if found or len(lone) else every[:0]
        return cls(combinations, frozenset(designs), lone)


def _factor_means(problem: Problem, design: int, width: int) -> Iterator[tuple[Array, Array]]:
    """Among the first columns, those of each factor with enough levels, and each level's mean."""
    matrix = some_columns(problem.rows.take(slice(None)).matrices[design], np.arange(width))
    every = problem.rows.designs[design].columns.terms
    terms = {name: np.r_[at] for name, at in every.items() if at.stop <= width}
    for columns, codes in factors(terms, [matrix]):
        if len(counts := np.bincount(codes)) >= _FEWEST_LEVELS:
            shares = sparse.csr_array((1 / counts[codes], (codes, np.arange(len(codes)))))
            yield columns, combined(shares, matrix, dense=True)


def _bends(scores: Array) -> tuple[Array, Array]:
    """The value and the slope of each knot's curve, on a further last axis."""
    apart = scores[..., None] - _KNOTS
    length = np.sqrt(apart * apart + _WIDTH**2)
    return apart * length / 2, length - _WIDTH**2 / 2 / length
