"""Coordinates for the correlations of three or more effects.

The hyperparameters are partial correlations, but the data show plain ones. Given an effect that
is barely seen, a partial correlation lies in a funnel, so samples take such effects last.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.correlations import LARGEST_ATANH, cholesky_factor


class CorrelationMatrix(NamedTuple):
    """The `positions` of its hyperparameters, and its effects from the best known on."""

    positions: Array
    order: Array

    def entries(self, hyper: Array) -> Array:
        """The plain correlations at each row."""
        factor, (first, second) = self._factor(hyper), self._pairs
        return (factor @ factor.mT)[:, first, second]

    def reordered(self, hyper: Array, back: bool = False) -> Array:
        """The hyperparameters that the effects would have in their `order`, or the inverse."""
        rows, found = self._factor(hyper)[:, self.order.argsort() if back else self.order].T, []
        while rows.shape[1] > 1:
            found.append(partials := np.einsum("km,kjm->jm", rows[:, 0], rows[:, 1:]))
            rows = rows[:, 1:] - rows[:, :1] * partials
            rows /= np.linalg.norm(rows, axis=0) + 1e-300
        most = np.tanh(LARGEST_ATANH)
        return np.arctanh(np.vstack(found).clip(-most, most)).T

    def log_volume(self, hyper: Array) -> Array:
        """The log Jacobian of the `entries` (Lewandowski, Kurowicka and Joe 2009)."""
        values = hyper[:, self.positions]
        return -np.logaddexp(values, -values) @ (len(self.order) - self._pairs[0])

    def _factor(self, hyper: Array) -> Array:
        return cholesky_factor(hyper[:, self.positions], len(self.order))

    @property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.order), 1)
