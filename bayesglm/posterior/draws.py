"""A posterior held as weighted draws."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.base import Marginals, Posterior

_SCORES = np.linspace(-3.0, 3.0, 13)


@dataclass(frozen=True, eq=False)
class DrawnMarginals(Marginals):
    """m x n values with m weights that sum to one."""

    values: Array
    weights: Array

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.values

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self.weights @ (self.values - self.mean) ** 2)

    def quantile(self, probabilities: Array) -> Array:
        ends, weights, values = self._sorted
        middles = np.broadcast_to(ends - weights / 2, values.shape)
        found = [np.interp(probabilities, *table) for table in zip(middles, values, strict=True)]
        return np.reshape(found, (-1, len(probabilities))).T

    def order_statistic(self, probabilities: Array) -> Array:
        """The first draws at which the distribution function reaches some probabilities."""
        ends, _, values = self._sorted
        ranks = [(ends < each * ends[:, -1:]).sum(axis=1) for each in probabilities]
        return values[np.arange(len(values)), ranks]

    def cdf(self, values: Array) -> Array:
        return (self.weights @ (self.values <= values)).clip(0, 1)

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self.values, self.weights

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        """For each quantity, the probability up to each draw, its weight, and the draws."""
        by_quantity = np.ascontiguousarray(self.values.T)
        if np.ptp(self.weights) == 0:
            return self.weights.cumsum()[None], self.weights, np.sort(by_quantity, axis=1)
        order = by_quantity.argsort(axis=1)
        weights = self.weights[order]
        return weights.cumsum(axis=1), weights, np.take_along_axis(by_quantity, order, axis=1)


@dataclass(frozen=True, eq=False)
class Draws(Posterior):
    """One parameter vector per row of `values`, with weights that sum to one."""

    schema = "posterior.draws"

    values: Array
    weights: Array

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.values

    @cached_property
    def covariance(self) -> Array:
        scaled = (self.values - self.mean) * np.sqrt(self.weights)[:, None]
        return scaled.T @ scaled

    def marginals(self, matrix: Matrix, place: slice) -> DrawnMarginals:
        shape = len(self.weights), matrix.shape[0]
        values = np.broadcast_to(matrix.dot(self.values[:, place]), shape)
        return DrawnMarginals(values, self.weights)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.values[systematic_picks(self.weights, draws, rng)]

    def points(self, count: int) -> tuple[Array, Array]:
        # A thinned set would fall short of the accuracy that the route checked.
        return self.values, self.weights

    def normal_scores(self, values: Array) -> Array:
        """Each entry of some parameter vectors as a Normal score, smoothly and within bounds."""
        levels = np.r_[-3.5, _SCORES, 3.5]
        found = [np.interp(*each, levels) for each in zip(values.T, self._knots, strict=True)]
        return np.reshape(found, values.shape[::-1]).T

    def clipped(self, values: Array) -> Array:
        """Parameter vectors, moved in to the bounds past which their scores no longer change."""
        return values.clip(self._knots[:, 0], self._knots[:, -1])

    @cached_property
    def _knots(self) -> Array:
        knots = DrawnMarginals(self.values, self.weights).quantile(ndtr(_SCORES))
        # One more knot at each end carries the outer slopes on for a little way.
        return np.vstack([2 * knots[0] - knots[1], knots, 2 * knots[-1] - knots[-2]]).T
