"""Measurements with heavy-tailed noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Observations
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.moments import Moments
from bayesglm.families.robust import RobustFamily
from bayesglm.families.special import normalizer_drop
from bayesglm.links.curves import Curve, quiet
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import Gamma


@dataclass(frozen=True, kw_only=True)
class StudentT(RobustFamily):
    """The mean plus ``sigma / sqrt(var_weights)`` times a Student-t variable.

    Parameters
    ----------
    link : {"identity"} or Link
    sigma : float, Prior or "learn", optional
        The scale of the noise. The default prior is ``Exponential(scale=sd(y))``.
    df : float, Prior, "learn" or None
        The degrees of freedom. None infers them under the prior ``Gamma(2, 10)``.
    """

    sigma: Hyperparameter = None
    df: Hyperparameter = 4.0

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        mu, log_sigma, log_df = at
        df, normalizer = np.exp(log_df), _normalizer(log_df)
        root = np.exp(-log_sigma - log_df / 2)
        root = root if size is None else root * np.sqrt(size)
        z = (y - mu) * root
        square = z * z
        misfit = np.log1p(square)
        yield misfit * (-(df + 1) / 2) + (next(normalizer) - log_sigma)
        trust = 1 / (1 + square)
        doubt = square * trust
        slope, score = ((df + 1) * root) * z * trust, (df + 1) * doubt
        gradient = [slope, score - 1]
        if free_df := self.extras[1].fixed is None:
            gradient.append((score - df * misfit) / 2 + next(normalizer))
        yield gradient
        curvature, cross = ((df + 1) * root * root) * trust * (doubt - trust), -2 * slope * trust
        hessian = [[curvature, cross], [cross, -2 * score * trust]]
        if free_df:
            edge = [slope * (doubt - 1 / (df + 1)), df * doubt - score * trust]
            corner = df * doubt - (df * misfit + score * trust) / 2 + next(normalizer)
            hessian = [[*hessian[0], edge[0]], [*hessian[1], edge[1]], [*edge, corner]]
        yield hessian

    def constant(self, y: Array, size: Array | None) -> Array:
        return np.full(np.shape(y), 0.5) * np.log((1 if size is None else size) / (2 * math.pi))

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        df = self.extra_values(eta)[1]
        return self._scale(eta, size) ** 2 * np.where(df > 2, df / (df - 2), np.inf)

    @quiet
    def spread(self, eta: list[Array], size: Array | None = None) -> Array:
        widening = special.stdtrit(self.extra_values(eta)[1], 0.975) / special.ndtri(0.975)
        return self._scale(eta, size) * widening

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        z = (y - self.mean(eta)) / self._scale(eta, size)
        return special.stdtr(self.extra_values(eta)[1], z)

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        scale, df = self._scale(eta, size), np.clip(self.extra_values(eta)[1], 1e-300, 1e300)
        return self.mean(eta) + scale * rng.standard_t(df, np.broadcast(scale, df).shape)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        sigma, df = self.extra_values(eta)
        z = (y - self.mean(eta)) / self._scale(eta, size)
        return sigma**2 * (df + 1) * np.log1p(z * z / df)

    @property
    def heavy_tailed(self) -> bool:
        return True

    @property
    def known_noise(self) -> float | None:
        """Sigma itself stands for an sd that is unknown or infinite."""
        sigma, df = (extra.fixed for extra in self.extras)
        return sigma * math.sqrt(df / (df - 2)) if sigma and df and df > 2 else sigma

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        return Gamma(2, 10) if extra_name == "df" else super().default_prior(extra_name, observed)

    def guess_extras(self, moments: Moments) -> list[float]:
        return [*super().guess_extras(moments), 4.0]


def _normalizer(log_df: Array) -> Curve:
    """The log of the density at zero over a standard Normal's, and its derivatives in log(df)."""
    half = np.exp(log_df) / 2
    drop, gain = normalizer_drop(half, 0.5), np.log1p(0.5 / half)
    yield (half + 0.5) * gain - 0.5 + next(drop)
    yield half * gain - 0.5 + next(drop)
    yield half * gain - half / (2 * half + 1) + next(drop)
