"""Counts of independent events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.families.base import Family
from bayesglm.families.response import counts
from bayesglm.families.special import gamma_normalizer
from bayesglm.links import Log
from bayesglm.links.curves import quiet

# Above this count, y log(mu) - mu and log(y!) cancel too much, so both are measured from mu = y.
LARGE_COUNT = 1e4
# Above this mean, the Normal limit is more exact than the generator's floating-point arithmetic.
_NORMAL_LIMIT = 1e12


@dataclass(frozen=True)
class Poisson(Family):
    """A count whose variance equals its mean.

    Parameters
    ----------
    link : {"log", "identity", "sqrt"} or Link
    """

    links = ("log", "identity", "sqrt")
    support = (0.0, math.inf)
    discrete = True
    written_in = "log_mean"

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        (log_mu,) = at
        mu = np.exp(log_mu)
        value = y * log_mu
        value -= mu
        if np.any(large := y > LARGE_COUNT):
            value = np.where(large, -_half_deviance(y, log_mu), value)
        yield value
        yield [y - mu]
        yield [[-mu]]

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        value = -special.gammaln(y + 1)
        if np.any(large := y > LARGE_COUNT):
            value = np.where(large, next(gamma_normalizer(y)) - np.log(y), value)
        return value

    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self.mean(eta)

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        below = special.gammaincc(np.floor(np.maximum(y, 0)) + 1, self.mean(eta))
        return below * np.greater_equal(y, 0)

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        above = special.gammainc(np.floor(np.maximum(y, 0)) + 1, self.mean(eta))
        return np.where(np.less(y, 0), 1.0, above)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        return poisson_draws(self.mean(eta), rng)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        log_mu = next(self.link.log_mean(eta[0]))
        return 2 * np.where(y > 0, _half_deviance(y, log_mu), np.exp(log_mu))

    @property
    def ratio_name(self) -> str | None:
        return "rate ratio" if type(self.link) is Log else None

    def check_support(self, raw: RawResponse) -> Array:
        return counts(
            raw,
            "For a rate, model the count and pass its denominator as exposure=. For amounts, use "
            "family='gamma' or 'gaussian'.",
        )


@quiet
def poisson_draws(mu: Array, rng: np.random.Generator) -> Array:
    """A Poisson count for each mean, however large; NaN where the mean is."""
    ordinary = np.asarray(mu < _NORMAL_LIMIT)
    drawn = np.asarray(rng.poisson(np.where(ordinary, mu, 0)), float)
    if ordinary.all():
        return drawn
    normal = np.rint(mu * (1 + rng.standard_normal(ordinary.shape) / np.sqrt(mu)))
    return np.where(ordinary, drawn, normal)


def _half_deviance(y: Array, log_mu: Array) -> Array:
    excess = log_mu - np.log(y)
    return y * (np.expm1(excess) - excess)
