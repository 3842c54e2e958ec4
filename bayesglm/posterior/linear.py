"""The exact posterior of a linear model with Normal noise and Normal priors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import gauss_rule, mirrored_normals
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.grid import Grid
from bayesglm.posterior.normals import NormalMixtures, Normals


@dataclass(frozen=True, eq=False)
class GivenSigma:
    """The coefficients given sigma: `origin + basis @ x`, where the x are independent Normals.

    The precision of x is `data_precision / sigma^2 + prior_precision`, and its precision times
    its mean is `data_pull / sigma^2 + prior_pull`.
    """

    schema = "posterior.given_sigma"

    origin: Array
    basis: Array
    data_precision: Array
    prior_precision: Array
    data_pull: Array
    prior_pull: Array

    def moments(self, log_sigma: Array) -> tuple[Array, Array]:
        """The means and variances of x, with one row per value of log sigma."""
        noise_precision = np.exp(-2 * log_sigma)[:, None]
        variances = 1 / (self.data_precision * noise_precision + self.prior_precision)
        return (self.data_pull * noise_precision + self.prior_pull) * variances, variances


@dataclass(frozen=True, eq=False)
class LinearPosterior(Posterior):
    """Coefficients that are Gaussian given log sigma, which is known or is the last parameter."""

    schema = "posterior.linear"

    given: GivenSigma
    log_sigma: Grid | float

    @cached_property
    def mean(self) -> Array:
        return self._nodes[1] @ self._joined(self.given.moments(self._nodes[0])[0], self._nodes[0])

    @cached_property
    def covariance(self) -> Array:
        nodes, weights = self._nodes
        means, variances = self.given.moments(nodes)
        apart = self._joined(means, nodes) - self.mean
        total = (apart.T * weights) @ apart
        basis = self.given.basis
        total[: len(basis), : len(basis)] += (basis * (weights @ variances)) @ basis.T
        return total * (1.0 if self._moments >= 2 else np.nan)

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        if isinstance(self.log_sigma, Grid) and place.start == len(self.given.basis):
            return self.log_sigma
        return self._combinations(matrix, place, 0.0, self._moments)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals:
        moments = self.log_sigma.moments if isinstance(self.log_sigma, Grid) else 2
        return self._combinations(matrix, place, 1.0 if size is None else 1 / size, moments)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._from_normals(rng.standard_normal((draws, len(self.given.basis) + 1)))

    def points(self, count: int) -> tuple[Array, Array]:
        normals = mirrored_normals(count, len(self.given.basis) + 1)
        return self._from_normals(normals), np.full(len(normals), 1 / len(normals))

    def _combinations(
        self, matrix: Matrix, place: slice, noise_share: Array | float, moments: int
    ) -> Marginals:
        nodes, weights = self._nodes
        means, variances = self.given.moments(nodes)
        centers = matrix.dot(self._joined(means, nodes)[:, place])
        spreads = np.exp(2 * nodes)[:, None] * noise_share + np.zeros(centers.shape)
        axes = self.given.basis[place].T
        for first in range(0, len(axes), 128):
            spreads += (
                variances[:, first : first + 128] @ matrix.dot(axes[first : first + 128]) ** 2
            )
        if len(nodes) == 1:
            return Normals(centers[0], np.sqrt(spreads[0]))
        return NormalMixtures(weights, Normals(centers, np.sqrt(spreads)), moments)

    def _from_normals(self, normals: Array) -> Array:
        if isinstance(self.log_sigma, Grid):
            log_sigma = self.log_sigma.rough_quantile(ndtr(normals[:, 0]))
        else:
            log_sigma = np.full(len(normals), self.log_sigma)
        means, variances = self.given.moments(log_sigma)
        return self._joined(means + np.sqrt(variances) * normals[:, 1:], log_sigma)

    def _joined(self, x: Array, log_sigma: Array) -> Array:
        coefficients = self.given.origin + x @ self.given.basis.T
        if isinstance(self.log_sigma, Grid):
            return np.column_stack([coefficients, log_sigma])
        return coefficients

    @property
    def _moments(self) -> int:
        """The coefficients inherit sigma's heavy tail unless a fixed prior holds them all."""
        if isinstance(self.log_sigma, Grid) and self.given.prior_precision.min(initial=1) < 1e-24:
            return self.log_sigma.moments
        return 2

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        """Values of log sigma to mix over; a few do when sigma is well determined."""
        grid = self.log_sigma
        if not isinstance(grid, Grid):
            return np.array([grid]), np.ones(1)
        if grid.sd[0] > 0.05:
            return grid.values, grid.weights
        return gauss_rule(grid.values, grid.weights, 3 if grid.sd[0] < 0.005 else 7)
