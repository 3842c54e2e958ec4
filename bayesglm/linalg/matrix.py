"""A block of design rows and the products that fitting needs.

Rows run along the last axis of every result, so that one parameter vector and a batch of them
share the same code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.caching import unlocked_property

# A sparse matrix of this size is worked on quicker as a dense one.
_FEW_VALUES = 2**15


class Matrix(ABC):
    """An n x p matrix X, known by its products."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""

    @property
    def entries_per_row(self) -> float:
        """How many values a row stores, on average."""
        return self.shape[1]

    @abstractmethod
    def dot(self, coefficients: Array) -> Array:
        """X w: from shape (p,) or (m, p) to one that broadcasts to (n,) or (m, n)."""

    @abstractmethod
    def pullback(self, values: Array) -> Array:
        """X' v: from shape (n,) or (m, n) to (p,) or (m, p)."""

    @abstractmethod
    def take(self, rows: Selection) -> Matrix:
        """Some of the rows."""

    @abstractmethod
    def to_array(self) -> Array:
        """The n x p array."""

    def gram(self, weights: Array) -> Array:
        """X' diag(weights) X."""
        return self.cross(weights, self)

    def cross(self, weights: Array, other: Matrix) -> Array:
        """X' diag(weights) Z."""
        if isinstance(other, Sparse | Mixed):  # which is never made dense
            return other.cross(weights, self).T
        return self.pullback(other.to_array().T * weights).T

    def paired(self, middle: Array, other: Matrix) -> Array:
        """The diagonal of X middle Z'."""
        if isinstance(other, Sparse | Mixed) and other.shape[1] > self.shape[1]:
            return other.paired(middle.T, self)
        return (self.dot(middle.T) * other.to_array().T).sum(axis=0)

    def masked(self, kept: Array) -> Matrix:
        """With zeros in the columns that are not `kept`."""
        return Dense(self.to_array().T * kept[:, None])

    def hashes(self, rng: np.random.Generator) -> Array:
        """64 bits for each row, which only equal rows share, whatever the columns' units."""
        return _scrambled(self.to_array().T, _salts(self.shape[1], rng)[:, None]).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Dense(Matrix):
    """A dense block, held as the p x n array of its columns."""

    columns: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[1], self.columns.shape[0]

    def dot(self, coefficients: Array) -> Array:
        if coefficients.ndim == 2 and self.shape[0] <= 16 and len(coefficients) > 8192:
            # Later passes are quick only along a long axis that is contiguous.
            matrix, used = used_columns(self)
            if isinstance(used, slice):  # or else picking the draws would cost more than it saves
                return (matrix.to_array() @ coefficients[:, used].T).T
            return (self.columns.T @ coefficients.T).T
        return coefficients @ self.columns

    def pullback(self, values: Array) -> Array:
        return values @ self.columns.T

    def take(self, rows: Selection) -> Dense:
        if isinstance(rows, slice) or np.asarray(rows).dtype == bool:
            return Dense(self.columns[:, rows])
        return Dense(self.columns.take(rows, axis=1))

    def to_array(self) -> Array:
        return self.columns.T

    def gram(self, weights: Array) -> Array:
        if not weights.min(initial=0.0) >= 0:
            return self.cross(weights, self)
        # A product with its own transpose takes half the work.
        scaled = self.columns * np.sqrt(weights)
        return scaled @ scaled.T

    def paired(self, middle: Array, other: Matrix) -> Array:
        if isinstance(other, Mixed | Sparse):
            return other.paired(middle.T, self)
        return np.einsum("pn,pn->n", middle.T @ self.columns, other.to_array().T)


@dataclass(frozen=True, eq=False)
class Ones(Matrix):
    """One constant column: the design of a parameter that all rows share."""

    n_rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, 1

    def dot(self, coefficients: Array) -> Array:
        return coefficients

    def pullback(self, values: Array) -> Array:
        return values.sum(axis=-1, keepdims=True)

    def paired(self, middle: Array, other: Matrix) -> Array:
        return np.broadcast_to(other.dot(middle[0]), self.n_rows)

    def take(self, rows: Selection) -> Ones:
        return Ones(len(np.arange(self.n_rows)[rows]))

    def to_array(self) -> Array:
        return np.ones(self.shape)


@dataclass(frozen=True, eq=False)
class Sparse(Matrix):
    """A block with few entries per row, such as the indicators of a factor."""

    entries: sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.shape

    @property
    def entries_per_row(self) -> float:
        return self.entries.nnz / max(self.shape[0], 1)

    def dot(self, coefficients: Array) -> Array:
        return (self.entries @ coefficients.T).T

    def pullback(self, values: Array) -> Array:
        return (self._transposed @ values.T).T

    def take(self, rows: Selection) -> Sparse:
        return Sparse(self.entries[rows])

    def to_array(self) -> Array:
        return self.entries.toarray()

    def gram(self, weights: Array) -> Array:
        return self.weighted_product(weights).toarray()

    def weighted_product(self, weights: Array) -> sparse.csc_array:
        """X' diag(weights) X, left sparse."""
        entries = self.entries
        data = entries.data * np.repeat(weights, np.diff(entries.indptr))
        weighted = sparse.csr_array((data, entries.indices, entries.indptr), shape=entries.shape)
        return self._transposed @ weighted

    def cross(self, weights: Array, other: Matrix) -> Array:
        if isinstance(other, Sparse):
            return (self._transposed @ other.entries.multiply(weights[:, None])).toarray()
        if isinstance(other, Mixed):
            return other.cross(weights, self).T
        return self._transposed @ np.multiply(other.to_array(), weights[:, None], order="C")

    def paired(self, middle: Array, other: Matrix) -> Array:
        if not isinstance(other, Sparse) or other.shape[0] * other.shape[1] <= _FEW_VALUES:
            return super().paired(middle, other)
        (indices, values), total = other.padded, np.zeros(self.shape[0])
        for index, value in zip(*self.padded, strict=True):
            total += value * (middle[index, indices] * values).sum(axis=0)
        return total

    def masked(self, kept: Array) -> Sparse:
        entries = self.entries.copy()
        entries.data *= kept[entries.indices]
        entries.eliminate_zeros()
        return Sparse(entries)

    def hashes(self, rng: np.random.Generator) -> Array:
        indices, values = self.padded
        return _scrambled(values, _salts(self.shape[1], rng)[indices]).sum(axis=0)

    @unlocked_property
    def _transposed(self) -> sparse.csc_array:
        return self.entries.T

    @unlocked_property
    def padded(self) -> tuple[Array, Array]:
        """The column and value of each row's first, second, ... entry; zero where it has fewer."""
        starts, counts = self.entries.indptr[:-1], np.diff(self.entries.indptr)
        slots = np.arange(counts.max(initial=0))[:, None]
        used = slots < counts
        positions = np.where(used, starts + slots, 0)
        return self.entries.indices[positions], self.entries.data[positions] * used


