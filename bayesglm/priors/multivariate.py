"""Priors that tie the coefficients to one another, or to a Gaussian model's sigma."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.priors.arguments import (
    labels_of,
    order_for,
    per_coefficient,
    read_numbers,
    require_length,
)
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.densities import NormalDensity, StudentDensity
from bayesglm.priors.independent import Flat
from bayesglm.priors.joint import PriorPart
from bayesglm.priors.positive import RootInverseGamma
from bayesglm.priors.target import CoefficientPrior, ConjugatePrior, Marginal, Noise, Target

# A column is aliased when the earlier ones leave less than this share of its sum of squares.
_ALIASED = 1e-13


class _MeanAndCovariance(CoefficientPrior):
    """A prior built on a multivariate Normal."""

    mean: Any
    cov: Any

    def __post_init__(self) -> None:
        name = type(self).__name__
        read_numbers(self, "mean")
        read_numbers(self, "cov", max_ndim=2)
        if np.ndim(self.mean) and np.ndim(self.cov) and len(self.mean) != len(self.cov):
            raise PriorError(f"{name}: mean has length {len(self.mean)}, cov {len(self.cov)}.")
        if np.ndim(self.cov) == 2:
            _require_covariance(self.cov, name)
        else:
            read_numbers(self, "cov", positive=True)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return labels_of(self.mean) or labels_of(self.cov)

    @property
    def elementwise(self) -> bool:
        return isinstance(self.mean, float) and isinstance(self.cov, float)

    def _moments(self, target: Target) -> tuple[Array, Array, Array | None]:
        """The means, sds and any correlation matrix, in the target's order."""
        name = type(self).__name__
        mean, cov = self._ordered(self.mean, target, "mean"), self._ordered(self.cov, target, "cov")
        if np.ndim(cov) < 2:
            return mean, np.sqrt(cov), None
        require_length(len(cov), target, f"{name}: cov")
        sd = np.sqrt(np.diag(cov))
        return mean, sd, cov / np.outer(sd, sd)

    def _ordered(self, value: Any, target: Target, name: str) -> Array:
        """An argument in the target's order; without labels it follows the other's labels."""
        what = f"{type(self).__name__}: {name}"
        labels = labels_of(value) or self.labels
        if np.ndim(value) == 2:
            order = order_for(labels, target, what) if labels else slice(None)
            return np.asarray(value)[order][:, order]
        if labels and np.ndim(value):
            return np.asarray(value)[order_for(labels, target, what)]
        return per_coefficient(value, target, what)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        mean, sd, correlation = self._moments(target)
        if correlation is None:
            return PriorPart(target.positions, None, mean, sd, NormalDensity())
        root = np.linalg.cholesky(correlation)
        whitening = linalg.solve_triangular(root, np.diag(1 / sd), lower=True)
        ones = np.ones(len(sd))
        return PriorPart(target.positions, whitening, whitening @ mean, ones, NormalDensity())


def _require_covariance(cov: Any, name: str) -> None:
    if cov.shape[0] != cov.shape[1]:
        raise PriorError(f"{name}: cov must be square, not {cov.shape[0]} x {cov.shape[1]}.")
    if isinstance(cov, pd.DataFrame) and labels_of(cov) and not cov.index.equals(cov.columns):
        raise PriorError(f"{name}: cov must have the same labels, in order, on rows and columns.")
    matrix = np.asarray(cov)
    if np.diag(matrix).min() <= 0:
        raise PriorError(f"{name}: the variances on the diagonal of cov must be positive.")
    sd = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(sd, sd)
    if np.abs(correlation - correlation.T).max() > 1e-6:
        raise PriorError(f"{name}: cov must be symmetric.")
    try:
        np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        raise PriorError(f"{name}: cov must be positive definite.") from None


@dataclass(frozen=True, eq=False)
class MultivariateNormal(_MeanAndCovariance):
    """A joint Normal prior on the coefficients.

    Parameters
    ----------
    mean : float, vector, Series or dict
        Labels match coefficients by name, and may include the intercept.
    cov : float, vector, matrix or DataFrame
        A number or a vector gives the variances of independent coefficients. Without labels of
        its own it is in the order of `mean`.
    """

    mean: Any
    cov: Any

    def marginal(self, target: Target) -> Marginal:
        mean, sd, _ = self._moments(target)
        return Marginal(mean, sd, NormalDensity())


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(_MeanAndCovariance, ConjugatePrior):
    """The conjugate prior of a Gaussian model with unknown sigma.

    w | sigma^2 is Normal(mean, sigma^2 cov), and sigma^2 is InverseGamma(shape, scale).

    Parameters
    ----------
    mean, cov
        As for `MultivariateNormal`.
    shape, scale : float
    """

    mean: Any
    cov: Any
    shape: float
    scale: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_number("shape", positive=True)
        self._require_number("scale", positive=True)

    @property
    def sigma_prior(self) -> PositivePrior:
        return RootInverseGamma(self.shape, self.scale)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        assert noise is not None
        return replace(super().part(target, noise), scaled_by=noise.log_sigma)

    def marginal(self, target: Target) -> Marginal:
        mean, sd, _ = self._moments(target)
        typical_sigma = math.sqrt(self.scale / self.shape)
        return Marginal(mean, sd * typical_sigma, StudentDensity(2 * self.shape))


@dataclass(frozen=True)
class ZellnerG(ConjugatePrior):
    """Zellner's g-prior: w | sigma^2 is Normal(0, g sigma^2 (X'X)^-1), with X centred.

    The intercept and log sigma have flat priors, so the marginal likelihood compares only with
    those of other `ZellnerG` fits to the same response.

    Parameters
    ----------
    g : float, optional
        By default the number of observations, which makes the prior worth one of them.
    """

    g: float | None = None

    def __post_init__(self) -> None:
        if self.g is not None:
            self._require_number("g", positive=True)

    @property
    def sigma_prior(self) -> None:
        return None

    @property
    def intercept_prior(self) -> CoefficientPrior:
        return _SharedFlat()

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        assert noise is not None
        assert noise.gram is not None
        gram, intercept = noise.gram, target.among.columns.intercept
        if intercept is not None:
            gram = gram - np.outer(gram[intercept], gram[intercept]) / gram[intercept, intercept]
        root = _cholesky(gram[np.ix_(target.columns, target.columns)], target)
        scale = np.full(len(target), math.sqrt(noise.nobs if self.g is None else self.g))
        loc = np.zeros(len(target))
        return PriorPart(target.positions, root, loc, scale, NormalDensity(), noise.log_sigma)


class _SharedFlat(Flat):
    """A flat prior whose arbitrary constant cancels between the models that share it."""

    schema = "prior.shared_flat"

    has_evidence = True

    def __str__(self) -> str:
        return "Flat()"


def _cholesky(gram: Array, target: Target) -> Array:
    root, failed_at = linalg.lapack.dpotrf(gram, clean=True)
    aliased = np.diag(root) ** 2 <= _ALIASED * np.diag(gram)
    if target.among.columns.intercept is not None:
        aliased |= target.among.statistics.spread[target.columns] == 0
    if failed_at:
        aliased[failed_at - 1] = True
    if aliased.any():
        raise PriorError(
            f"ZellnerG needs linearly independent columns, but {target.names[aliased.argmax()]!r} "
            "is constant or a combination of others. Drop it, or use another prior."
        )
    return root
