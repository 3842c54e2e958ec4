"""Standardised densities on the real line, each with two derivatives of its logarithm."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.errors import UndefinedError

# Beyond this an exponential would overflow; the density there is zero to any precision.
_LARGEST_EXPONENT = 600.0


class StandardDensity(ABC):
    """A `Density` given by its logarithm, slope and curvature."""

    gaussian: ClassVar[bool] = False
    proper: ClassVar[bool] = True
    smooth: ClassVar[bool] = True
    heavy_tailed: ClassVar[bool] = False
    discrete: ClassVar[bool] = False

    @abstractmethod
    def _value(self, z: Array) -> Array: ...

    @abstractmethod
    def _slope(self, z: Array) -> Array: ...

    @abstractmethod
    def _curvature(self, z: Array) -> Array: ...

    @abstractmethod
    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Random draws."""

    @property
    def tail_index(self) -> float:
        """Moments of this order and above do not exist."""
        return math.inf

    @property
    def exponential_tail(self) -> float:
        """The rate at which the density falls on the right, which is the tail index of exp(z)."""
        return math.inf

    def take(self, at: int) -> StandardDensity:
        """The density of one element, where the elements' differ."""
        return self

    def evaluate(self, z: Array, order: int) -> Jet:
        """The log density with all constants, and its derivatives up to `order`."""
        gradient = [self._slope(z)] if order > 0 else []
        hessian = [[self._curvature(z)]] if order > 1 else []
        return Jet(self._value(z), gradient, hessian)


class SymmetricDensity(StandardDensity):
    """A density that is symmetric about zero, and that bounds can cut."""

    @abstractmethod
    def cdf(self, z: Array) -> Array:
        """The integral up to `z`, accurate far into the left tail."""

    @abstractmethod
    def quantile(self, probability: Array) -> Array:
        """The inverse of `cdf`."""


@dataclass(frozen=True)
class FlatDensity(SymmetricDensity):
    """The constant one, whose integral is measured from zero."""

    schema = "density.flat"

    proper = False

    def _value(self, z: Array) -> Array:
        return np.zeros_like(z)

    _slope = _curvature = _value

    def cdf(self, z: Array) -> Array:
        return z

    def quantile(self, probability: Array) -> Array:
        return probability

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        raise UndefinedError("A flat prior cannot be sampled, unless it has both bounds.")


@dataclass(frozen=True)
class NormalDensity(SymmetricDensity):
    """The standard Normal."""

    schema = "density.normal"

    gaussian = True

    def _value(self, z: Array) -> Array:
        return -0.5 * (z * z + math.log(2 * math.pi))

    def _slope(self, z: Array) -> Array:
        return -z

    def _curvature(self, z: Array) -> Array:
        return np.full_like(z, -1.0)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def quantile(self, probability: Array) -> Array:
        return special.ndtri(probability)


@dataclass(frozen=True)
class StudentDensity(SymmetricDensity):
    """Student's t with `df` degrees of freedom."""

    schema = "density.student_t"

    df: float
    heavy_tailed = True

    @property
    def tail_index(self) -> float:
        return self.df

    def _value(self, z: Array) -> Array:
        constant = special.betaln(0.5, self.df / 2) + math.log(self.df) / 2
        return -(self.df + 1) / 2 * np.log1p(z * z / self.df) - constant

    def _slope(self, z: Array) -> Array:
        return -(self.df + 1) * z / (self.df + z * z)

    def _curvature(self, z: Array) -> Array:
        total = self.df + z * z
        return (self.df + 1) / total * (1 - 2 * self.df / total)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_t(self.df, shape)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self.df, z)

    def quantile(self, probability: Array) -> Array:
        return special.stdtrit(self.df, probability)


@dataclass(frozen=True)
class LaplaceDensity(SymmetricDensity):
    """exp(-|z|) / 2."""

    schema = "density.laplace"

    smooth = False

    def _value(self, z: Array) -> Array:
        return -np.abs(z) - math.log(2)

    def _slope(self, z: Array) -> Array:
        return -np.sign(z)

    def _curvature(self, z: Array) -> Array:
        return np.zeros_like(z)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.laplace(size=shape)

    def cdf(self, z: Array) -> Array:
        return np.where(z < 0, np.exp(-np.abs(z)) / 2, 1 - np.exp(-np.abs(z)) / 2)

    def quantile(self, probability: Array) -> Array:
        return np.sign(0.5 - probability) * np.log(2 * np.minimum(probability, 1 - probability))


@dataclass(frozen=True)
class LogGammaDensity(StandardDensity):
    """The density of z when exp(power z) is Gamma(shape, 1)."""

    schema = "density.log_gamma"

    shape: float
    power: float = 1.0

    @property
    def exponential_tail(self) -> float:
        return -self.shape * self.power if self.power < 0 else math.inf

    def _value(self, z: Array) -> Array:
        constant = math.log(abs(self.power)) - math.lgamma(self.shape)
        return self.shape * self.power * z - self._gamma(z) + constant

    def _slope(self, z: Array) -> Array:
        return self.power * (self.shape - self._gamma(z))

    def _curvature(self, z: Array) -> Array:
        return -(self.power**2) * self._gamma(z)

    def _gamma(self, z: Array) -> Array:
        return np.exp(np.minimum(self.power * z, _LARGEST_EXPONENT))

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm cannot underflow when a is tiny.
        boosted = np.log(rng.standard_gamma(self.shape + 1, shape))
        return (boosted - rng.standard_exponential(shape) / self.shape) / self.power


@dataclass(frozen=True)
class LogCauchyDensity(StandardDensity):
    """The density of log |x| when x is Cauchy: 1 / (pi cosh z)."""

    schema = "density.log_cauchy"

    @property
    def exponential_tail(self) -> float:
        return 1.0

    def _value(self, z: Array) -> Array:
        size = np.abs(z)  # `logaddexp` takes several times as long
        return math.log(2 / math.pi) - size - np.log(1 + np.exp(-2 * size))

    def _slope(self, z: Array) -> Array:
        return -np.tanh(z)

    def _curvature(self, z: Array) -> Array:
        return np.tanh(z) ** 2 - 1

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.log(np.abs(rng.standard_cauchy(shape)))


@dataclass(frozen=True, eq=False)
class SwitchDensity(StandardDensity):
    """The value 1 with a given `probability`, one for each element, and otherwise 0."""

    schema = "density.bernoulli"

    probability: Array
    discrete = True

    def _value(self, z: Array) -> Array:
        return np.where(z > 0.5, np.log(self.probability), np.log1p(-self.probability))

    def _slope(self, z: Array) -> Array:
        return np.zeros_like(z)

    def _curvature(self, z: Array) -> Array:
        return np.zeros_like(z)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return (rng.random(shape) < self.probability).astype(float)