@dataclass(frozen=True, eq=False)
class Mixed(Matrix):
    """Dense and sparse columns side by side; `dense_at` and `sparse_at` give their positions."""

    dense: Dense
    sparse: Sparse
    dense_at: Array
    sparse_at: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.dense.shape[0], len(self.dense_at) + len(self.sparse_at)

    @property
    def entries_per_row(self) -> float:
        return self.dense.entries_per_row + self.sparse.entries_per_row

    def dot(self, coefficients: Array) -> Array:
        dense = coefficients[..., self.dense_at]
        if coefficients.ndim == 2 and len(coefficients) >= 16:
            thin, at = self._used
            # A sparse product comes with its rows first; adding across layouts would be slow.
            total = thin.entries @ coefficients[:, at].T
            total += self.dense.columns.T @ dense.T
            return total.T
        total = self.dense.dot(dense)
        total += self.sparse.dot(coefficients[..., self.sparse_at])
        return total

    def pullback(self, values: Array) -> Array:
        return self._side_by_side(self.dense.pullback(values), self.sparse.pullback(values))

    def take(self, rows: Selection) -> Mixed:
        return Mixed(self.dense.take(rows), self.sparse.take(rows), self.dense_at, self.sparse_at)

    def to_array(self) -> Array:
        return self._side_by_side(self.dense.to_array(), self.sparse.to_array())

    def gram(self, weights: Array) -> Array:
        between = self.sparse.cross(weights, self.dense)
        thin = self.sparse.weighted_product(weights).tocoo()
        product = np.zeros((self.shape[1], self.shape[1]))
        product[self.sparse_at[thin.row], self.sparse_at[thin.col]] = thin.data
        edge = self._side_by_side(self.dense.gram(weights), between.T)
        product[self.dense_at], product[:, self.dense_at] = edge, edge.T
        return product

    def cross(self, weights: Array, other: Matrix) -> Array:
        dense = other.cross(weights, self.dense)
        return self._side_by_side(dense, self.sparse.cross(weights, other).T).T

    def paired(self, middle: Array, other: Matrix) -> Array:
        if not isinstance(other, Mixed):
            return super().paired(middle, other)

        def part(rows: Array, columns: Array) -> Array:
            return middle[_run(rows)][:, _run(columns)]

        dense, thin, across = self.dense_at, self.sparse_at, part(self.dense_at, other.sparse_at).T
        total = self.dense.paired(part(dense, other.dense_at), other.dense)
        total += self.sparse.paired(part(thin, other.sparse_at), other.sparse)
        if other is self:
            return total + self.sparse.paired(across + part(thin, dense), self.dense)
        total += other.sparse.paired(across, self.dense)
        return total + self.sparse.paired(part(thin, other.dense_at), other.dense)

    def masked(self, kept: Array) -> Mixed:
        dense = Dense(self.dense.columns * kept[self.dense_at, None])
        return replace(self, dense=dense, sparse=self.sparse.masked(kept[self.sparse_at]))

    def hashes(self, rng: np.random.Generator) -> Array:
        return self.dense.hashes(rng) + self.sparse.hashes(rng)

    @unlocked_property
    def _used(self) -> tuple[Sparse, Array]:
        """The sparse columns with entries, and their positions: a few rows need few levels."""
        entries = self.sparse.entries
        used = np.bincount(entries.indices, minlength=entries.shape[1]) > 0
        return self.sparse if used.all() else Sparse(entries[:, used]), self.sparse_at[used]

    def _side_by_side(self, dense: Array, thin: Array) -> Array:
        joined = np.empty((*dense.shape[:-1], self.shape[1]))
        joined[..., self.dense_at] = dense
        joined[..., self.sparse_at] = thin
        return joined


def _run(positions: Array) -> slice | Array:
    """As a slice if they follow one another, since that takes no copy."""
    following = len(positions) and (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if following else positions


def _salts(count: int, rng: np.random.Generator) -> Array:
    return rng.integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _scrambled(values: Array, salts: Array) -> Array:
    """Each value's bits, mixed by its column's odd multiplier; zero stays zero."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= salts
    return bits


def used_columns(matrix: Matrix) -> tuple[Matrix, slice | Array]:
    """The matrix without any dense columns of zeros, and the places of those that stay."""
    if not isinstance(matrix, Dense):
        return matrix, slice(None)
    used = _run(np.flatnonzero(matrix.columns.any(axis=1)))
    return Dense(matrix.columns[used]), used
