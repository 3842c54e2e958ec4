"""A posterior with several modes: a Gaussian at each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.normals import NormalMixtures, Normals


@dataclass(frozen=True, eq=False)
class Peaks(Posterior):
    """Gaussian `parts`, with weights that sum to one."""

    schema = "posterior.peaks"

    weights: Array
    parts: tuple[Posterior, ...]

    @property
    def mean(self) -> Array:
        return self._centers.mean

    @cached_property
    def covariance(self) -> Array:
        return self.covariance_of(np.eye(len(self.mean)))

    def covariance_of(self, combinations: Array) -> Array:
        within = [part.covariance_of(combinations) for part in self.parts]
        between = Draws(self._centers.values @ combinations.T, self.weights).covariance
        return np.tensordot(self.weights, within, 1) + between

    def coordinates(self) -> Marginals:
        return self._mixed([part.coordinates() for part in self.parts])

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        return self._mixed([part.marginals(matrix, place) for part in self.parts])

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        picks = systematic_picks(self.weights, draws, rng)
        theta = np.empty((draws, len(self.mean)))
        for index in np.unique(picks):
            theta[picks == index] = self.parts[index].sample(int((picks == index).sum()), rng)
        return theta

    def points(self, count: int) -> tuple[Array, Array]:
        points, weights = zip(*(part.points(count) for part in self.parts), strict=True)
        shares = [share * each for share, each in zip(self.weights, weights, strict=True)]
        return np.vstack(points), np.concatenate(shares)

    def _mixed(self, each: list[Marginals]) -> NormalMixtures:
        normals = Normals(np.array([one.mean for one in each]), np.array([one.sd for one in each]))
        return NormalMixtures(self.weights, normals)

    @cached_property
    def _centers(self) -> Draws:
        return Draws(np.array([part.mean for part in self.parts]), self.weights)
