"""A posterior in which some hyperparameters are held at learned values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.normals import Normals


@dataclass(frozen=True, eq=False)
class Pinned(Posterior):
    """`free` describes every parameter but those at `positions`, which equal `values`."""

    schema = "posterior.pinned"

    free: Posterior
    positions: Array
    values: Array

    @property
    def mean(self) -> Array:
        return self._whole(self.free.mean)

    @cached_property
    def covariance(self) -> Array:
        total = np.zeros((len(self.mean), len(self.mean)))
        total[np.ix_(self._others, self._others)] = self.free.covariance
        return total

    def covariance_of(self, combinations: Array) -> Array:
        return self.free.covariance_of(combinations[:, self._others])

    def covariance_with(self, combinations: Array) -> Array:
        total = np.zeros(combinations.shape)
        total[:, self._others] = self.free.covariance_with(combinations[:, self._others])
        return total

    def row_covariances(self, predictors: Predictors) -> Array:
        if self.positions.min() > np.r_[predictors.places[-1]].max():
            return self.free.row_covariances(predictors)
        return super().row_covariances(predictors)

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        if place.start in self.positions:
            center = matrix.dot(self.mean[place])
            return Normals(center, np.zeros_like(center))
        before = int((self.positions < place.start).sum())
        return self.free.marginals(matrix, slice(place.start - before, place.stop - before))

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        return self.free.with_noise(matrix, place, size)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._whole(self.free.sample(draws, rng))

    def points(self, count: int) -> tuple[Array, Array]:
        theta, weights = self.free.points(count)
        return self._whole(theta), weights

    def _whole(self, free: Array) -> Array:
        theta = np.empty((*free.shape[:-1], free.shape[-1] + len(self.positions)))
        theta[..., self._others], theta[..., self.positions] = free, self.values
        return theta

    @cached_property
    def _others(self) -> Array:
        return np.delete(np.arange(len(self.free.mean) + len(self.positions)), self.positions)
