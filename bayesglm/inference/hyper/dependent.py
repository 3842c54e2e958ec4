"""The log density of a part of the prior that depends on hyperparameters, at many points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.priors.joint import PriorPart


class Slopes(NamedTuple):
    """A function's derivatives in a part's coefficients, and in what `PartAt` holds of it."""

    coefficients: Array
    loc: Array
    log_scale: Array
    table: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class PartAt:
    """A part at the hyperparameters in each row of `theta`."""

    part: PriorPart
    theta: Array
    loc: Array
    log_scale: Array

    @classmethod
    def of(cls, part: PriorPart, theta: Array) -> PartAt:
        """With its locations and log scales."""
        loc, log_scale = part.at(theta)
        return cls(part, theta, np.atleast_2d(loc), log_scale)

    @cached_property
    def shrink(self) -> Array:
        """One over the scales."""
        return np.exp(-self.log_scale)

    @cached_property
    def precision(self) -> tuple[Array, Array]:
        """The table and the log determinant of its `correlation`."""
        joint = self.part.correlation
        assert joint is not None
        return joint.precision(self.theta[:, joint.positions])

    def log_density(self, coefficients: Array, order: int) -> tuple[Array, Slopes | None]:
        """At each row of its coefficients; with slopes if the `order` is 1."""
        part, mixing = self.part, self.part.mixing
        z = ((coefficients if mixing is None else coefficients @ mixing.T) - self.loc) * self.shrink
        jet = part.density.evaluate(z, order)
        value, slopes = (jet.value - self.log_scale).sum(axis=-1), jet.gradient
        by_table = 0.0
        if (joint := part.correlation) is not None:
            (first, second, kind), (table, log_determinant) = joint.pattern, self.precision
            rows, kinds = _totals(part)
            slopes = [-(rows @ (table.T[kind] * z.T[second])).T]
            value += (np.vecdot(z, z + slopes[0]) + log_determinant) / 2
            by_table = -(kinds @ (z.T[first] * z.T[second])).T / 2 if order else 0.0
        if not order:
            return value, None
        own = slopes[0] * self.shrink
        return value, Slopes(
            own if mixing is None else own @ mixing, -own, -slopes[0] * z - 1, by_table
        )

    def pullback(self, slopes: Slopes, gradient: Array) -> None:
        """Add to `gradient` what the slopes of the log density, and more, mean for `theta`."""
        part = self.part
        part.pullback(self.theta, slopes.loc, slopes.log_scale, gradient)
        if (joint := part.correlation) is not None:
            moments = -2 * np.asarray(slopes.table)
            gradient[:, joint.positions] += part.correlation_slopes(self.theta, moments)


@lru_cache(maxsize=16)
def _totals(part: PriorPart) -> tuple[sparse.csr_array, ...]:
    """What adds up the entries of a correlation's precision by row, and by kind."""
    assert part.correlation is not None
    first, _, kind = part.correlation.pattern
    entries = np.arange(len(first))
    return tuple(sparse.csr_array((np.ones(len(at)), (at, entries))) for at in (first, kind))
