"""The skewness that rows give the sum of their crossed effects, beyond that of each alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.linalg.arrow import ArrowCovariance, RowMoments, SplitRows
from bayesglm.linalg.matrix import Sparse

# Where one effect has nearly all of the variance, the sum has little room for a shape of its own.
_LEAST_ROOM = 0.2


@dataclass(frozen=True, eq=False)
class Crossings:
    """K sums of a level's effects and one coefficient of the core.

    Attributes
    ----------
    keys : ndarray
        In order, each the level times the core's size plus the coefficient's place there.
    values : ndarray
        d x K weights on the level's effects.
    thirds : ndarray
        What each sum's third cumulant gains.
    """

    schema = "posterior.crossings"

    keys: Array
    values: Array
    thirds: Array

    def of_rows(self, spread: ArrowCovariance, rows: SplitRows, moments: RowMoments) -> Array:
        """What each row's third cumulant gains from the sums that it holds."""
        row, column = rows.indicators
        keys = rows.level[row] * len(spread.core) + column
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        row, at = row[held := self.keys[at] == keys], at[held]
        values, own = self.values[:, at], spread.own.variances[..., rows.level[row]]
        # The cumulant has equal terms in a row's slope on the level's part, and in its square.
        slope = (values * moments.with_own[:, row]).sum(axis=0)
        slope /= np.einsum("an,abn,bn->n", values, own, values) + 1e-300
        return np.bincount(row, self.thirds[at] * slope * (1 + slope) / 2, len(rows.level))

    def squares(self, spread: ArrowCovariance) -> Squares:
        """What gives joint draws the same."""
        (level, column), count = np.divmod(self.keys, len(spread.core)), len(self.keys)
        partition, depth = spread.partition, len(self.values)
        of_core = _rows(np.ones((1, count)), column[None], len(spread.core))
        variance = spread.of_rows(SplitRows(Sparse(of_core), level, self.values)).variance
        among = (spread.of_lean + spread.own.variances)[..., level]
        own = np.einsum("an,abn,bn->n", self.values, among, self.values)
        alone = np.array([own, np.diag(spread.core)[column]]) + 1e-300
        slopes = 1 + (variance - alone.sum(axis=0)) / (2 * alone)
        room = 1 - ((slopes * slopes * alone / variance) ** 3).sum(axis=0)
        weights = self.thirds / (6 * variance**3 * room.clip(min=_LEAST_ROOM))
        # Each part's own square takes back what the sum's would add to its skewness.
        places = np.vstack([partition.levels[:, level], partition.core[column]])
        values = np.vstack([self.values, np.ones(count)])
        parts = slice(None), slice(depth), slice(depth, None)
        sums = sparse.vstack([_rows(values[at], places[at], partition.size) for at in parts])
        weights = np.r_[weights, (-weights * slopes**3).ravel()]
        return Squares(spread, sums, np.r_[variance, alone.ravel()], weights)


@dataclass(frozen=True, eq=False)
class Squares:
    """Weights on the squares of some `sums` of parameters, less their `variances`."""

    spread: ArrowCovariance
    sums: sparse.csr_array
    variances: Array
    weights: Array

    def added(self, steps: Array) -> Array:
        """What they add to draws that lie some steps from the mean."""
        squares = np.square(found := self.sums @ steps.T, out=found)
        squares -= self.variances[:, None]
        squares *= self.weights[:, None]
        return self.spread.times((self.sums.T @ squares).T)


def _rows(values: Array, places: Array, width: int) -> sparse.csr_array:
    """A row for each column of `values`, with those at its `places`."""
    starts = np.arange(0, values.size + 1, len(values))
    return sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), (len(starts) - 1, width))
