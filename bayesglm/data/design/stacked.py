"""A design made of the rows of several others, one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.products import rows_per_block
from bayesglm.data.design.statistics import column_statistics
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse


@dataclass(frozen=True, eq=False)
class FilledDesign(Design):
    """Rows whose values are held, uncentred, in one matrix."""

    columns: Columns
    n_rows: int
    matrix: Matrix

    @classmethod
    def of(cls, design: Design, rows: Selection) -> FilledDesign:
        """Some rows of a design."""
        matrix = design.take(rows)
        return cls(design.columns, matrix.shape[0], matrix)

    @property
    def block_rows(self) -> int:
        n_sparse = len(self.matrix.sparse_at) if isinstance(self.matrix, Mixed) else 0
        return rows_per_block(self.matrix.shape[1] - n_sparse, n_sparse)

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        matrix = self.matrix.take(rows)
        center = np.zeros(matrix.shape[1]) if center is None else center
        if isinstance(matrix, Mixed):
            shifted = matrix.dense.columns - center[matrix.dense_at, None]
            return replace(matrix, dense=Dense(shifted))
        return Dense(matrix.to_array().T - center[:, None])

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)


@dataclass(frozen=True, eq=False)
class StackedDesign(Design):
    """Designs with the same columns; those that are sparse in the first are sparse throughout."""

    columns: Columns
    n_rows: int
    pieces: tuple[Design, ...]

    @property
    def block_rows(self) -> int:
        return self.pieces[0].block_rows

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        if isinstance(rows, slice):
            wanted = np.arange(*rows.indices(self.n_rows))
        else:
            wanted = np.flatnonzero(rows) if rows.dtype == bool else rows
        starts = np.cumsum([0, *(piece.n_rows for piece in self.pieces)])
        owners = np.searchsorted(starts, wanted, side="right") - 1
        unbroken = isinstance(rows, slice) and rows.step in (None, 1)
        matrices = [self.pieces[0].take(slice(0, 0))]
        for at in np.unique(owners):
            own = wanted[owners == at] - starts[at]
            chosen = slice(own[0], own[-1] + 1) if unbroken else own
            matrices.append(self.pieces[at].take(chosen, center))
        joined = _joined(matrices)
        if (np.diff(owners) >= 0).all():
            return joined
        return joined.take(owners.argsort(kind="stable").argsort())

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)


def stack(first: Design, second: Design) -> Design:
    """The rows of both. Short pieces are merged, so that a stream leaves about one per block."""
    *pieces, last = first.pieces if isinstance(first, StackedDesign) else (first,)
    if (count := last.n_rows + second.n_rows) <= first.block_rows:
        merged = _joined([last.take(slice(None)), second.take(slice(None))])
        pieces.append(FilledDesign(first.columns, count, merged))
    else:
        pieces += [last, second]
    if len(pieces) == 1:
        return pieces[0]
    return StackedDesign(first.columns, first.n_rows + second.n_rows, tuple(pieces))


def _joined(matrices: Sequence[Matrix]) -> Matrix:
    """The rows of all the matrices, stored as those of the first are."""
    like = matrices[0]
    if not isinstance(like, Mixed):
        return Dense(np.hstack([each.to_array().T for each in matrices]))
    split = [each if isinstance(each, Mixed) else _split(each, like) for each in matrices]
    dense = np.hstack([each.dense.columns for each in split])
    thin = sparse.vstack([each.sparse.entries for each in split], format="csr")
    return replace(like, dense=Dense(dense), sparse=Sparse(thin))


def _split(matrix: Matrix, like: Mixed) -> Mixed:
    values = matrix.to_array()
    thin = Sparse(sparse.csr_array(values[:, like.sparse_at]))
    return replace(like, dense=Dense(values[:, like.dense_at].T), sparse=thin)
