"""Measurements with Normal noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.rows import Observations
from bayesglm.families.base import Symmetric
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.jets import located
from bayesglm.families.moments import Moments
from bayesglm.links import Identity, Probit
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import Exponential


@dataclass(frozen=True, kw_only=True)
class Gaussian(Symmetric):
    """A Normal response with variance ``sigma ** 2 / var_weights``.

    Parameters
    ----------
    link : {"identity", "log", "inverse"} or Link
    sigma : float, Prior or "learn", optional
        The sd of the noise. The default prior is ``Exponential(scale=sd(y))``.
    """

    sigma: Hyperparameter = None

    links = ("identity", "log", "inverse")
    takes_var_weights = True

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        mu, log_sigma = at
        root = np.exp(-log_sigma) if size is None else np.exp(-log_sigma) * np.sqrt(size)
        z = (y - mu) * root
        value = z * z  # in place from here: on large batches, fresh arrays are the cost
        value *= -0.5
        value -= log_sigma
        yield value
        slope = z * root
        if self.free_extras:
            z *= z
            yield [slope, z - 1]
            z *= -2
            yield [[-root * root, (cross := -2 * slope)], [cross, z]]
        else:
            yield [slope]
            yield [[-root * root]]

    def constant(self, y: Array, size: Array | None) -> Array:
        return np.full(np.shape(y), 0.5) * np.log((1 if size is None else size) / (2 * math.pi))

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self._sd(eta, size) ** 2 * np.ones(np.shape(eta[0]))

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return special.ndtr((y - self.mean(eta)) / self._sd(eta, size))

    def log_tail(
        self, y: Array, eta: list[Array], size: Array | None, order: int, upper: bool
    ) -> Jet:
        def tail(y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
            root = np.exp(-at[1]) if size is None else np.exp(-at[1]) * np.sqrt(size)
            z, curve = (y - at[0]) * root, Probit().log_complement if upper else Probit().log_mean
            return located(curve(z), z, root, -1)

        if type(self).cdf is not Gaussian.cdf:
            return super().log_tail(y, eta, size, order, upper)
        return self._jet(tail, y, eta, size, order)

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        mu, sd = self.mean(eta), self._sd(eta, size)
        return mu + sd * rng.standard_normal(np.broadcast(mu, sd).shape)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return (1 if size is None else size) * (y - self.mean(eta)) ** 2

    @property
    def linear_gaussian(self) -> bool:
        return type(self.link) is Identity and type(self).density is Gaussian.density

    @property
    def known_sigma(self) -> float | None:
        return self.extras[0].fixed

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        moments = self.varying_moments(extra_name, observed)
        return Exponential(scale=moments.sd * math.sqrt(moments.size))

    def guess_extras(self, moments: Moments) -> list[float]:
        return [(moments.sd or abs(moments.mean) or 1.0) * math.sqrt(moments.size)]

    def _sd(self, eta: list[Array], size: Array | None) -> Array:
        (sigma,) = self.extra_values(eta)
        return sigma if size is None else sigma / np.sqrt(size)
