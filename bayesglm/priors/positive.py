"""Priors for positive parameters, such as sigma, a Gamma shape or a prior's scale."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.densities import (
    LogCauchyDensity,
    LogGammaDensity,
    NormalDensity,
    StandardDensity,
)


@dataclass(frozen=True)
class Exponential(PositivePrior):
    """The exponential distribution.

    Parameters
    ----------
    scale : float
        The mean, which is one over the rate.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale), 1.0, LogGammaDensity(1.0)

    def cdf(self, x: Array | float) -> Array:
        return -special.expm1(-x / self.scale)

    def quantile(self, probability: Array | float) -> Array:
        return -self.scale * special.log1p(-probability)


@dataclass(frozen=True)
class HalfNormal(PositivePrior):
    """The absolute value of a Normal(0, scale) variable.

    Parameters
    ----------
    scale : float
        The sd of that Normal.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale * math.sqrt(2)), 1.0, LogGammaDensity(0.5, 2.0)

    def cdf(self, x: Array | float) -> Array:
        return special.erf(x / (self.scale * math.sqrt(2)))

    def quantile(self, probability: Array | float) -> Array:
        return self.scale * math.sqrt(2) * special.erfinv(probability)


@dataclass(frozen=True)
class HalfCauchy(PositivePrior):
    """The absolute value of a Cauchy(0, scale) variable.

    Parameters
    ----------
    scale : float
        The median.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale), 1.0, LogCauchyDensity()

    def cdf(self, x: Array | float) -> Array:
        return np.arctan(np.asarray(x) / self.scale) * 2 / math.pi

    def quantile(self, probability: Array | float) -> Array:
        return self.scale * np.tan(np.asarray(probability) * math.pi / 2)


@dataclass(frozen=True)
class LogNormal(PositivePrior):
    """A variable whose logarithm is Normal.

    Parameters
    ----------
    loc, scale : float
        The mean and sd of the logarithm (unlike `scipy.stats.lognorm`).
    """

    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("loc", positive=False)
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return self.loc, self.scale, NormalDensity()

    def cdf(self, x: Array | float) -> Array:
        return special.ndtr((np.log(x) - self.loc) / self.scale)

    def quantile(self, probability: Array | float) -> Array:
        return np.exp(self.loc + self.scale * special.ndtri(probability))


@dataclass(frozen=True)
class Gamma(PositivePrior):
    """The gamma distribution, with mean `shape * scale`.

    Parameters
    ----------
    shape : float
    scale : float
        One over the rate.
    """

    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("shape", positive=True)
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale), 1.0, LogGammaDensity(self.shape)

    def cdf(self, x: Array | float) -> Array:
        return special.gammainc(self.shape, x / self.scale)

    def quantile(self, probability: Array | float) -> Array:
        return self.scale * special.gammaincinv(self.shape, probability)


@dataclass(frozen=True)
class InverseGamma(PositivePrior):
    """`scale` divided by a Gamma(shape, 1) variable.

    Parameters
    ----------
    shape, scale : float
        The density is proportional to x^(-shape - 1) exp(-scale / x).
    """

    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._require_number("shape", positive=True)
        self._require_number("scale", positive=True)

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale), 1.0, LogGammaDensity(self.shape, -1.0)

    def cdf(self, x: Array | float) -> Array:
        return special.gammaincc(self.shape, self.scale / x)

    def quantile(self, probability: Array | float) -> Array:
        return self.scale / special.gammainccinv(self.shape, probability)


@dataclass(frozen=True)
class RootInverseGamma(PositivePrior):
    """The prior on sigma under which sigma^2 is InverseGamma(shape, scale)."""

    schema = "prior.root_inverse_gamma"

    shape: float
    scale: float

    def __str__(self) -> str:
        return f"sqrt of {InverseGamma(self.shape, self.scale)}"

    def on_log_scale(self) -> tuple[float, float, StandardDensity]:
        return math.log(self.scale) / 2, 1.0, LogGammaDensity(self.shape, -2.0)

    def cdf(self, x: Array | float) -> Array:
        return InverseGamma(self.shape, self.scale).cdf(x**2)

    def quantile(self, probability: Array | float) -> Array:
        return np.sqrt(InverseGamma(self.shape, self.scale).quantile(probability))
