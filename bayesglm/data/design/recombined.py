"""A design whose columns are linear combinations of another's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.statistics import column_statistics
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse


@dataclass(frozen=True, eq=False)
class RecombinedDesign(Design):
    """The columns of `written`, times `basis`. Those that were sparse stay so."""

    columns: Columns
    n_rows: int
    written: Design
    basis: sparse.csr_array

    @classmethod
    def of(cls, design: Design, basis: sparse.csr_array | None) -> Design:
        """The design in a basis, where None stands for its own."""
        return design if basis is None else cls(design.columns, design.n_rows, design, basis)

    @property
    def block_rows(self) -> int:
        return self.written.block_rows

    @property
    def products(self) -> Any:
        """Those of the design as written, whose curves and group terms are never recombined."""
        return self.written.products  # type: ignore[attr-defined]

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        matrix = self.written.take(rows)
        shift = np.zeros((matrix.shape[1], 1)) if center is None else center[:, None]
        if not isinstance(matrix, Mixed):
            columns = self.basis.T @ matrix.to_array().T
            return Dense(columns if center is None else columns - shift)
        dense, thin = matrix.dense.columns, matrix.sparse.entries
        of_dense, of_thin = self.basis[matrix.dense_at], self.basis[matrix.sparse_at]
        filled = of_dense[:, matrix.dense_at].T @ dense
        if (across := of_thin[:, matrix.dense_at]).nnz:
            filled += (thin @ across).T.toarray()
        entries = thin @ of_thin[:, matrix.sparse_at]
        across = of_dense[:, matrix.sparse_at]
        if len(used := np.flatnonzero(np.diff(across.indptr))):
            entries = entries + sparse.csr_array(dense[used].T) @ across[used]
        entries.sort_indices()
        return replace(matrix, dense=Dense(filled - shift[matrix.dense_at]), sparse=Sparse(entries))

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)


def unit_inverse(matrix: Any) -> Any:
    """The inverse of a sparse matrix that is unit triangular in some order of its columns."""
    total = term = sparse.eye_array(matrix.shape[0], format="csc")
    step = total - matrix
    while (term := term @ step).nnz:
        total = total + term
    return total
