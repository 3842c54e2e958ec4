"""A Gaussian whose covariance is diagonal but for some blocks, each perhaps a Kronecker product."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.columns import some_columns, squared
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import mirrored_normals
from bayesglm.posterior.large import LargePosterior
from bayesglm.posterior.normals import Normals


@dataclass(frozen=True, eq=False)
class Factor:
    """A K x p table of parameters that varies as `left @ (sd * normals) @ right.T`.

    Attributes
    ----------
    positions : ndarray
        K x p places in the parameter vector, in increasing order.
    left, right : ndarray
        K x K and p x p.
    sd : ndarray
        K x p.
    """

    schema = "posterior.factor"

    positions: Array
    left: Array
    right: Array
    sd: Array

    @classmethod
    def dense(cls, positions: Array, root: Array) -> Factor:
        """An ordinary block, from a square root of its covariance."""
        return cls(positions[None], np.ones((1, 1)), root, np.ones((1, len(positions))))

    @property
    def log_determinant(self) -> float:
        """Half the log determinant of its covariance."""
        left, right = (np.linalg.slogdet(side).logabsdet for side in (self.left, self.right))
        return float(np.log(self.sd).sum() + len(self.right) * left + len(self.left) * right)

    def projections(self, matrix: Matrix, place: slice) -> list[tuple[Array, Array]]:
        """For each row of the table that `place` reaches: its row of `left`, and `right' X'`."""
        inside = (self.positions >= place.start) & (self.positions < place.stop)
        found = []
        for row in np.flatnonzero(inside.any(axis=1)):
            part = some_columns(matrix, self.positions[row, inside[row]] - place.start)
            found.append((self.left[row], part.dot(self.right[inside[row]].T)))
        return found


@dataclass(frozen=True, eq=False)
class Factored(LargePosterior):
    """Independent parameters with the sds `spread`, which is zero for those in `factors`."""

    schema = "posterior.factored"

    center: Array
    spread: Array
    factors: tuple[Factor, ...] = ()

    @property
    def mean(self) -> Array:
        return self.center

    @cached_property
    def variances(self) -> Array:
        found = self.spread**2
        for each in self.factors:
            found[each.positions] = each.left**2 @ each.sd**2 @ (each.right**2).T
        return found

    @property
    def log_volume(self) -> float:
        """The log integral of its density scaled to height one, over the parameters that vary."""
        alone = np.log(self.spread[self.spread > 0])
        count = len(alone) + sum(each.sd.size for each in self.factors)
        blocks = sum(each.log_determinant for each in self.factors)
        return float(alone.sum() + blocks + count * np.log(2 * np.pi) / 2)

    def coordinates(self) -> Normals:
        return Normals(self.center, np.sqrt(self.variances))

    def covariance_of(self, combinations: Array) -> Array:
        loadings = combinations * self.spread
        for each in self.factors:
            tables = combinations[:, each.positions]
            loadings[:, each.positions] = each.left.T @ tables @ each.right * each.sd
        return loadings @ loadings.T

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        total = np.zeros(left.shape[0])
        if here == there:
            total += squared(left).dot(self.spread[here] ** 2)
        for each in self.factors:
            ones = each.projections(left, here)
            for row, one in ones:
                for other_row, other in ones if here == there else each.projections(right, there):
                    total += (row * other_row) @ each.sd**2 @ (one * other)
        return total

    def marginals(self, matrix: Matrix, place: slice) -> Normals:
        mean = np.broadcast_to(matrix.dot(self.center[place]), matrix.shape[:1]).copy()
        return Normals(mean, np.sqrt(self.paired(matrix, place, matrix, place).clip(min=0)))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._from_normals(rng.standard_normal((draws, len(self.center))))

    def points(self, count: int) -> tuple[Array, Array]:
        theta = self._from_normals(mirrored_normals(self.affordable(count), len(self.center)))
        return theta, np.full(len(theta), 1 / len(theta))

    def _from_normals(self, normals: Array) -> Array:
        theta = normals * self.spread
        for each in self.factors:
            tables = (normals[:, each.positions] * each.sd).reshape(-1, len(each.right))
            turned = (tables @ each.right.T).reshape(len(normals), *each.sd.shape)
            theta[:, each.positions] = each.left @ turned
        theta += self.center
        return theta
