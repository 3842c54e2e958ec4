"""The distribution of one quantity whose smooth density is known on an even grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import sici

from bayesglm.arrays import Array
from bayesglm.posterior.base import Marginals


@dataclass(frozen=True, eq=False)
class Grid(Marginals):
    """Weights on evenly spaced values; sinc interpolation makes quantiles as exact as moments.

    Only the first `moments` moments of the quantity's exponential exist.
    """

    schema = "posterior.grid"

    values: Array
    weights: Array
    moments: int = 2

    @property
    def mean(self) -> Array:
        return np.array([self.weights @ self.values])

    @property
    def sd(self) -> Array:
        return np.sqrt([self.weights @ (self.values - self.mean) ** 2])

    def quantile(self, probabilities: Array) -> Array:
        found = self.rough_quantile(probabilities)
        for _ in range(4):
            density = np.sinc(self._steps(found)) @ self.weights
            move = (probabilities - self.cdf(found)) / np.maximum(density, 1e-12)
            found = found + self._spacing * move.clip(-0.5, 0.5)
        return found[:, None]

    def rough_quantile(self, probabilities: Array) -> Array:
        """Quantiles to about a hundredth of an sd, cheap enough for many draws."""
        return np.interp(probabilities, *self._table)

    def cdf(self, values: Array) -> Array:
        return (0.5 + sici(np.pi * self._steps(values))[0] @ self.weights / np.pi).clip(0, 1)

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self.values[:, None], self.weights

    def transformed_moments(self, transform: Callable[[Array], Array]) -> tuple[Array, Array]:
        mean, sd = super().transformed_moments(transform)
        missing = np.full_like(mean, np.nan)
        return mean if self.moments >= 1 else missing, sd if self.moments >= 2 else missing

    @property
    def _spacing(self) -> float:
        return (self.values[-1] - self.values[0]) / (len(self.values) - 1)

    def _steps(self, values: Array) -> Array:
        return (values[:, None] - self.values) / self._spacing

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The distribution function on a finer grid, from the interpolated log density."""
        fine = np.linspace(self.values[0], self.values[-1], 8 * len(self.values))
        log_weights = np.log(np.maximum(self.weights, 1e-300))
        curvature = np.interp(fine, self.values[1:-1], np.diff(log_weights, 2))
        within = (fine - self.values[0]) / self._spacing % 1
        parabolic = (
            np.interp(fine, self.values, log_weights) - curvature * within * (1 - within) / 2
        )
        mass = np.exp(parabolic - parabolic.max())
        return (np.cumsum(mass) - mass / 2) / mass.sum(), fine
