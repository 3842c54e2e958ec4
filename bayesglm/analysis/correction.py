"""The error of a quick summary, learned from some rows and predicted for others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.linalg.interpolation import ridge
from bayesglm.linalg.matrix import Matrix

# A column's slope needs about this many rows, and with more columns no one of them skews much.
_ROWS_PER_COLUMN = 15


@dataclass(frozen=True, eq=False)
class Correction:
    """A quadratic in the traits of rows within a range, and perhaps a plane in their columns."""

    low: Array
    high: Array
    weights: Array
    slopes: Array | None

    @classmethod
    def of(cls, errors: Array, traits: Array, matrix: Matrix) -> Correction:
        """By ridge regression, since the errors are noisy."""
        usable = np.isfinite(traits).all(axis=0) & np.isfinite(errors).all(axis=0)
        errors, traits = errors[:, usable].T, traits[:, usable]
        low = traits.min(axis=1, keepdims=True, initial=np.inf)
        high = traits.max(axis=1, keepdims=True, initial=-np.inf)
        margin = 0.1 * (high - low) + 1e-6
        low, high = low - margin, high + margin
        terms = _quadratic(traits, low, high).T
        if _ROWS_PER_COLUMN * matrix.shape[1] > len(terms):
            return cls(low, high, ridge(terms, errors).T, None)
        columns = matrix.to_array()[usable]
        largest = np.maximum(abs(columns).max(axis=0), 1e-150)
        found = ridge(np.c_[terms, columns / largest], errors).T
        weights, slopes = np.hsplit(found, [terms.shape[1]])
        return cls(low, high, weights, slopes / largest)

    def errors(self, traits: Array, matrix: Matrix) -> Array:
        """Those of some rows; NaN outside the range."""
        found = self.weights @ _quadratic(traits, self.low, self.high)
        if self.slopes is not None:
            found += matrix.dot(self.slopes)
        found[:, ~((self.low <= traits) & (traits <= self.high)).all(axis=0)] = np.nan
        return found


def extremes(traits: Array) -> Array:
    """The rows that have the least or the most of some trait."""
    return np.unique([traits.argmin(axis=-1), traits.argmax(axis=-1)])


def _quadratic(traits: Array, low: Array, high: Array) -> Array:
    unit = np.vstack([np.ones(traits.shape[1]), (2 * traits - low - high) / (high - low)])
    return np.vstack([each * unit[at:] for at, each in enumerate(unit)])
