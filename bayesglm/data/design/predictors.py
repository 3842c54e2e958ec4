"""The linear map from the parameter vector to each row's K predictors, and its transposes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.bridges import Bridge
from bayesglm.data.design.rows import Block
from bayesglm.linalg.matrix import Matrix, Ones, used_columns


@dataclass(frozen=True)
class Layout:
    """Where each of a family's predictors finds its coefficients in the parameter vector.

    Attributes
    ----------
    designs : tuple of int or None
        For each predictor, the design that it uses; None for a value that all rows share.
    places : tuple of slice
        For each predictor, its stretch of the parameter vector. They follow one another from 0.
    linear : tuple of int
        The shared predictors that the user reads as they are, and not as their exponential.
    """

    designs: tuple[int | None, ...]
    places: tuple[slice, ...]
    linear: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        """The number of parameters that the likelihood depends on."""
        return self.places[-1].stop

    def predictors(self, block: Block) -> Predictors:
        """The predictors of a block's rows, as far as its designs were read."""
        shared, read = Ones(block.n_rows), len(block.matrices)
        designs = takewhile(lambda at: at is None or at < read, self.designs)
        matrices = tuple(shared if at is None else block.matrices[at] for at in designs)
        places = self.places[: len(matrices)]
        return Predictors(matrices, places, block.observed.offset, self.bridges(block))

    def bridges(self, block: Block) -> tuple[tuple[int, Bridge], ...]:
        """A block's bridges, with each predictor that they add to."""
        pairs = ((k, at, each) for each in block.bridges for k, at in enumerate(self.designs))
        return tuple((k, each) for k, at, each in pairs if at == each.design)


@dataclass(frozen=True, eq=False)
class Predictors:
    """K linear functions of the parameter vector for each of n rows.

    Only `at` knows of the `bridges`, which are not linear.
    """

    matrices: tuple[Matrix, ...]
    places: tuple[slice | Array, ...]
    offset: Array | None = None
    bridges: tuple[tuple[int, Bridge], ...] = ()

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.matrices[0].shape[0]

    def at(self, theta: Array) -> list[Array]:
        """The predictors at one parameter vector, or at each of a batch."""
        eta = self.along(theta)
        for k, bridge in self.bridges:
            eta[k] = eta[k] + bridge.at(theta, self.places[k])
        if self.offset is not None:
            eta[0] = eta[0] + self.offset
        return eta

    def along(self, step: Array) -> list[Array]:
        """How the predictors change with a step in the parameters."""
        return [matrix.dot(step[..., place]) for matrix, place in self._pairs()]

    def pullback(self, slopes: Sequence[Array], shape: tuple[int, ...]) -> Array:
        """Turn each row's gradient into the total gradient, of the given shape."""
        total = np.zeros(shape)
        for (matrix, place), slope in zip(self._pairs(), slopes, strict=True):
            total[..., place] += matrix.pullback(_filled(slope, (*shape[:-1], self.n_rows)))
        return total

    def precision(self, hessians: Sequence[Sequence[Array]] | Array, size: int) -> Array:
        """Turn each row's Hessian into minus the total Hessian."""
        first = self.places[0]
        if len(self.places) == 1 and isinstance(first, slice) and first == slice(0, size):
            return self.matrices[0].gram(_filled(-hessians[0][0], (self.n_rows,)))
        total = np.zeros((size, size))
        for a, (matrix, place) in enumerate(self._pairs()):
            total[_square(place, place)] += matrix.gram(_filled(-hessians[a][a], (self.n_rows,)))
            for b, (other, other_place) in enumerate(self._pairs()[:a]):
                weights = _filled(hessians[a][b], (self.n_rows,))
                same = other is matrix
                between = matrix.gram(weights) if same else other.cross(weights, matrix)
                total[_square(other_place, place)] -= between
                total[_square(place, other_place)] -= between.T
        return total

    def covariances(self, covariance: Array) -> Array:
        """The n x K x K covariances of each row's predictors."""
        used = {matrix: used_columns(matrix) for matrix in set(self.matrices)}
        pairs = [(*used[matrix], place) for matrix, place in self._pairs()]
        found = np.empty((len(pairs), len(pairs), self.n_rows))
        for a, (matrix, own, place) in enumerate(pairs):
            for b, (other, others, other_place) in enumerate(pairs[: a + 1]):
                middle = covariance[_square(other_place, place)][others][:, own]
                found[a, b] = found[b, a] = other.paired(middle, matrix)
        return np.moveaxis(found, -1, 0)

    def _pairs(self) -> list[tuple[Matrix, slice | Array]]:
        return list(zip(self.matrices, self.places, strict=True))


def _filled(values: Array, shape: tuple[int, ...]) -> Array:
    return values if np.shape(values) == shape else np.broadcast_to(values, shape).copy()


def _square(rows: slice | Array, columns: slice | Array) -> tuple[slice | Array, slice | Array]:
    if isinstance(rows, slice) or isinstance(columns, slice):
        return rows, columns
    return rows[:, None], columns
