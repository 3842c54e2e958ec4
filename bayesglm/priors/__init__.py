"""Priors for coefficients and for positive parameters."""

from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.independent import Cauchy, Flat, Laplace, Normal, StudentT
from bayesglm.priors.kernel import Kernel
from bayesglm.priors.multivariate import MultivariateNormal, NormalInverseGamma, ZellnerG
from bayesglm.priors.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
)
from bayesglm.priors.sparse import ARD, Horseshoe, SpikeSlab

__all__ = [
    "ARD",
    "Cauchy",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Horseshoe",
    "InverseGamma",
    "Kernel",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "NormalInverseGamma",
    "PositivePrior",
    "Prior",
    "SpikeSlab",
    "StudentT",
    "ZellnerG",
]
