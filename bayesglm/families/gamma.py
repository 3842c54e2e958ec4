"""Positive amounts whose sd is proportional to their mean."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.families.base import Family
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.moments import Moments
from bayesglm.families.response import positive
from bayesglm.families.special import gamma_normalizer
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import LogNormal


@dataclass(frozen=True, kw_only=True)
class Gamma(Family):
    """A positive response with variance ``mu ** 2 / (shape * var_weights)``.

    Parameters
    ----------
    link : {"log", "inverse", "negative_inverse", "identity"} or Link
    shape : float, Prior or "learn", optional
        One over the squared coefficient of variation. The default prior is
        ``LogNormal(log(10), 2.5)``, whose central 95% runs from 0.07 to 1,300.
    """

    shape: Hyperparameter = None

    links = ("log", "inverse", "negative_inverse", "identity")
    support = (0.0, math.inf)
    takes_var_weights = True
    written_in = "log_mean"

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        log_mu, log_shape = at
        shape = np.exp(log_shape) if size is None else np.exp(log_shape) * size
        normalizer = gamma_normalizer(shape)
        log_ratio = np.log(y) - log_mu
        residual = np.expm1(log_ratio)
        misfit = shape * (log_ratio - residual)
        yield misfit + next(normalizer)
        slope = shape * residual
        yield [slope, misfit + next(normalizer)] if self.free_extras else [slope]
        curvature = -shape * np.exp(log_ratio)
        yield (
            [[curvature, slope], [slope, misfit + next(normalizer)]]
            if self.free_extras
            else [[curvature]]
        )

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        return -np.log(y)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self.mean(eta) ** 2 / self._shape(eta, size)

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        mu, shape = self.mean(eta), self._shape(eta, size)
        # At an extreme shape, SciPy 1.15 turns NaN into a probability.
        return np.where(np.isnan(mu), mu, special.gammainc(shape, shape * np.maximum(y, 0) / mu))

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        mu, shape = self.mean(eta), self._shape(eta, size)
        return np.where(np.isnan(mu), mu, special.gammaincc(shape, shape * np.maximum(y, 0) / mu))

    @quiet
    def isf(self, above: Array | float, eta: list[Array], size: Array | None = None) -> Array:
        shape = self._shape(eta, size)
        return self.mean(eta) * special.gammainccinv(shape, above) / shape

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        mu, shape = self.mean(eta), self._shape(eta, size)
        return mu * (rng.standard_gamma(shape, np.broadcast(mu, shape).shape) / shape)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        log_ratio = np.log(y) - next(self.link.log_mean(eta[0]))
        return 2 * (1 if size is None else size) * (np.expm1(log_ratio) - log_ratio)

    def check_support(self, raw: RawResponse) -> Array:
        return positive(raw, self.name)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        moments = self.varying_moments(extra_name, observed)
        return LogNormal(loc=math.log(10 / moments.size), scale=2.5)

    def guess_extras(self, moments: Moments) -> list[float]:
        return [((moments.mean / moments.sd) ** 2 if moments.sd else 1.0) / moments.size]

    def _shape(self, eta: list[Array], size: Array | None) -> Array:
        (shape,) = self.extra_values(eta)
        return shape if size is None else shape * size
