"""A posterior held as weighted draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.caching import unlocked_property
from bayesglm.linalg.matrix import Matrix
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.base import Marginals, Posterior

# A quantity has no summary when more of its posterior than this gives it no finite value.
OUTSIDE = 0.001
_SCORES = np.linspace(-3.0, 3.0, 13)
# Up to this share of so many draws or more, it pays to sort only a tail.
_TAIL, _MANY_DRAWS = 0.051, 8000
# So many draws show where a 2.5% tail ends, to within a seventh of it.
_PICKS = 2048
# A stray draw lies over so many sds out, and alone moves the sd by over 1%.
_STRAY_SDS, _STRAY_SHARE = 10, 0.02
# One that also moves the mean by this share of the mean deviation is left in, to show the doubt.
_MOST_SHIFT = 0.05
# Nine in ten runs of 10,000 draws meet nothing this improbable, though weighted points reach it.
NEVER_DRAWN = 1e-5
# Nearer than this many sds, all such points hold too little of the variance to matter.
_REMOTE_SDS = (_STRAY_SHARE / NEVER_DRAWN) ** 0.5


@dataclass(frozen=True, eq=False)
class DrawnMarginals(Marginals):
    """m x n values with m weights that sum to one."""

    values: Array
    weights: Array

    @unlocked_property
    def mean(self) -> Array:
        return self.weights @ self.values

    @unlocked_property
    def sd(self) -> Array:
        apart = self.values - self.mean
        return np.sqrt(self.weights @ np.square(apart, out=apart))

    @unlocked_property
    def winsorised(self) -> Array:
        """The mean and the sd with stray draws pulled in (Rivest 1994), lest luck decide them."""
        shares = self._by_quantity - self.mean[:, None]
        shares *= shares
        shares *= self.weights
        variance, top = shares.sum(axis=1), shares.argmax(axis=1)
        share, weight = shares[np.arange(len(top)), top] / (variance + 1e-300), self.weights[top]
        found = np.array([self.mean, np.sqrt(variance)])
        doubtful = _strays(share, weight) | (share > _REMOTE_SDS**2 * weight)
        for at in np.flatnonzero(~np.isfinite(variance)):
            finite = ~np.isinf(values := self._by_quantity[at])
            doubtful[at] = finite.all() and np.isinf(variance[at])
            if not finite.all() and self.weights @ ~finite <= OUTSIDE:
                weights = self.weights[finite] / self.weights[finite].sum()
                found[:, [at]] = DrawnMarginals(values[finite, None], weights).winsorised
        if doubtful.any():
            some = DrawnMarginals(self._by_quantity[doubtful].T, self.weights)
            ends = some.order_statistic(np.array([NEVER_DRAWN, 1 - NEVER_DRAWN])).T
            each = zip(some._by_quantity, found[1, doubtful], ends, strict=True)
            found[:, doubtful] = np.transpose([_winsorised(v, self.weights, *o) for v, *o in each])
        return found

    def quantile(self, probabilities: Array) -> Array:
        return self._read(probabilities, _interpolated)

    def order_statistic(self, probabilities: Array) -> Array:
        """The first draws at which the distribution function reaches some probabilities."""
        return self._read(probabilities, _first_to_reach)

    def cdf(self, values: Array) -> Array:
        return (self.weights @ (self.values <= values).astype(float)).clip(0, 1)

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self.values, self.weights

    def _read(self, probabilities: Array, read: Callable[[Array, _Table], Array]) -> Array:
        unsorted = "_sorted" not in vars(self)
        if len(probabilities) == 2 and len(self.weights) > _MANY_DRAWS and unsorted:
            low, high = np.array([[probabilities[0]], [1 - probabilities[1]]])
            if 0 < low < _TAIL and 0 < high < _TAIL:
                lower, upper = self._tail(low.item(), 1), self._tail(high.item(), -1)
                if lower and upper:
                    return np.vstack([read(low, lower), -read(high, upper)])
        return read(probabilities, self._sorted)

    def _tail(self, probability: float, sign: int) -> _Table | None:
        """The start of the table of the draws times a `sign`, if it gets past a probability."""
        values, some = self._by_quantity, self._picked[:, ::sign]
        beyond, starts = np.less if sign > 0 else np.greater, self._starts
        for share in 1.3 * probability + 0.006, 6 * probability:
            end = some[:, [int(share * some.shape[1])]]
            kept = np.flatnonzero(beyond(values, end))
            counts = np.diff(kept.searchsorted(starts), append=len(kept))
            # Shorter tails are padded with their end, which has no weight and sorts last.
            filled = np.arange(counts.max(initial=0) + 2) < counts[:, None]
            tails, weights = np.tile(sign * end, filled.shape[1]), np.zeros(filled.shape)
            tails[filled] = sign * values.take(kept)
            weights[filled] = self.weights.take(kept - starts.repeat(counts))
            sure = weights.sum(axis=1) - weights.max(axis=1)
            # Most draws of a probability can be exactly 1. Two stand for all that tie at the end.
            for at in np.flatnonzero(sure <= probability):
                if (count := np.count_nonzero(tied := values[at] == end[at])) > 1:
                    one = (total := self.weights @ tied) / count
                    weights[at, counts[at] : counts[at] + 2] = one, total - one
                    sure[at] += total
            if (sure > probability).all():
                return _Table.of(tails, weights, self._even)._replace(total=1.0)
        return None

    @unlocked_property
    def _picked(self) -> Array:
        """A few draws of each quantity, in order, which show roughly where a quantile lies."""
        picks = np.searchsorted(self.weights.cumsum(), np.linspace(0, 1, _PICKS + 2)[1:-1])
        return np.sort(self._by_quantity.take(picks, axis=1))

    @unlocked_property
    def _by_quantity(self) -> Array:
        return np.ascontiguousarray(self.values.T)

    @property
    def _starts(self) -> Array:
        return np.arange(self.values.shape[1]) * len(self.weights)

    @unlocked_property
    def _even(self) -> bool:
        return bool((self.weights == self.weights[:1]).all())

    @unlocked_property
    def _sorted(self) -> _Table:
        return _Table.of(self._by_quantity, self.weights[None], self._even)


def _winsorised(values: Array, weights: Array, sd: float, ends: Array) -> tuple[float, float]:
    """One quantity's mean and sd, clipped at `ends` if that matters to its own `sd`."""
    mean, apart, shares = _spread(values.clip(*ends), weights)
    if sd**2 <= (1 + _STRAY_SHARE) * shares.sum():
        mean, apart, shares = _spread(values, weights)
    variance, top = shares.sum(), shares.argmax()
    if not _strays(shares[top] / (variance + 1e-300), weights[top]):
        return mean, np.sqrt(variance)
    # Pulled in, it adds no more to the others' variance than one of them does.
    stray, weight = apart[top], weights[top]
    apart += (lower := stray * weight / (1 - weight))
    apart[top] = 0
    others = np.multiply(np.square(apart, out=shares), weights, out=shares)
    apart[top] = np.sign(stray) * min(np.sqrt(others.max() / weight), abs(stray + lower))
    shift, rest = weight * apart[top], others.sum()
    if abs(shift - lower) < _MOST_SHIFT * weights @ abs(apart - shift):
        variance = rest + shift * (apart[top] - shift)
    return mean, np.sqrt(variance)


