"""The prior of a parameter that lies between two positive numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.densities import StandardDensity


@dataclass(frozen=True)
class Truncated(PositivePrior):
    """A positive prior, cut to the range from `low` to `high` and scaled to total one.

    Its parameter is held as the logit of its place in that range, and not as a logarithm.
    """

    schema = "prior.truncated"

    prior: PositivePrior
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.prior} within ({self.low:g}, {self.high:g})"

    @property
    def mass(self) -> float:
        """What the uncut prior gives to the range."""
        return float(self.prior.cdf(self.high) - self.prior.cdf(self.low))

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return 0.0, 1.0, LogitDensity(self)

    def natural(self, t: Array | float) -> Array:
        """The parameter, from its logit."""
        return self.low + (self.high - self.low) * special.expit(t)

    def cdf(self, x: Array | float) -> Array:
        below = self.prior.cdf(np.clip(x, self.low, self.high)) - self.prior.cdf(self.low)
        return below / self.mass

    def quantile(self, probability: Array | float) -> Array:
        return self.prior.quantile(self.prior.cdf(self.low) + self.mass * probability)

    def log_density(self, x: Array | float) -> Array:
        inside = np.greater(x, self.low) & np.less(x, self.high)
        return np.where(inside, self.prior.log_density(x) - math.log(self.mass), -np.inf)


@dataclass(frozen=True)
class LogitDensity(StandardDensity):
    """The density of the logit that holds a truncated prior's parameter."""

    schema = "density.logit"

    cut: Truncated

    def _value(self, z: Array) -> Array:
        cut = self.cut
        stretch = special.log_expit(z) + special.log_expit(-z) + math.log(cut.high - cut.low)
        return cut.prior.log_density(cut.natural(z)) + stretch - math.log(cut.mass)

    def _slope(self, z: Array) -> Array:
        rate, slope, _ = self._in_log(z)
        return slope * rate - np.tanh(z / 2)

    def _curvature(self, z: Array) -> Array:
        (rate, slope, bend), lean = self._in_log(z), np.tanh(z / 2)
        return bend * rate**2 - slope * rate * (lean + rate) - (1 - lean**2) / 2

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        x = self.cut.quantile(rng.random(shape))
        return np.log((x - self.cut.low) / (self.cut.high - x))

    def _in_log(self, z: Array) -> tuple[Array, Array, Array]:
        """The slope of log(x) in z, then two derivatives of x's log density in log(x)."""
        cut, x = self.cut, self.cut.natural(z)
        loc, scale, density = cut.prior.on_log_scale()
        jet = density.evaluate((np.log(x) - loc) / scale, 2)
        rate = (cut.high - cut.low) * special.expit(z) * special.expit(-z) / x
        return rate, jet.gradient[0] / scale - 1, jet.hessian[0][0] / scale**2
