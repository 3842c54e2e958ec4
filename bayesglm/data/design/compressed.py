"""A design given as a SciPy sparse matrix."""

from dataclasses import dataclass

from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.products import rows_per_block
from bayesglm.data.design.statistics import column_statistics
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse


@dataclass(frozen=True, eq=False)
class CompressedDesign(Design):
    """Compressed rows, split into the columns served dense (`full`) and the rest (`thin`)."""

    columns: Columns
    n_rows: int
    full: sparse.csr_array
    thin: sparse.csr_array
    dense_at: Array
    sparse_at: Array

    @property
    def block_rows(self) -> int:
        return rows_per_block(len(self.dense_at), len(self.sparse_at))

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        filled = self.full[rows].toarray(order="F").T
        if center is not None:
            filled -= center[self.dense_at, None]
        if not len(self.sparse_at):
            return Dense(filled)
        return Mixed(Dense(filled), Sparse(self.thin[rows]), self.dense_at, self.sparse_at)

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)
