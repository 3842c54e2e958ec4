"""A precision in block-arrow form, and its inverse (Bates and others 2015; Rue and Held 2005).

Each row of a design has at most one level of its widest term, so those levels touch the other
coefficients, the core, but not one another. Eliminating them leaves a dense Schur complement the
size of the core. Time and memory are then linear in the levels. With no levels it is a dense form.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayesglm.arrays import Array, Selection
from bayesglm.linalg.levels import IndependentLevels, Levels, as_array, invert_levels
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse

# The most values in a dense table of levels by core coefficients: 32 MB.
MOST_DENSE_VALUES = 2**22
# A pass over this many values costs as much as one more call of NumPy.
VALUES_PER_CALL = 2000


@dataclass(frozen=True, eq=False)
class SplitRows:
    """n rows of a design: their core columns, their level, and its d columns' values."""

    core: Matrix
    level: Array
    values: Array

    def take(self, rows: Selection) -> SplitRows:
        """Some of the rows."""
        return SplitRows(self.core.take(rows), self.level[rows], self.values[:, rows])

    def dot(self, core: Array, levels: Array) -> Array:
        """The rows times coefficients of shapes (..., p) and (..., d, L)."""
        total = self.core.dot(core)
        for at, values in enumerate(self.values):
            total = total + values * levels[..., at, :].take(self.level, axis=-1)
        return total

    @property
    def indicators(self) -> tuple[Array, Array]:
        """The row and the core's column of each entry of one."""
        dense, dense_at, thin, thin_at = _parts(self.core)
        (column, row), ones = np.nonzero(dense == 1), thin.data == 1
        row = np.r_[row, np.arange(len(self.level)).repeat(np.diff(thin.indptr))[ones]]
        return row, np.r_[dense_at[column], thin_at[thin.indices[ones]]]

    def core_squares(self, weights: Array) -> Array:
        """The squares of the core's columns, times each row of `weights`."""
        dense, dense_at, thin, thin_at = _parts(self.core)
        found = weights[:, dense_at] @ dense**2
        return found + (thin.power(2) @ weights[:, thin_at].T).T if thin.nnz else found


@dataclass(frozen=True, eq=False)
class Partition:
    """The positions of the p core coefficients, and the d x L of the levels' (0 x 1 for none)."""

    schema = "posterior.partition"

    core: Array
    levels: Array

    @classmethod
    def of(cls, size: int, levels: Array | None = None) -> Partition:
        """Everything but `levels` is the core."""
        levels = np.empty((0, 1), int) if levels is None else levels
        return cls(np.delete(np.arange(size), levels.ravel()), levels)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.core) + self.levels.size

    @cached_property
    def slots(self) -> Array:
        """Each coefficient's place in the core or, counted on from there, among the levels'."""
        found = np.empty(self.size, int)
        found[np.r_[self.core, self.levels.ravel()]] = np.arange(self.size)
        return found

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The core's and the levels' share of one vector, or of each row of a batch."""
        return theta[..., self.core], theta[..., self.levels]

    def join(self, core: Array, levels: Array) -> Array:
        """The inverse of `split`."""
        theta = np.empty((*core.shape[:-1], self.size))
        theta[..., self.core], theta[..., self.levels] = core, levels
        return theta

    def levels_of(self, matrix: Matrix) -> Array:
        """The level of each row that has one, and L for a row that has none."""
        dense, dense_at, thin, thin_at = _parts(matrix)
        marks = np.zeros((2, self.size))
        marks[0, self.levels], marks[1, self.levels] = 1, np.arange(self.levels.shape[1])
        used = marks[0, dense_at] > 0
        count, total = marks[:, dense_at[used]] @ (dense[used] != 0)
        if thin.nnz:
            pattern = sparse.csr_array(
                (1.0 * (thin.data != 0), thin.indices, thin.indptr), thin.shape
            )
            count, total = count + pattern @ marks[0, thin_at], total + pattern @ marks[1, thin_at]
        return np.where(count > 0, total / count.clip(min=1), self.levels.shape[1]).astype(int)

    def split_rows(self, matrix: Matrix) -> SplitRows | None:
        """A matrix's rows, unless one of them has several levels."""
        (count, size), (depth, n_levels) = matrix.shape, self.levels.shape
        if not depth:
            return SplitRows(matrix, np.zeros(count, int), np.empty((0, count)))
        dense, dense_at, thin, thin_at = _parts(matrix)
        slots, width = self.slots, size - self.levels.size
        in_core = slots[dense_at] < width
        extra, rows = np.divmod(np.flatnonzero((dense != 0)[~in_core]), max(count, 1))
        entry_rows = np.r_[np.repeat(np.arange(count), np.diff(thin.indptr)), rows]
        extra = np.flatnonzero(~in_core)[extra]
        entry_slots = slots[np.r_[thin_at[thin.indices], dense_at[extra]]]
        data = np.r_[thin.data, dense[extra, rows]]

        own = entry_slots >= width
        component, own_level = np.divmod(entry_slots[own] - width, n_levels)
        level, values = np.zeros(count, int), np.zeros((depth, count))
        level[entry_rows[own]], values[component, entry_rows[own]] = own_level, data[own]
        if (level[entry_rows[own]] != own_level).any():
            return None

        core: Matrix = Dense(dense if in_core.all() else dense[in_core])
        if len(others := np.delete(np.arange(width), full_at := slots[dense_at[in_core]])):
            starts = np.r_[0, np.bincount(entry_rows[~own], minlength=count).cumsum()]
            layout = data[~own], np.searchsorted(others, entry_slots[~own]), starts
            rest = Sparse(sparse.csr_array(layout, (count, len(others))))
            core = Mixed(Dense(dense[in_core]), rest, full_at, others)
        return SplitRows(core, level, values)


