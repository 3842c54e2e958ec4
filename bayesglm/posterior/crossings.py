"""The skewness that rows give the sum of their two effects, beyond that of each effect alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.linalg.arrow import ArrowCovariance, SplitRows

# Where one effect has nearly all of the variance, the pair has little room for a shape of its own.
_LEAST_ROOM = 0.2


@dataclass(frozen=True, eq=False)
class Crossings:
    """Pairs of a level and a coefficient of the core, and what each sum's third cumulant gains.

    `keys` are in order, each the level times the core's size plus the coefficient's place there.
    """

    schema = "posterior.crossings"

    keys: Array
    thirds: Array

    def of_rows(self, rows: SplitRows) -> Array:
        """What each row's third cumulant gains from the pairs that it holds."""
        row, column = rows.indicators
        keys = rows.level[row] * rows.core.shape[1] + column
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.bincount(row, self.thirds[at] * (self.keys[at] == keys), len(rows.level))

    def weights(self, spread: ArrowCovariance) -> Squares:
        """What gives joint draws the same."""
        level, column = np.divmod(self.keys, len(spread.core))
        places = np.array([spread.partition.levels[0, level], spread.partition.core[column]])
        alone = spread.variances[places]
        with_sum = alone + spread.with_level(level, column)
        variance, ratios = with_sum.sum(axis=0), with_sum / alone
        room = 1 - ((ratios * with_sum / variance) ** 3).sum(axis=0)
        weights = self.thirds / (6 * variance**3 * room.clip(min=_LEAST_ROOM))
        # Each effect's own square takes back what the sum's would add to its skewness.
        own = np.bincount(places.ravel(), (weights * ratios**3).ravel(), spread.partition.size)
        entries = np.ones(places.size), places.T.ravel(), 2 * np.arange(len(level) + 1)
        return Squares(
            spread, sparse.csr_array(entries, (len(level), len(own))), variance, weights, own
        )


@dataclass(frozen=True, eq=False)
class Squares:
    """Weights on the squares of some `sums` of parameters, and against those of each `alone`."""

    spread: ArrowCovariance
    sums: sparse.csr_array
    variances: Array
    weights: Array
    alone: Array

    def added(self, steps: Array) -> Array:
        """What they add to draws that lie some steps from the mean."""
        squares = (self.sums @ steps.T) ** 2 - self.variances[:, None]
        pulls = (self.sums.T @ (squares * self.weights[:, None])).T
        return self.spread.times(pulls - self.alone * (steps**2 - self.spread.variances))
