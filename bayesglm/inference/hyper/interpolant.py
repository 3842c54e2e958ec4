"""A polynomial stand-in for a costly density of a few hyperparameters, checked against it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bayesglm.arrays import Array
from bayesglm.inference.importance import Weighted
from bayesglm.inference.terms import Differentiable

# Nodes along each axis, by number of hyperparameters.
_NODES = {1: 48, 2: 22, 3: 13}
_DEPTH_NATS = 9.0
_MOST_ERROR_NATS = 0.004


@dataclass(frozen=True, eq=False)
class Interpolant:
    """A Chebyshev series inside a box, and the density itself outside."""

    exact: Differentiable
    middle: Array
    reach: Array
    coefficients: Array

    @property
    def cost(self) -> float:
        return 20 + self.exact.cost / 10

    def evaluate(self, theta: Array, order: int) -> tuple[Array]:
        """The log density at each row of `theta`; there are no derivatives."""
        scaled = (theta - self.middle) / self.reach
        inside = (np.abs(scaled) <= 1).all(axis=1)
        heights = np.empty(len(theta))
        heights[inside] = self._series(scaled[inside])
        if not inside.all():
            heights[~inside] = self.exact.evaluate(theta[~inside], 0)[0]
        return (heights,)

    def _series(self, scaled: Array) -> Array:
        count = len(self.coefficients)
        first, *others = (chebvander(axis, count - 1) for axis in scaled.T)
        found = first @ self.coefficients.reshape(count, -1)
        for terms in others:
            found = (terms[:, None] @ found.reshape(len(terms), count, found.shape[1] // count))[
                :, 0
            ]
        return found[:, 0]


def interpolate(target: Differentiable, pilot: Weighted) -> Differentiable:
    """A stand-in that agrees with `target` on the pilot's points, or else `target` itself."""
    count = pilot.theta.shape[1]
    if count not in _NODES:
        return target
    heights = target.evaluate(pilot.theta, 0)[0]
    bulk = pilot.theta[heights > heights.max() - _DEPTH_NATS]
    middle, reach = (bulk.max(axis=0) + bulk.min(axis=0)) / 2, np.ptp(bulk, axis=0) / 2
    nodes = chebpts1(_NODES[count])
    grid = np.stack(np.meshgrid(*[nodes] * count, indexing="ij"), axis=-1)
    values = target.evaluate(middle + reach * grid.reshape(-1, count), 0)[0]
    coefficients = values.reshape(grid.shape[:-1])
    inverse = np.linalg.inv(chebvander(nodes, len(nodes) - 1))
    for _ in range(count):
        coefficients = np.tensordot(coefficients, inverse, (0, 1))
    found = Interpolant(target, middle, reach, coefficients)
    gaps = np.where(np.isfinite(heights), found.evaluate(pilot.theta, 0)[0] - heights, 0.0)
    error = np.sqrt(pilot.weights @ np.expm1(gaps) ** 2)
    return found if error <= _MOST_ERROR_NATS else target
