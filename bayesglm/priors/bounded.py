"""Priors cut to a range: of a positive parameter, and of coefficients."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.densities import StandardDensity, SymmetricDensity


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
        (rate, slope, curvature), lean = self._in_log(z), np.tanh(z / 2)
        return curvature * rate**2 - slope * rate * (lean + rate) - (1 - lean**2) / 2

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


@dataclass(frozen=True, eq=False)
class CutDensity(StandardDensity):
    """`whole`, where the quantity `loc + scale * z` lies from `lower` to `upper`, and rescaled.

    `loc` and `scale` have one value for each element, or one for all if the cut is the same.
    """

    schema = "density.cut"

    whole: SymmetricDensity
    lower: float
    upper: float
    loc: Array
    scale: Array

    @classmethod
    def of(
        cls, whole: SymmetricDensity, lower: float, upper: float, loc: Array, scale: Array
    ) -> CutDensity:
        """Refuse bounds that leave nothing."""
        cut = cls(whole, lower, upper, loc, scale)
        ends = cut._ends(loc, scale)
        if not (cut._mass(ends) > 1e-300).all():
            raise PriorError(
                f"The prior has no probability between {lower:g} and {upper:g}. Move its loc "
                "towards them, or widen its scale."
            )
        return cut.take(0) if (ends == ends[:, :1]).all() else cut

    def take(self, at: int) -> CutDensity:
        if len(self.loc) == 1:
            return self
        return replace(self, loc=self.loc[[at]], scale=self.scale[[at]])

    def log_mass(self, loc: Array, scale: Array) -> Array:
        """The log of what the uncut prior gives to the range; zero where that is infinite."""
        mass = self._mass(self._ends(loc, scale))
        return np.where(mass < np.inf, np.log(mass), 0.0)

    def _value(self, z: Array) -> Array:
        low, high = self._ends(self.loc, self.scale)
        inside = self.whole._value(z) - self.log_mass(self.loc, self.scale)
        return np.where((z >= low) & (z <= high), inside, -np.inf)

    def _slope(self, z: Array) -> Array:
        return self.whole._slope(z)

    def _curvature(self, z: Array) -> Array:
        return self.whole._curvature(z)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        low, high = ends = self._ends(self.loc, self.scale)
        if np.isinf(mass := self._mass(ends)).any():
            return self.whole.sample(shape, rng)
        below = self.whole.cdf(np.minimum(low, -high)) + mass * (1 - rng.random(shape))
        return (np.where(low > -high, -1, 1) * self.whole.quantile(below)).clip(low, high)

    def _ends(self, loc: Array, scale: Array) -> Array:
        return (np.array([[self.lower], [self.upper]]) - loc) / scale

    def _mass(self, ends: Array) -> Array:
        """Taken in the left tail, by symmetry, where it keeps its digits."""
        low, high = self.whole.cdf(np.minimum(ends, -ends[::-1]))
        return high - low
