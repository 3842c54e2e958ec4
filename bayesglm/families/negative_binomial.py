"""Counts that vary more than a Poisson's."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import PriorError
from bayesglm.families.base import Family
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.moments import Moments, as_given
from bayesglm.families.poisson import LARGE_COUNT, poisson_draws
from bayesglm.families.response import counts
from bayesglm.families.special import gamma_normalizer, normalizer_drop, once_each
from bayesglm.links import Log
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import LogNormal

# Beyond this multiple of the mean, 1 / alpha gives the Poisson to more digits than betainc keeps.
_POISSON_LIMIT = 1e9
_NEGLIGIBLE_EXCESS = 0.1


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Family):
    """A count with variance ``mu + alpha * mu ** 2``.

    Parameters
    ----------
    link : {"log"} or Link
    alpha : float, Prior or "learn", optional
        The default prior is ``LogNormal(log(0.1), 2.5)``, whose central 95% runs from 0.0007
        to 13.
    """

    alpha: Hyperparameter = None

    links = ("log",)
    support = (0.0, math.inf)
    discrete = True
    written_in = "log_mean"

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        log_mu, log_alpha = at
        mu, shape = np.exp(log_mu), np.exp(-log_alpha)
        normalizer = once_each(normalizer_drop, shape, y)
        log_ratio, loss = _half_deviance(y, log_mu, mu, shape)
        yield next(normalizer) - loss
        total = mu + shape
        excess = (y - mu) / total
        slope = shape * excess
        misfit = shape * log_ratio - slope
        yield [slope, -misfit - next(normalizer)] if self.free_extras else [slope]
        share = mu / total
        curvature = -(y + shape) * share * (shape / total)
        if self.free_extras:
            corner = misfit + slope * slope / (y + shape) + next(normalizer)
            yield [[curvature, (cross := -slope * share)], [cross, corner]]
        else:
            yield [[curvature]]

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        some = np.maximum(y, 1)
        return np.where(y > 0, next(gamma_normalizer(some)) - np.log(some), 0.0)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        mu, (alpha,) = self.mean(eta), self.extra_values(eta)
        return mu * (1 + alpha * mu)

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        mu, shape = self._mean_and_shape(eta)
        below = special.betainc(shape, np.floor(np.maximum(y, 0)) + 1, shape / (shape + mu))
        return below * np.greater_equal(y, 0)

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        mu, shape = self._mean_and_shape(eta)
        above = special.betainc(np.floor(np.maximum(y, 0)) + 1, shape, mu / (shape + mu))
        return np.where(np.less(y, 0), 1.0, above)

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        mu, shape = self._mean_and_shape(eta)
        return poisson_draws(mu * (rng.standard_gamma(shape) / shape), rng)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        log_mu, (alpha,) = next(self.link.log_mean(eta[0])), self.extra_values(eta)
        return 2 * np.maximum(_half_deviance(y, log_mu, np.exp(log_mu), 1 / alpha)[1], 0)

    @property
    def plateaus(self) -> Mapping[str, int]:
        return {"alpha": -1}

    @property
    def ratio_name(self) -> str | None:
        return "rate ratio" if type(self.link) is Log else None

    def check_support(self, raw: RawResponse) -> Array:
        fix = "For a rate, model the count and pass its denominator as exposure=."
        return counts(raw, f"{fix} For amounts, use family='tweedie' or 'gamma'.")

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        if not any(observed.each_part(lambda part: as_given(part)[0].any())):
            raise PriorError(
                "The response is always 0, so it says nothing about alpha. Use family='poisson', "
                "or pass a number as NegativeBinomial(alpha=...)."
            )
        return LogNormal(loc=math.log(0.1), scale=2.5)

    def guess_extras(self, moments: Moments) -> list[float]:
        excess = (moments.sd / moments.mean) ** 2 - 1 / moments.mean
        return [float(np.clip(excess, 0.05, 5))]

    def remark(self, extra_name: str, median: float, observed: Observations) -> str | None:
        def sums(part: Observations) -> Array:
            y, weights = as_given(part)
            return np.array([y, y * (y - 1)]) @ (np.ones(len(y)) if weights is None else weights)

        events, pairs = np.sum(observed.each_part(sums), axis=0)
        if not events:
            return None
        # The mean of the row that a typical event belongs to.
        typical = max(pairs / events, self.moments(observed).mean)
        if (excess := median * typical) > _NEGLIGIBLE_EXCESS:
            return None
        return (
            f"alpha adds only about {excess:.0%} to the Poisson variance, so family='poisson' "
            "would do."
        )

    def _mean_and_shape(self, eta: list[Array]) -> tuple[Array, Array]:
        mu, (alpha,) = self.mean(eta), self.extra_values(eta)
        return mu, np.minimum(1 / alpha, _POISSON_LIMIT * (1 + mu))


def _half_deviance(y: Array, log_mu: Array, mu: Array, shape: Array) -> tuple[Array, Array]:
    """log((y + shape) / (mu + shape)), and the log density lost against a mean of y."""
    gap = y - mu
    log_ratio = np.copysign(np.log1p(np.abs(gap) / (np.minimum(y, mu) + shape)), gap)
    per_event = log_mu - np.log(np.maximum(y, 1)) + log_ratio
    if np.any(large := y > LARGE_COUNT):  # a large count multiplies the rounding in that sum
        exact = np.log1p(-gap / y * (shape / (mu + shape)))
        per_event = np.where(large & (per_event > -1), exact, per_event)
    return log_ratio, -shape * log_ratio - y * per_event
