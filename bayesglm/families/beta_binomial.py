"""Successes whose probability varies from row to row."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError
from bayesglm.families.base import Family
from bayesglm.families.binomial import Binomial
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.moments import Moments
from bayesglm.families.response import Response
from bayesglm.families.special import normalizer_drop
from bayesglm.links.curves import Curve, quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import LogNormal

_LEAST_SHAPE = 1e-300
# Adding this many probabilities costs as much as the integral does.
_LONGEST_SUM = 400
# In sds. The trapezoid rule on these is exact to rounding for a smooth bell.
_NODES = np.linspace(-8.4, 8.4, 29)


@dataclass(frozen=True, kw_only=True)
class BetaBinomial(Binomial):
    """``cbind(successes, failures)``, where each row's probability is a draw from a beta.

    In n trials the variance is the binomial's times ``1 + (n - 1) / (1 + precision)``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog"} or Link
    precision : float, Prior or "learn", optional
        The sum of the beta's two shapes. The default prior is ``LogNormal(log(20), 2.5)``.
    """

    precision: Hyperparameter = None

    links = ("logit", "probit", "cloglog", "loglog")

    @property
    def plateaus(self) -> Mapping[str, int]:
        return {"precision": 1}

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        eta, log_precision = at
        trials = 1.0 if size is None else size
        shares = self.link.log_mean(eta), self.link.log_complement(eta)
        one, two = (
            _log_rising(next(share) + log_precision, count)
            for share, count in zip(shares, (y, trials - y), strict=True)
        )
        whole = _log_rising(log_precision, trials)
        yield next(one) + next(two) - next(whole)
        (a, b), (da, db) = (next(one), next(two)), map(next, shares)
        yield [a * da + b * db, a + b - next(whole)]
        (aa, bb), (daa, dbb) = (next(one), next(two)), map(next, shares)
        curvature, cross = aa * da * da + bb * db * db + a * daa + b * dbb, aa * da + bb * db
        yield [[curvature, cross], [cross, aa + bb - next(whole)]]

    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        (precision,), others = self.extra_values(eta), 0 if size is None else size - 1
        return super().variance(eta, size) * (1 + others / (1 + precision))

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        a, b = self._shapes(eta)
        return _at_most(np.floor(y), a, b, 1.0 if size is None else size)

    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        trials, (a, b) = 1.0 if size is None else size, self._shapes(eta)
        return _at_most(trials - np.floor(y) - 1, b, a, trials)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        chance = rng.beta(*self._shapes(eta))
        trials = np.asarray(1 if size is None else size, np.int64)
        return np.where(np.isnan(chance), np.nan, rng.binomial(trials, np.nan_to_num(chance)))

    unit_deviance = Family.unit_deviance

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        if raw.values.ndim == 1:
            raise DataError(
                f"The beta_binomial family needs several trials in a row, and {raw.name!r} is one "
                "column. Write cbind(successes, failures), or use family='binomial'."
            )
        return super().read(raw, var_weights)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        return LogNormal(loc=math.log(20), scale=2.5)

    def guess_extras(self, moments: Moments) -> list[float]:
        return [20.0]

    @quiet
    def _shapes(self, eta: list[Array]) -> list[Array]:
        (precision,), shares = self.extra_values(eta), (self.mean(eta), self._complement(eta))
        return [np.maximum(precision * share, _LEAST_SHAPE) for share in shares]


def _log_rising(log_a: Array, count: Array | float) -> Curve:
    """log gamma(a + count) - log gamma(a), and its derivatives in log a."""
    a = np.maximum(np.exp(log_a), _LEAST_SHAPE)
    drop, growth = normalizer_drop(a, count), a * np.log1p(count / a)
    yield next(drop) + growth + count * (np.log(a + count) - 1)
    yield next(drop) + growth
    yield next(drop) + growth - count * (a / (a + count))


@quiet
def _at_most(y: Array, a: Array, b: Array, trials: Array | float) -> Array:
    """The distribution function, at a cost that does not grow with the number of trials."""
    if np.all(y <= _LONGEST_SUM):
        return _by_sum(y, a, b, trials)
    y, a, b, trials = arrays = np.broadcast_arrays(y, a, b, trials)
    low, found = y <= _LONGEST_SUM, np.empty(y.shape)
    high = ~low & (trials - y <= _LONGEST_SUM)
    found[low] = _by_sum(*(each[low] for each in arrays))
    found[high] = 1 - _by_sum((trials - y - 1)[high], b[high], a[high], trials[high])
    # At most y trials succeed if the row's probability is below the (y + 1)th of their uniforms.
    rest = ~(low | high)
    found[rest] = _below(a[rest], b[rest], y[rest] + 1, (trials - y)[rest])
    return found


def _below(a: Array, b: Array, c: Array, d: Array) -> Array:
    """The chance that Beta(a, b) is below Beta(c, d), integrated over the narrower one's logit."""
    swap = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = np.where(swap, [d, c, b, a], [a, b, c, d])
    share, sd, total, mass = c / (c + d), np.sqrt(1 / c + 1 / d), np.zeros(()), np.zeros(())
    for node in _NODES:
        growth = share * np.expm1(node * sd)
        weight = np.exp(c * node * sd - (c + d) * np.log1p(growth))
        total = total + weight * special.betainc(a, b, (share + growth) / (1 + growth))
        mass = mass + weight
    return total / mass


def _by_sum(y: Array, a: Array, b: Array, trials: Array | float) -> Array:
    """The distribution function, with each probability from the one before."""
    log_p = special.betaln(a, b + trials) - special.betaln(a, b)
    total = np.exp(log_p) * (y >= 0)
    for k in range(int(np.max(np.where(y < trials, y, 0), initial=0))):
        log_p = log_p + np.log((trials - k) / (k + 1) * (a + k) / (b + (trials - k - 1)))
        total += np.where(k < y, np.exp(log_p), 0.0)
    return np.where(y >= trials, 1 + 0 * a, np.minimum(total, 1))
