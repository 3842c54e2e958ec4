"""The increasing map from the real line to each parameter's range."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from bayesglm.arrays import Array


@dataclass(frozen=True, eq=False)
class Bounds:
    """An exponential from one finite bound, a logistic curve between two, else the identity."""

    low: Array
    high: Array

    @cached_property
    def open(self) -> bool:
        """Whether no parameter has a bound."""
        return not np.isfinite([self.low, self.high]).any()

    def contains(self, x: Array) -> Array:
        """Whether each value is strictly inside its range."""
        return (x > self.low) & (x < self.high)

    def natural(self, u: Array) -> Array:
        """The parameters on their original scale."""
        if self.open:
            return u
        with np.errstate(all="ignore"):
            rise = self.low + (self.high - self.low) * expit(u)
            return self._by_kind(rise, self.low + np.exp(u), self.high - np.exp(-u), u)

    def unconstrained(self, x: Array) -> Array:
        """The inverse of `natural`; infinite at and beyond a bound."""
        with np.errstate(all="ignore"):
            above, below = (np.log(gap.clip(min=0)) for gap in (x - self.low, self.high - x))
            return self._by_kind(above - below, above, -below, x)

    def jacobian(self, u: Array) -> tuple[Array, Array, Array]:
        """The log of each derivative of `natural`, with its own first two derivatives."""
        share, zero = expit(u), np.zeros(u.shape)
        between = np.log(self.high - self.low) + log_expit(u) + log_expit(-u)
        return (
            self._by_kind(between, u, -u, zero),
            self._by_kind(1 - 2 * share, zero + 1, zero - 1, zero),
            self._by_kind(-2 * share * (1 - share), zero, zero, zero),
        )

    def _by_kind(self, both: Array, from_low: Array, from_high: Array, neither: Array) -> Array:
        low, high = np.isfinite(self.low), np.isfinite(self.high)
        return np.where(low, np.where(high, both, from_low), np.where(high, from_high, neither))
