"""Fractions strictly between 0 and 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import InputError
from bayesglm.families.base import Family
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.moments import Moments
from bayesglm.families.response import require
from bayesglm.families.special import gamma_normalizer
from bayesglm.links.curves import Curve, quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import LogNormal


@dataclass(frozen=True, kw_only=True)
class Beta(Family):
    """A fraction with variance ``mu * (1 - mu) / (1 + precision)``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog"} or Link
    precision : float, Prior or "learn", optional
        The sum of the two shapes. The default prior is ``LogNormal(log(20), 2.5)``, whose central
        95% runs from 0.15 to 2,700.
    """

    precision: Hyperparameter = None

    links = ("logit", "probit", "cloglog", "loglog")
    support = (0.0, 1.0)
    written_in = "eta"

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        eta, log_precision = at
        whole = gamma_normalizer(np.exp(log_precision), log_precision)
        first = _side(self.link.log_mean(eta), np.log(y), log_precision)
        second = _side(self.link.log_complement(eta), np.log1p(-y), log_precision)
        yield next(first) + next(second) - next(whole)
        slope, sharper = map(np.add, next(first), next(second))
        yield [slope, sharper - next(whole)]
        curvature, cross, corner = map(np.add, next(first), next(second))
        yield [[curvature, cross], [cross, corner - next(whole)]]

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        return -np.log(y) - np.log1p(-y)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        a, b = self._shapes(eta)
        return a * b / ((a + b) ** 2 * (1 + a + b))

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return special.betainc(*self._shapes(eta), np.clip(y, 0, 1))

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return special.betainc(*self._shapes(eta)[::-1], 1 - np.clip(y, 0, 1))

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        return np.asarray(rng.beta(*self._shapes(eta)))

    def check_support(self, raw: RawResponse) -> Array:
        y, name = raw.values, raw.name
        fix = f"For percentages write I({name} / 100); otherwise correct those rows."
        if y.min() >= 0 and y.max() <= 1:
            fix = (
                "If these are counts out of a total, use family='binomial' with cbind(successes, "
                "failures). If 0 and 1 come from rounding, pull the response in a little: "
                f"I(({name} * {len(y) - 1} + 0.5) / {len(y)}) ~ ..."
            )
        require((y > 0) & (y < 1), raw, "lie strictly between 0 and 1 for the beta family", fix)
        return np.asarray(y, float)

    def check_var_weights(self, var_weights: Array | None) -> None:
        if var_weights is not None:
            raise InputError(
                "var_weights define no likelihood for the beta family. Let the precision depend "
                "on them instead, as in dispersion_formula='~ log(weight)'."
            )

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        self.varying_moments(extra_name, observed)
        return LogNormal(loc=math.log(20), scale=2.5)

    def guess_extras(self, moments: Moments) -> list[float]:
        mean, sd = moments.mean, moments.sd
        return [max((mean / sd) * ((1 - mean) / sd) - 1, 0.5) if sd else 1.0]

    def _shapes(self, eta: list[Array]) -> list[Array]:
        (precision,) = self.extra_values(eta)
        sides = self.link.log_mean(eta[0]), self.link.log_complement(eta[0])
        return [np.maximum(precision * np.exp(next(side)), 1e-300) for side in sides]


def _side(log_share: Curve, log_y: Array, log_precision: Array) -> Iterator[Any]:
    """The part of the log density from one shape, the precision times a share of the mean.

    The value and its derivatives leave out terms that cancel against the other side's.
    """
    level = next(log_share)
    log_shape = level + log_precision
    shape = np.exp(log_shape)
    normalizer, gap = gamma_normalizer(shape, log_shape), log_y - level
    misfit = shape * gap
    # Left in, the first-order terms would leave rounding errors as large as the precision.
    net = np.where(gap < 1, shape * (gap - np.expm1(gap)), misfit + shape - np.exp(log_shape + gap))
    yield next(normalizer) + net
    slope, first = next(log_share), next(normalizer)
    yield slope * (first + misfit), first + net
    second = next(normalizer)
    curvature = next(log_share) * (first + misfit) + slope * (slope * (second + misfit - shape))
    yield curvature, slope * (second + misfit), second + net
