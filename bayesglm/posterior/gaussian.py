"""A Gaussian posterior, with or without a correction for skewness."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import mirrored_normals
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.normals import Normals


@dataclass(frozen=True, eq=False)
class Skew:
    """A third cumulant, as a weighted sum of cubes.

    Attributes
    ----------
    combinations : ndarray
        R x P linear combinations of the parameters, each with unit variance.
    weights : ndarray
        The third cumulant of any combination is these weights times the cubes of its
        covariances with those R.
    """

    schema = "posterior.skew"

    combinations: Array
    weights: Array

    @classmethod
    def matching(cls, combinations: Array, skewness: Array, covariance: Array) -> Skew:
        """The smallest third cumulant that gives each combination its skewness."""
        overlap = combinations @ covariance @ combinations.T
        overlap *= overlap * overlap
        # The ridge keeps almost collinear combinations from cancelling with huge weights.
        return cls(combinations, np.linalg.solve(overlap + 1e-3 * np.eye(len(overlap)), skewness))


@dataclass(frozen=True, eq=False)
class Gaussian(Posterior):
    """A Gaussian whose draws, given `skew`, pass through a slight quadratic bend."""

    schema = "posterior.gaussian"

    center: Array
    spread: Array
    skew: Skew | None = None

    @property
    def mean(self) -> Array:
        return self.center

    @property
    def covariance(self) -> Array:
        return self.spread

    def marginals(self, matrix: Matrix, place: slice) -> Normals:
        mean = np.broadcast_to(matrix.dot(self.center[place]), matrix.shape[:1]).copy()
        sd = np.sqrt(np.maximum(matrix.paired(self.spread[place, place], matrix), 0))
        if self.skew is None:
            return Normals(mean, sd)
        cumulant = np.zeros(len(sd))
        for first in range(0, len(self._loadings), 64):
            shared = matrix.dot(self._loadings[first : first + 64, place])
            cumulant += self.skew.weights[first : first + 64] @ (shared * shared * shared)
        return Normals(mean, sd, cumulant / np.maximum(sd**3, 1e-300))

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        """Row by row, the covariance of `left @ theta[here]` and `right @ theta[there]`."""
        return right.paired(self.spread[there, here], left)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.from_normals(rng.standard_normal((draws, len(self.center))))

    def points(self, count: int) -> tuple[Array, Array]:
        normals = mirrored_normals(count, len(self.center))
        return self.from_normals(normals), np.full(len(normals), 1 / len(normals))

    def from_normals(self, normals: Array) -> Array:
        """The parameter vectors that rows of standard Normal values stand for."""
        steps = normals @ self.root.T
        if self.skew is not None:
            scores = steps @ self.skew.combinations.T
            steps += ((scores**2 - 1) * (self.skew.weights / 6)) @ self._loadings
        return self.center + steps

    @cached_property
    def root(self) -> Array:
        """A square root of the covariance that does not depend on units."""
        return square_root(self.spread)

    @cached_property
    def _loadings(self) -> Array:
        assert self.skew is not None
        return self.skew.combinations @ self.spread


def square_root(covariance: Array) -> Array:
    """A square root of a covariance, singular or not, that does not depend on units."""
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    variances, axes = np.linalg.eigh(covariance / sd / sd[:, None])
    return sd[:, None] * (axes * np.sqrt(variances.clip(min=0))) @ axes.T
