"""Positive amounts with a long right tail, such as first-passage times."""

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
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import LogNormal


@dataclass(frozen=True, kw_only=True)
class InverseGaussian(Family):
    """A positive response with variance ``dispersion * mu ** 3 / var_weights``.

    Parameters
    ----------
    link : {"log", "inverse_squared", "inverse"} or Link
    dispersion : float, Prior or "learn", optional
        The default prior is ``LogNormal(log(0.1 / mean(y)), 2.5)``.
    """

    dispersion: Hyperparameter = None

    links = ("log", "inverse_squared", "inverse")
    support = (0.0, math.inf)
    takes_var_weights = True
    written_in = "log_mean"

    @property
    def plateau_sides(self) -> tuple[int, ...]:
        # As the mean grows, the density tends to Lévy's.
        return int(self.link.name == "log"), *super().plateau_sides[1:]

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        log_mu, log_dispersion = at
        weight = np.exp(-log_dispersion) * ((1 if size is None else size) / y)
        log_ratio = np.log(y) - log_mu
        residual = np.expm1(log_ratio)
        score = weight * residual
        misfit = 0.5 * score * residual
        yield -misfit - 0.5 * log_dispersion
        ratio = np.exp(log_ratio)
        slope = score * ratio
        yield [slope, misfit - 0.5]
        yield [[-slope - weight * ratio * ratio, (cross := -slope)], [cross, -misfit]]

    @quiet
    def constant(self, y: Array, size: Array | None) -> Array:
        return 0.5 * np.log((1 if size is None else size) / (2 * math.pi)) - 1.5 * np.log(y)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self._dispersion(eta, size) * self.mean(eta) ** 3

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        near, mirrored = self._scores(y, eta, size)
        return special.ndtr(near) + mirrored

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        near, mirrored = self._scores(y, eta, size)
        return np.maximum(special.ndtr(-near) - mirrored, 0)

    def _scores(self, y: Array, eta: list[Array], size: Array | None) -> tuple[Array, Array]:
        """The distribution function is the Normal one at the first, plus the second."""
        root, scale = np.sqrt(np.clip(y, 0, 1e308)), np.sqrt(self._dispersion(eta, size))
        rising = np.where(root > 0, root / self.mean(eta), 0)
        near, far = (rising - 1 / root) / scale, (rising + 1 / root) / scale
        return near, np.exp(-near * near / 2) * special.erfcx(far / 2**0.5) / 2

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        mu = self.mean(eta)
        squared_cv = mu * self._dispersion(eta, size)
        # Two ratios y / mu, each the other's reciprocal, give one chi-squared deviance.
        half = squared_cv * rng.standard_normal(np.shape(squared_cv)) ** 2 / 2
        large = 1 + half + np.sqrt(half * (half + 2))
        return np.where(rng.random(np.shape(large)) < 1 / (1 + large), mu * large, mu / large)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return (1 if size is None else size) * (y / self.mean(eta) - 1) ** 2 / y

    def check_support(self, raw: RawResponse) -> Array:
        return positive(raw, self.name)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        moments = self.varying_moments(extra_name, observed)
        return LogNormal(loc=math.log(0.1 * moments.size / moments.mean), scale=2.5)

    def guess_extras(self, moments: Moments) -> list[float]:
        return [((moments.sd / moments.mean) ** 2 or 1.0) * moments.size / moments.mean]

    def _dispersion(self, eta: list[Array], size: Array | None) -> Array:
        (dispersion,) = self.extra_values(eta)
        return dispersion if size is None else dispersion / size
