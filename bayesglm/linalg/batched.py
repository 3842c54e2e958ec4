"""Matrices that the routes for hyperparameters and for sparse priors both work with."""

import numpy as np

from bayesglm.arrays import Array


def sum_of_squares(rows: Array, targets: Array) -> Array:
    """The M for which [w, 1]' M [w, 1] is |rows @ w - targets|^2."""
    joined = np.column_stack([rows, -targets])
    return joined.T @ joined


def cholesky_each(matrices: Array) -> Array:
    """The factors of a batch; NaN for a matrix that has none."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([cholesky_each(half) for half in np.array_split(matrices, 2)])
