"""The prior of an `ar1()` term: a stationary Markov chain, seen at times that may have gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.base import brief
from bayesglm.priors.correlations import LARGEST_ATANH, LKJ
from bayesglm.priors.independent import Normal
from bayesglm.priors.joint import PriorPart
from bayesglm.priors.target import CoefficientPrior, Noise, Target
from bayesglm.priors.unknown import Unknown, prefix_of


@dataclass(frozen=True, eq=False)
class Autoregressive(CoefficientPrior):
    """Each time has the prior `margin`, and times h steps apart have the correlation rho ** h.

    `defaults` says whether `margin` and `rho` are the defaults.
    """

    schema = "prior.ar1"

    term: str
    margin: Normal
    rho: LKJ | float
    defaults: tuple[bool, ...]

    def __str__(self) -> str:
        return f"AR1 with sd {brief(self.margin.scale)} and rho {brief(self.rho)}"

    @property
    def hierarchical(self) -> bool:
        return isinstance(self.rho, LKJ) or self.margin.hierarchical

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        # The spare coefficient, and each class, starts a series of its own.
        gaps = np.r_[np.inf, target.among.columns.pools[self.term].gaps, np.inf]
        fixed = None if isinstance(self.rho, LKJ) else self.rho
        chain = Chain(np.empty(0, int), np.tile(gaps, len(target) // len(gaps)), fixed)
        return replace(self.margin.part(target, noise), correlation=chain)

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        scales = replace(self.margin, autoscale=True).unknowns(target, typical)
        found = [replace(each, default=self.defaults[0]) for each in scales]
        if isinstance(self.rho, LKJ):
            (rho,) = self.rho.unknowns("rho", [prefix_of(target.among) + self.term], 2)
            found.append(replace(rho, default=self.defaults[1]))
        return tuple(found)

    def linked(self, part: PriorPart, positions: Sequence[Array]) -> PriorPart:
        if isinstance(self.rho, LKJ) and isinstance(part.correlation, Chain):
            part = replace(part, correlation=replace(part.correlation, positions=positions[-1]))
        return self.margin.linked(part, positions[:1])


@dataclass(frozen=True, eq=False)
class Chain:
    """A `Correlation` with a tridiagonal precision (Rue and Held 2005, chapter 1).

    `gaps` holds the steps from each quantity back to the last; infinity where a series starts.
    """

    positions: Array
    gaps: Array
    fixed: float | None

    def lagged(self, values: Array, lags: Array) -> Array:
        """From (..., h) hyperparameters to the (..., n) correlations at n lags."""
        if self.fixed is None:
            return np.tanh(values.clip(-LARGEST_ATANH, LARGEST_ATANH)) ** lags
        return self.fixed**lags + np.zeros((*values.shape[:-1], 1))

    @cached_property
    def pattern(self) -> tuple[Array, Array, Array]:
        _, kind, pairs, pair = self._kinds
        every, joined = np.arange(len(kind)), np.flatnonzero(np.isfinite(self.gaps))
        off = pairs.shape[1] + kind[joined]
        first, second = np.r_[every, joined, joined - 1], np.r_[every, joined - 1, joined]
        return first, second, np.r_[pair, off, off]

    def precision(self, values: Array) -> tuple[Array, Array]:
        lags, kind, (before, after), _ = self._kinds
        r = self.lagged(values, lags)
        inverse = 1 / ((1 - r) * (1 + r))
        diagonal = inverse[..., before] + inverse[..., after] - 1
        # The last lag is infinite, and joins nothing.
        table = np.concatenate([diagonal, -(r * inverse)[..., :-1]], axis=-1)
        return table, np.log(inverse) @ np.bincount(kind)

    def correlate(self, values: Array, noise: Array) -> Array:
        r = self.lagged(values, self.gaps).T
        found = noise.T * np.sqrt(1 - r**2)
        for at in np.flatnonzero(np.isfinite(self.gaps)):
            found[at] += r[at] * found[at - 1]
        return found.T

    @cached_property
    def _kinds(self) -> tuple[Array, Array, Array, Array]:
        """The distinct gaps and pairs of gaps around a time, each with which one every time has."""
        lags, kind = np.unique(self.gaps, return_inverse=True)
        pairs, pair = np.unique(kind * len(lags) + np.roll(kind, -1), return_inverse=True)
        return lags, kind, np.array(np.divmod(pairs, len(lags))), pair
