"""A posterior held as weighted draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.base import Marginals, Posterior

_SCORES = np.linspace(-3.0, 3.0, 13)
# Up to this share of so many draws or more, it pays to sort only a tail.
_TAIL, _MANY_DRAWS = 0.051, 20_000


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
        return self._read(probabilities, _interpolated)

    def order_statistic(self, probabilities: Array) -> Array:
        """The first draws at which the distribution function reaches some probabilities."""
        return self._read(probabilities, _first_to_reach)

    def cdf(self, values: Array) -> Array:
        return (self.weights @ (self.values <= values).astype(float)).clip(0, 1)

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self.values, self.weights

    def _read(self, probabilities: Array, read: Callable[[Array, _Table], Array]) -> Array:
        if len(probabilities) == 2 and len(self.weights) > _MANY_DRAWS:
            low, high = np.array([[probabilities[0]], [1 - probabilities[1]]])
            if 0 < low < _TAIL and 0 < high < _TAIL:
                tails = [(low, 1), (high, -1)]
                found = [
                    [
                        sign * read(at, self._tail(sign * own, at.item())).item()
                        for at, sign in tails
                    ]
                    for own in np.ascontiguousarray(self.values.T)
                ]
                return np.reshape(found, (-1, 2)).T
        return read(probabilities, self._sorted)

    def _tail(self, values: Array, probability: float) -> _Table:
        """The start of the table of one quantity's draws, to a little past a probability."""
        some = np.sort(values[self._picks])
        for share in 1.5 * probability + 0.005, 6 * probability:
            kept = np.flatnonzero(values <= some[int(share * len(some))])
            table = _Table.of(values[None, kept], self.weights[kept])
            if len(kept) and table.ends[0, -1] - table.weights[0, -1] > probability:
                return table._replace(total=1.0)
        return _Table.of(values[None], self.weights)

    @cached_property
    def _picks(self) -> Array:
        """Draws that show roughly where a quantile lies."""
        return np.searchsorted(self.weights.cumsum(), np.linspace(0, 1, 1026)[1:-1])

    @cached_property
    def _sorted(self) -> _Table:
        return _Table.of(np.ascontiguousarray(self.values.T), self.weights)


class _Table(NamedTuple):
    """For each quantity, the probability up to each draw, its weight, the draws, and the whole."""

    ends: Array
    weights: Array
    values: Array
    total: Array | float

    @classmethod
    def of(cls, values: Array, weights: Array) -> _Table:
        """From each quantity's draws in a row, and the weights that they share."""
        if (weights == weights[:1]).all():
            ends = weights.cumsum()[None]
            return cls(ends, weights[None], np.sort(values, axis=1), ends[:, -1:])
        order = values.argsort(axis=1)
        ends = (weights := weights.take(order)).cumsum(axis=1)
        order += np.arange(len(values))[:, None] * values.shape[1]
        return cls(ends, weights, values.take(order), ends[:, -1:])


def _interpolated(probabilities: Array, table: _Table) -> Array:
    middles = np.broadcast_to(table.ends - table.weights / 2, table.values.shape)
    found = [np.interp(probabilities, *each) for each in zip(middles, table.values, strict=True)]
    return np.reshape(found, (-1, len(probabilities))).T


def _first_to_reach(probabilities: Array, table: _Table) -> Array:
    ranks = [(table.ends < each * table.total).sum(axis=1) for each in probabilities]
    return table.values[np.arange(len(table.values)), ranks]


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
