"""Rows at times that an `ar1()` term has not seen, whose columns depend on its correlation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection


@dataclass(frozen=True, eq=False)
class Bridge:
    """A new time's effect is a weighted sum of its two known neighbours' and of the spare one.

    A design gives such a row the spare coefficient alone, and this holds the rest.

    Attributes
    ----------
    design : int
    columns : ndarray of int
        3 x n: the earlier neighbour, the later one, and the spare.
    gaps : ndarray
        2 x n steps to the neighbours; infinite where there is none, and in rows of known times.
    chain : Chain
        The correlation of the term's prior.
    """

    design: int
    columns: Array
    gaps: Array
    chain: Any

    def take(self, rows: Selection) -> Bridge:
        """Some of the rows."""
        return replace(self, columns=self.columns[:, rows], gaps=self.gaps[:, rows])

    def weights(self, theta: Array, gaps: Array) -> Array:
        """The 3 x (...) x n weights at some parameter vectors, given 2 x n gaps."""
        one, two = (self.chain.lagged(theta[..., self.chain.positions], each) for each in gaps)
        left, right, both = 1 - one**2, 1 - two**2, 1 - (one * two) ** 2
        return np.array([one * right / both, two * left / both, np.sqrt(left * right / both)])

    def at(self, theta: Array, place: Any) -> Array:
        """What is added to the predictor whose coefficients are `theta[place]`."""
        own = theta[..., place]
        pairs = zip(self._changes(theta), self.columns, strict=True)
        return np.sum([weight * own[..., columns] for weight, columns in pairs], axis=0)

    def matrix(self, theta: Array, width: int) -> sparse.csr_array:
        """What is added to the design at one parameter vector."""
        rows = np.indices(self.columns.shape)[1].ravel()
        entries = self._changes(theta).ravel(), (rows, self.columns.ravel())
        return sparse.csr_array(entries, (self.columns.shape[1], width))

    def _changes(self, theta: Array) -> Array:
        weights = self.weights(theta, self.gaps)
        weights[2] -= 1
        return weights
