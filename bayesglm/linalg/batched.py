"""Factors of many small matrices at once."""

import numpy as np

from bayesglm.arrays import Array


def cholesky_each(matrices: Array) -> Array:
    """The factors of a batch; NaN for a matrix that has none."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([cholesky_each(half) for half in np.array_split(matrices, 2)])
