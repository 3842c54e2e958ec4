"""Links that are a power of the mean, and their limit, the logarithm."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.arrays import Array
from bayesglm.links.base import Link
from bayesglm.links.curves import Curve, log_one_minus_exp, quiet


class _Power(Link):
    """eta = sign * mu ** exponent."""

    exponent: ClassVar[float]
    sign: ClassVar[float] = 1.0

    @quiet
    def __call__(self, mu: ArrayLike) -> Array:
        return self.sign * np.asarray(mu, float) ** self.exponent

    def inverse(self, eta: Array) -> Array:
        return self._derivative(eta, 0)

    def inverse_deriv(self, eta: Array) -> Array:
        return self.sign / self.exponent * self._derivative(eta, 1)

    def inverse_deriv2(self, eta: Array) -> Array:
        return (1 - self.exponent) / self.exponent**2 * self._derivative(eta, 2)

    def log_mean(self, eta: Array) -> Curve:
        yield np.log(self.sign * eta) / self.exponent
        yield (slope := (1 / self.exponent) / eta)
        yield -self.exponent * (slope * slope)

    def anchor(self, mean: float, sd: float, offset: float) -> tuple[float, float]:
        eta = float(self(mean))
        return eta - offset, abs(eta)

    @quiet
    def _derivative(self, eta: Array, order: int) -> Array:
        """The mean's derivative of that order, less its constant factor."""
        base = self.sign * np.asarray(eta, float) + 0.0  # the sum turns -0.0 into 0.0
        return base ** (1 / self.exponent - order)


class Identity(_Power):
    """eta = mu."""

    exponent = 1.0

    def inverse(self, eta: Array) -> Array:
        return np.array(eta, float)

    def inverse_deriv2(self, eta: Array) -> Array:
        return np.zeros(np.shape(eta))

    def anchor(self, mean: float, sd: float, offset: float) -> tuple[float, float]:
        return mean - offset, sd


class Inverse(_Power):
    """eta = 1 / mu."""

    exponent = -1.0


class NegativeInverse(_Power):
    """eta = -1 / mu: the Gamma family's natural parameter, which rises with the mean."""

    exponent = -1.0
    sign = -1.0


class InverseSquared(_Power):
    """eta = 1 / mu ** 2, for positive eta."""

    exponent = -2.0


class Sqrt(_Power):
    """eta = sqrt(mu), for positive eta."""

    exponent = 0.5

    def inverse(self, eta: Array) -> Array:
        return np.where(np.less(eta, 0), np.nan, super().inverse(eta))


class Log(Link):
    """eta = log(mu)."""

    @quiet
    def __call__(self, mu: ArrayLike) -> Array:
        return np.log(mu)

    @quiet
    def inverse(self, eta: Array) -> Array:
        return np.exp(eta)

    inverse_deriv = inverse_deriv2 = inverse

    def mean(self, eta: Array) -> Curve:
        return iter([np.exp(eta)] * 3)

    def log_mean(self, eta: Array) -> Curve:
        return iter([eta, 1.0, 0.0])

    def log_complement(self, eta: Array) -> Curve:
        yield log_one_minus_exp(eta)
        yield (slope := -1 / np.expm1(-eta))
        yield slope * (1 - slope)

    def typical_offset(self, offset: Array, weights: Array | None) -> float:
        top = offset.max()
        return float(top + np.log(np.average(np.exp(offset - top), weights=weights)))

    def anchor(self, mean: float, sd: float, offset: float) -> tuple[float, float]:
        return float(self(mean)) - offset, 1.0