class RowMoments(NamedTuple):
    """Each row's variance, and its d covariances with its level's two sources of variation.

    A level's coefficients are `own - lean @ core`, and these are `lean @ core` and `own`.
    """

    variance: Array
    with_lean: Array
    with_own: Array


@dataclass(frozen=True, eq=False)
class ArrowCovariance:
    """The covariance of a core, and of levels that are `own - lean @ core`.

    Attributes
    ----------
    partition : Partition
    core : ndarray
        p x p.
    lean : tuple
        d matrices, each L x p, dense or sparse.
    own : Levels
        The covariance of the levels given the core.
    """

    schema = "posterior.block_arrow"

    partition: Partition
    core: Array
    lean: tuple[Any, ...]
    own: Levels

    @classmethod
    def dense(cls, covariance: Array) -> ArrowCovariance:
        """With no levels."""
        return cls(
            Partition.of(len(covariance)), covariance, (), IndependentLevels(np.empty((0, 0, 1)))
        )

    def follow(self, core: Array) -> Array:
        """How the levels move with a step in the core, from (..., p) to (..., d, L)."""
        moved = np.empty((*core.shape[:-1], *self.partition.levels.shape))
        for at, lean in enumerate(self.lean):
            moved[..., at, :] = -(lean @ core.T).T
        return moved

    def reduce(self, core: Array, levels: Array) -> Array:
        """The combinations of the core that some combinations of everything depend on."""
        for at, lean in enumerate(self.lean):
            core = core - (lean.T @ levels[..., at, :].T).T
        return core

    def times(self, vectors: Array) -> Array:
        """The covariance times one vector, or each row of a batch."""
        core, levels = self.partition.split(vectors)
        core = self.reduce(core, levels) @ self.core
        return self.partition.join(core, self.own.solve(levels) + self.follow(core))

    @cached_property
    def root(self) -> Array:
        """The Cholesky factor of the core's."""
        return np.linalg.cholesky(self.core)

    @cached_property
    def of_lean(self) -> Array:
        """The d x d x L covariances of `lean @ core`."""
        found = np.empty(self.own.variances.shape)
        small = found.size * len(self.core) <= VALUES_PER_CALL * 8
        if self.lean and small and not any(map(sparse.issparse, self.lean)):
            return np.einsum("alp,blp->abl", (leans := np.array(self.lean)) @ self.core, leans)
        for a, lean in enumerate(self.lean):
            for b in range(a + 1):
                other = self.lean[b]
                rows = Sparse(other) if sparse.issparse(other) else Dense(other.T)
                found[a, b] = found[b, a] = self._paired(rows, lean, np.arange(rows.shape[0]))
        return found

    @cached_property
    def variances(self) -> Array:
        """The variance of each coefficient."""
        levels = np.einsum("aal->al", self.of_lean + self.own.variances)
        return self.partition.join(np.diag(self.core), levels)

    def entries(self, first: Array, second: Array) -> Array:
        """Covariances within the core, within a level, or between neighbours in a chain."""
        width, n_levels = len(self.core), self.partition.levels.shape[1]
        one, two = self.partition.slots[first], self.partition.slots[second]
        found, in_core = np.empty(len(one)), one < width
        found[in_core] = self.core[one[in_core], two[in_core]]
        (a, level), (b, other) = (np.divmod(at[~in_core] - width, n_levels) for at in (one, two))
        among = (self.of_lean + self.own.variances)[a, b, level]
        if (apart := level != other).any():
            lean = self.lean[0]
            between = self.own.neighbours + np.vecdot(lean[:-1] @ self.core, lean[1:])
            among[apart] = between[np.minimum(level, other)[apart]]
        found[~in_core] = among
        return found

    def of_rows(self, rows: SplitRows) -> RowMoments:
        """The moments of each row's predictor."""
        values, level = rows.values, rows.level
        direct = np.empty(values.shape)
        for at, lean in enumerate(self.lean):
            direct[at] = self._paired(rows.core, lean, level)
        with_lean = direct - np.einsum("abn,bn->an", self.of_lean.take(level, axis=-1), values)
        with_own = np.einsum("abn,bn->an", self.own.variances.take(level, axis=-1), values)
        variance = rows.core.paired(self.core, rows.core)
        variance = variance + (values * (with_own - direct - with_lean)).sum(axis=0)
        return RowMoments(variance.clip(min=0), with_lean, with_own)

    def with_core(self, rows: SplitRows, loadings: Array) -> Array:
        """The R x n covariances of rows with combinations of the core, given the core's own."""
        found = rows.core.dot(loadings)
        used, at = _distinct(rows.level)
        for values, lean in zip(rows.values, self.lean, strict=True):
            if values.any():
                found -= values * (lean[used] @ loadings.T).T.take(at, axis=1)
        return found

    def unit(self, directions: Array) -> Array:
        """Weights on each level's `lean @ core` and `own`, (..., 2, d, L), for variance 1 or 0."""
        variances = self.overlap(directions, directions)[..., None, None, :]
        return directions * (variances > 1e-300) / np.sqrt(np.maximum(variances, 1e-300))

    def overlap(self, first: Array, second: Array) -> Array:
        """The covariances of two sets of such weights."""
        moved = np.einsum("sabl,...sbl->...sal", [self.of_lean, self.own.variances], second)
        return np.einsum("...sal,...sal->...l", first, moved)

    def _paired(self, rows: Matrix, lean: Any, level: Array) -> Array:
        """Each row of `rows` times the core's covariance times its level's row of `lean`."""
        found, step = np.empty(len(level)), max(MOST_DENSE_VALUES // max(len(self.core), 1), 1)
        for first in range(0, len(level), step):
            some = slice(first, first + step)
            used, at = _distinct(level[some])
            own = rows if len(level) <= step else rows.take(some)
            found[some] = times_rows(own, lean[used] @ self.core, at)
        return found


class TabulatedCovariance(ArrowCovariance):
    """The same, for very many rows: it keeps a table of its levels by its core."""

    @cached_property
    def _tables(self) -> dict[int, Array]:
        return {id(lean): lean @ self.core for lean in self.lean}

    def _paired(self, rows: Matrix, lean: Any, level: Array) -> Array:
        if len(level) < lean.shape[0]:
            return super()._paired(rows, lean, level)
        return times_rows(rows, self._tables[id(lean)], level)


@dataclass(frozen=True, eq=False)
class ArrowPrecision:
    """A symmetric matrix in block-arrow form.

    Attributes
    ----------
    core : ndarray
        p x p.
    border : tuple
        d matrices, each L x p, dense or sparse; or none, if they are all zero.
    blocks : ndarray
        d x d x L.
    chain : ndarray or None
        The entries between each level and the next.
    """

    core: Array
    border: tuple[Any, ...]
    blocks: Array
    chain: Array | None = None

    def plus(self, other: ArrowPrecision, factor: float = 1.0) -> ArrowPrecision:
        """This, which has no border, plus a multiple of another, which has no chain."""
        border = tuple(factor * each for each in other.border) if factor != 1 else other.border
        core, blocks = self.core + factor * other.core, self.blocks + factor * other.blocks
        return ArrowPrecision(core, border, blocks, self.chain)

    def square(self, core: Array, levels: Array) -> float:
        """The quadratic form."""
        total = core @ self.core @ core + np.einsum("al,abl,bl->", levels, self.blocks, levels)
        total += 2 * sum(at @ (each @ core) for at, each in zip(levels, self.border, strict=False))
        if self.chain is not None:
            total += 2 * self.chain @ (levels[0, 1:] * levels[0, :-1])
        return float(total)

    def solved(
        self, partition: Partition, vector: Array, coupling: Array
    ) -> tuple[Array, ArrowCovariance, float]:
        """The solution, the inverse and the log determinant, with `coupling.T @ coupling` added.

        The few rows of `coupling` may span all levels. The solution, the determinant and the
        core's covariance allow for them exactly, by Woodbury's identity; the levels' covariance
        given the core does not. A matrix that is not positive definite raises LinAlgError.
        """
        own, log_determinant = invert_levels(self.blocks, self.chain)
        lean = tuple(own.solve_columns(list(self.border)))
        schur = self.core
        for border, each in zip(self.border, lean, strict=True):
            schur = schur - as_array(border.T @ each)
        given = ArrowCovariance(partition, schur, lean, own)
        core, levels = partition.split(vector)
        core, alone = given.reduce(core, levels), own.solve(levels)

        on_core, on_levels = partition.split(coupling)
        reduced, spread = given.reduce(on_core, on_levels), own.solve(on_levels)
        if len(coupling):
            middle = np.eye(len(coupling)) + np.einsum("kal,mal->km", on_levels, spread)
            weights, met = np.linalg.inv(middle), np.einsum("kal,al->k", on_levels, alone)
            schur, core = schur + reduced.T @ weights @ reduced, core - met @ weights @ reduced
            log_determinant += np.linalg.slogdet(middle).logabsdet

        covariance, log_schur = _inverse(schur)
        if not np.isfinite(log_determinant := log_determinant + log_schur):
            raise np.linalg.LinAlgError("The precision is not positive definite.")
        core = covariance @ core
        levels = alone + given.follow(core)
        if len(coupling):
            levels -= np.tensordot(weights @ (reduced @ core + met), spread, 1)
        inverse = ArrowCovariance(partition, covariance, lean, own)
        return partition.join(core, levels), inverse, log_determinant


def combined(weights: sparse.csr_array, matrix: Matrix, dense: bool) -> Any:
    """`weights @ matrix`, as a dense array or a sparse one."""
    full, full_at, thin, thin_at = _parts(matrix)
    left = weights @ full.T
    if not len(thin_at):
        return left if dense else sparse.csr_array(left)
    if dense:
        found = np.empty((weights.shape[0], matrix.shape[1]))
        found[:, full_at], found[:, thin_at] = left, (weights @ thin).toarray()
        return found
    found = sparse.hstack([sparse.csr_array(left), weights @ thin], format="csr")
    columns = np.r_[full_at, thin_at][found.indices]
    return sparse.csr_array((found.data, columns, found.indptr), found.shape)


def times_rows(matrix: Matrix, table: Array, at: Array) -> Array:
    """Each row of a matrix times its own row of a table."""
    dense, dense_at, thin, thin_at = _parts(matrix)
    found = _by_runs(dense, table[:, dense_at], at)
    if thin.nnz:
        owners = np.repeat(np.arange(len(at)), np.diff(thin.indptr))
        found += np.bincount(owners, thin.data * table[at[owners], thin_at[thin.indices]], len(at))
    return found


def _distinct(level: Array) -> tuple[Selection, Array]:
    """No more levels than there are rows, among them the rows' own, and each row's place there."""
    low, high = level.min(initial=2**62), level.max(initial=0) + 1
    if high - low <= len(level):
        return slice(low, high), level - low
    return np.unique(level, return_inverse=True)  # type: ignore[return-value]


def _by_runs(columns: Array, table: Array, at: Array) -> Array:
    """Each of the p x n `columns` times its row of `table`; a long run of one row shares it."""
    starts = np.flatnonzero(np.diff(at, prepend=-1))
    if columns.size <= VALUES_PER_CALL * len(starts):
        return np.einsum("pn,pn->n", columns, table.T.take(at, axis=1))
    runs = pairwise([*starts.tolist(), len(at)])
    return np.concatenate([table[at[first]] @ columns[:, first:stop] for first, stop in runs])


def _inverse(matrix: Array) -> tuple[Array, float]:
    """The inverse and log determinant of a positive definite matrix, or else NaN."""
    if not len(matrix):
        return matrix, 0.0
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    log_determinant = np.nan if failed else 2 * np.log(np.diag(lower)).sum()
    inverse = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    return inverse.T + np.tril(inverse, -1), float(log_determinant)


class _NoEntries(NamedTuple):
    """What `_parts` reads of an empty sparse matrix, without the cost of making one."""

    indptr: Array
    indices: Array = np.empty(0, int)
    data: Array = np.empty(0)
    nnz: int = 0


def _parts(matrix: Matrix) -> tuple[Array, Array, Any, Array]:
    """The dense columns as rows, the sparse columns, and the positions of each."""
    (count, width), none = matrix.shape, np.empty(0, int)
    if isinstance(matrix, Mixed):
        return matrix.dense.columns, matrix.dense_at, matrix.sparse.entries, matrix.sparse_at
    if isinstance(matrix, Sparse):
        return np.empty((0, count)), none, matrix.entries, np.arange(width)
    return matrix.to_array().T, np.arange(width), _NoEntries(np.zeros(count + 1, int)), none
