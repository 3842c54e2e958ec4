"""Marginals that are bell curves, slightly skewed or not, and mixtures of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayesglm.arrays import Array
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.base import Marginals


@dataclass(frozen=True, eq=False)
class Bells(Marginals):
    """Normal curves or, given a skewness, shifted lognormal ones with the same mean and sd."""

    center: Array
    spread: Array
    skewness: Array | None = None

    @property
    def mean(self) -> Array:
        return self.center

    @property
    def sd(self) -> Array:
        return self.spread

    def quantile(self, probabilities: Array) -> Array:
        return self.at_scores(ndtri(probabilities))

    def cdf(self, values: Array) -> Array:
        return ndtr(self.scores(values)[0])

    def nodes(self, count: int) -> tuple[Array, Array]:
        scores, weights = normal_rule(count)
        return self.at_scores(scores), weights

    def at_scores(self, scores: Array) -> Array:
        """The values at each of some Normal scores, along a new first axis."""
        z = np.reshape(scores, (-1,) + (1,) * self.center.ndim)
        if self.skewness is None:
            return self.center + self.spread * z
        bend, unit = self._bend
        return self.center + np.expm1(bend * (z - bend / 2)) * (self.spread / unit)

    def scores(self, values: Array) -> tuple[Array, Array]:
        """The Normal score of each value, and its derivative."""
        spread = np.maximum(self.spread, 1e-150)
        z = (values - self.center) / spread
        if self.skewness is None:
            return z, 1 / spread
        bend, unit = self._bend
        growth = np.maximum(unit * z, 1e-15 - 1)
        return np.log1p(growth) / bend + bend / 2, unit / (bend * spread * (1 + growth))

    @cached_property
    def _bend(self) -> tuple[Array, Array]:
        """The signed sd of the lognormal's logarithm, and the lognormal's signed relative sd."""
        assert self.skewness is not None
        bend = np.copysign(np.maximum(np.abs(self.skewness) / 3, 1e-9), self.skewness)
        return bend, np.copysign(np.sqrt(np.expm1(bend**2)), bend)


@dataclass(frozen=True, eq=False)
class BellMixtures(Marginals):
    """n mixtures with the same J weights; `parts` holds J x n curves.

    Only the first `moments` moments exist in the distribution that the mixture stands for.
    """

    weights: Array
    parts: Bells
    moments: int = 2

    @property
    def mean(self) -> Array:
        return self.weights @ self.parts.center * (1.0 if self.moments >= 1 else np.nan)

    @property
    def sd(self) -> Array:
        variance = self.weights @ (self.parts.spread**2 + (self.parts.center - self.mean) ** 2)
        return np.sqrt(variance) * (1.0 if self.moments >= 2 else np.nan)

    def quantile(self, probabilities: Array) -> Array:
        # Newton's method on the Normal score, which is almost linear in the value.
        wanted = ndtri(np.asarray(probabilities))[:, None]
        of_parts = self.parts.at_scores(wanted)
        low, high = of_parts.min(axis=1), of_parts.max(axis=1)
        heaviest = self.weights.argmax()
        values, precision = of_parts[:, heaviest], 1e-6 * self.parts.spread[heaviest]
        with np.errstate(all="ignore"):
            for _ in range(200):
                scores, slopes = self.parts.scores(values[:, None])
                found = ndtri(self.weights @ ndtr(scores))
                density = self.weights @ (np.exp(-0.5 * scores**2) * slopes)
                low = np.where(found <= wanted, values, low)
                high = np.where(found >= wanted, values, high)
                moved = values + (wanted - found) * np.exp(-0.5 * found**2) / density
                moved = np.where((moved >= low) & (moved <= high), moved, (low + high) / 2)
                values, change = moved, np.abs(moved - values)
                if not (change > precision + 1e-15 * np.abs(values)).any():
                    break
        return values

    def cdf(self, values: Array) -> Array:
        return self.weights @ self.parts.cdf(values)

    def nodes(self, count: int) -> tuple[Array, Array]:
        values, weights = self.parts.nodes(count)
        return values.reshape(-1, values.shape[-1]), np.outer(weights, self.weights).ravel()