def _spread(values: Array, weights: Array) -> tuple[float, Array, Array]:
    """The mean, each draw's distance from it, and what each adds to the variance."""
    apart = values - (mean := float(weights @ values))
    shares = np.square(apart)
    return mean, apart, np.multiply(shares, weights, out=shares)


def _strays(share: Array, weight: Array) -> Array:
    """Whether a draw with this share of the variance is a stray."""
    return share > np.maximum(_STRAY_SHARE, _STRAY_SDS**2 * weight)


class _Table(NamedTuple):
    """For each quantity, the probability up to each draw, its weight, the draws, and the whole."""

    ends: Array
    weights: Array
    values: Array
    total: Array | float

    @classmethod
    def of(cls, values: Array, weights: Array, even: bool) -> _Table:
        """From each quantity's draws in a row, and a row of weights for each or for all."""
        if even:
            values = np.sort(values, axis=1)
        else:
            order = values.argsort(axis=1)
            flat = order + np.arange(len(values))[:, None] * values.shape[1]
            values, weights = values.take(flat), weights.take(flat if len(weights) > 1 else order)
        return cls(ends := weights.cumsum(axis=1), weights, values, ends[:, -1:])


def _interpolated(probabilities: Array, table: _Table) -> Array:
    middles = np.broadcast_to(table.ends - table.weights / 2, table.values.shape)
    found = [np.interp(probabilities, *each) for each in zip(middles, table.values, strict=True)]
    return np.reshape(found, (-1, len(probabilities))).T


def _first_to_reach(probabilities: Array, table: _Table) -> Array:
    ranks = [(table.ends < each * table.total).sum(axis=1) for each in probabilities]
    return table.values[np.arange(len(table.values)), ranks]


@dataclass(frozen=True, eq=False)
class Draws(Posterior):
    """One parameter vector per row of `values`, with weights that sum to one."""

    schema = "posterior.draws"

    values: Array
    weights: Array

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.values

    @cached_property
    def covariance(self) -> Array:
        scaled = (self.values - self.mean) * np.sqrt(self.weights)[:, None]
        return scaled.T @ scaled

    def marginals(self, matrix: Matrix, place: slice) -> DrawnMarginals:
        shape = len(self.weights), matrix.shape[0]
        values = np.broadcast_to(matrix.dot(self.values[:, place]), shape)
        return DrawnMarginals(values, self.weights)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self.values[systematic_picks(self.weights, draws, rng)]

    def points(self, count: int) -> tuple[Array, Array]:
        # A thinned set would fall short of the accuracy that the route checked.
        return self.values, self.weights

    def resampled(self, count: int, rng: np.random.Generator) -> Draws:
        """At most `count` distinct draws: the heavy ones stay, and the light ones are thinned."""
        kept, times = np.unique(systematic_picks(self.weights, count, rng), return_counts=True)
        return self if len(kept) == len(self.weights) else Draws(self.values[kept], times / count)

    def normal_scores(self, values: Array) -> Array:
        """Each entry of some parameter vectors as a Normal score, smoothly and within bounds."""
        levels = np.r_[-3.5, _SCORES, 3.5]
        found = [np.interp(*each, levels) for each in zip(values.T, self._knots, strict=True)]
        return np.reshape(found, values.shape[::-1]).T

    def at_scores(self, scores: Array) -> Array:
        """The inverse of `normal_scores`."""
        levels = np.r_[-3.5, _SCORES, 3.5]
        return np.array(
            [np.interp(z, levels, own) for z, own in zip(scores.T, self._knots, strict=True)]
        ).T

    def clipped(self, values: Array) -> Array:
        """Parameter vectors, moved in to the bounds past which their scores no longer change."""
        return values.clip(self._knots[:, 0], self._knots[:, -1])

    @cached_property
    def _knots(self) -> Array:
        knots = DrawnMarginals(self.values, self.weights).quantile(ndtr(_SCORES))
        # One more knot at each end carries the outer slopes on for a little way.
        return np.vstack([2 * knots[0] - knots[1], knots, 2 * knots[-1] - knots[-2]]).T
