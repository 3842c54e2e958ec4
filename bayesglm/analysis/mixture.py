"""A weighted mixture of one family's distributions for each row, and its quantiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Selection
from bayesglm.families.base import Family

# How far the distribution function is above its target, at given values for given rows.
Excess = Callable[[Array, Array], Array]

_MAX_STEPS = 200
_TOLERANCE = 1e-8
_WIDEST_LOG_SPREAD, _FARTHEST_LOG, _FARTHEST_LOGIT = 5.0, 600.0, 37.0


@dataclass(frozen=True, eq=False)
class Mixture:
    """m components for each of n rows: `eta` and `weights` are all of shape (m, n)."""

    family: Family
    eta: list[Array]
    weights: Array
    size: Array | None

    def cdf(self, y: Array, rows: Array) -> Array:
        """The distribution function of the given rows."""
        chosen = slice(None) if len(rows) == self.weights.shape[1] else rows
        return (self.weights[:, chosen] * self.each(y, chosen)).sum(axis=0)

    def each(self, y: Array, chosen: Selection = slice(None)) -> Array:
        """That of each component."""
        size = None if self.size is None else self.size[chosen]
        eta = [eta[:, chosen] for eta in self.eta]
        each = self.family.cdf(y, eta, size)
        if np.isnan(each).any():
            # A mean that underflows to the least response leaves all of the probability there.
            each = np.where(self.family.mean(eta) == self.family.support[0], 1.0, each)
        return each

    def quantile(self, probability: float, center: Array, near: Array, noise: Array) -> Array:
        """Each row's quantile.

        The search starts from the mean's `center`, the mean's own quantile `near`, and the sd of
        the `noise`, all in the units of the response.
        """
        z = special.ndtri(probability)
        if self.family.discrete:
            guess = center + np.sign(z) * np.hypot(near - center, z * noise)
            return self._whole_quantile(probability, np.where(guess > 0, guess, 0), noise)
        forward, backward = _real_line(*self.family.support)
        start, reach = forward(center), forward(near) - forward(center)
        scale = (forward(center + 1e-4 * noise) - start) / 1e-4
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, noise)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
        if np.isfinite(self.family.support[0]):
            # Noise far above the mean shows a long tail, not a wide spread of the logarithm.
            scale = np.minimum(scale, _WIDEST_LOG_SPREAD)
        guess = start + np.sign(z) * np.hypot(reach, z * scale)

        def excess(u: Array, rows: Array) -> Array:
            # On the probit scale a bell curve's distribution function is a straight line.
            return special.ndtri(self.cdf(backward(u), rows).clip(1e-300, 1 - 1e-16)) - z

        lowest = self.family.support[0]
        pending = np.ones(len(center), dtype=bool)
        if np.isfinite(lowest):
            # A quantile that would underflow is as good as the end itself.
            nearest = backward(np.full(len(center), -_FARTHEST_LOG))
            pending = ~(self.cdf(nearest, np.arange(len(center))) >= probability)
        step = 0.1 * np.hypot(scale, 0.1 * reach)
        root = _secant(excess, *_bracket(excess, np.where(pending, guess, np.nan), step))
        return np.where(pending, backward(root), lowest)

    def _whole_quantile(self, probability: float, guess: Array, noise: Array) -> Array:
        def excess(y: Array, rows: Array) -> Array:
            return np.where(y < 0, 0, self.cdf(np.maximum(y, 0), rows)) - probability

        step = np.ceil(np.fmax(np.fmax(0.05 * noise, 1e-3 * (guess > 1e12) * guess), 1))
        low, high, _, _ = _bracket(excess, np.floor(guess), step)
        for _ in range(_MAX_STEPS):
            rows = np.flatnonzero(high - low > np.maximum(1, 1e-12 * high))
            if not len(rows):
                break
            middle = np.floor((low[rows] + high[rows]) / 2)
            found = excess(middle, rows)
            low[rows] = np.where(found < 0, middle, low[rows])
            high[rows] = np.where(found >= 0, middle, np.where(found < 0, high[rows], np.nan))
        return np.where(np.isposinf(guess), np.inf, high)


def _real_line(
    low: float, high: float
) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """An increasing map from the support onto the real line, and its inverse.

    A value that rounding has put on an end of the support still maps to a finite one.
    """
    if np.isinf(low):
        return np.asarray, np.asarray
    if np.isinf(high):
        return lambda y: np.log(y - low).clip(
            -_FARTHEST_LOG, _FARTHEST_LOG
        ), lambda u: low + np.exp(u)
    width = high - low
    return (
        lambda y: special.logit((y - low) / width).clip(-_FARTHEST_LOG, _FARTHEST_LOGIT),
        lambda u: low + width * special.expit(u),
    )


def _bracket(excess: Excess, start: Array, step: Array) -> tuple[Array, Array, Array, Array]:
    """Ends with the excess below zero at one and not at the other, and the excess at each."""
    rows = np.flatnonzero(np.isfinite(start))
    low, high, step = start.copy(), start.copy(), step.copy()
    below = np.full(len(start), np.nan)
    below[rows] = excess(start[rows], rows)
    above = below.copy()
    for _ in range(_MAX_STEPS):
        rows = np.flatnonzero((below >= 0) | (above < 0))
        if not len(rows):
            break
        down = below[rows] >= 0
        last, at_last = np.where(down, [low[rows], below[rows]], [high[rows], above[rows]])
        trial = last + np.where(down, -step[rows], step[rows])
        found = excess(trial, rows)
        low[rows], high[rows] = np.where(down, [trial, last], [last, trial])
        below[rows], above[rows] = np.where(down, [found, at_last], [at_last, found])
        step[rows] *= 2
    held = (below < 0) & (above >= 0)
    return np.where(held, low, np.nan), np.where(held, high, np.nan), below, above


def _secant(excess: Excess, low: Array, high: Array, below: Array, above: Array) -> Array:
    """The root inside each bracket, by the Illinois method (Dowell and Jarratt 1971).

    SciPy's `find_root` would evaluate the ends again: five passes over the rows in place of four.
    """
    far, at_far, latest, at_latest = low, below, high, above
    close = _TOLERANCE * (high - low)
    for _ in range(_MAX_STEPS):
        rows = np.flatnonzero((abs(at_latest) > _TOLERANCE) & (abs(latest - far) > close))
        if not len(rows):
            break
        x, y = latest[rows], at_latest[rows]
        trial = x - y * (x - far[rows]) / (y - at_far[rows])
        found = excess(trial, rows)
        crossed = (found < 0) != (y < 0)
        far[rows], at_far[rows] = np.where(crossed, [x, y], [far[rows], at_far[rows] / 2])
        latest[rows], at_latest[rows] = trial, found
    return np.where(np.isnan(at_latest), np.nan, latest)
