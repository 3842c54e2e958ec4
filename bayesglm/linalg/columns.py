"""Views of a block of design rows that posteriors over very many parameters need."""

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Ones, Sparse


def squared(matrix: Matrix) -> Matrix:
    """The square of each entry."""
    if isinstance(matrix, Ones):
        return matrix
    if isinstance(matrix, Sparse):
        return Sparse(matrix.entries.power(2))
    if isinstance(matrix, Mixed):
        thin = Sparse(matrix.sparse.entries.power(2))
        return replace(matrix, dense=Dense(matrix.dense.columns**2), sparse=thin)
    return Dense(matrix.to_array().T ** 2)


def some_columns(matrix: Matrix, chosen: Array) -> Matrix:
    """The columns at the positions `chosen`, which increase."""
    if len(chosen) == matrix.shape[1]:
        return matrix
    if isinstance(matrix, Sparse):
        return Sparse(matrix.entries[:, chosen])
    if not isinstance(matrix, Mixed):
        return Dense(matrix.to_array().T[chosen])
    is_dense = np.isin(chosen, matrix.dense_at)
    dense = Dense(matrix.dense.columns[np.isin(matrix.dense_at, chosen)])
    if is_dense.all():
        return dense
    thin = Sparse(matrix.sparse.entries[:, np.flatnonzero(np.isin(matrix.sparse_at, chosen))])
    return Mixed(dense, thin, np.flatnonzero(is_dense), np.flatnonzero(~is_dense))
