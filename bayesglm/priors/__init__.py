"""Priors for coefficients and for positive parameters."""

from bayesglm.priors.autoregressive import Autoregressive
from bayesglm.priors.base import PositivePrior, Prior
from bayesglm.priors.bounded import CutDensity, LogitDensity, Truncated
from bayesglm.priors.correlated import Correlated
from bayesglm.priors.correlations import LKJ
from bayesglm.priors.defaults import LogOf
from bayesglm.priors.densities import (
    FlatDensity,
    LaplaceDensity,
    LogCauchyDensity,
    LogGammaDensity,
    NormalDensity,
    StudentDensity,
    SwitchDensity,
)
from bayesglm.priors.independent import Cauchy, Flat, Laplace, Normal, StudentT
from bayesglm.priors.kernel import Kernel, Spectral
from bayesglm.priors.multivariate import (
    MultivariateNormal,
    NormalInverseGamma,
    ZellnerG,
    _SharedFlat,
)
from bayesglm.priors.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    RootInverseGamma,
)
from bayesglm.priors.sparse import ARD, Horseshoe, SpikeSlab
from bayesglm.priors.tensor import Anisotropic

__all__ = [
    "ARD",
    "LKJ",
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

# What a saved file may hold besides the public priors. Each declares its `schema`.
SAVED = (
    CutDensity, FlatDensity, LogitDensity, Truncated,
    Anisotropic, Autoregressive, Correlated,
    LogOf,
    LaplaceDensity, LogCauchyDensity, LogGammaDensity, NormalDensity, StudentDensity, SwitchDensity,
    Spectral,
    _SharedFlat,
    RootInverseGamma,
)  # fmt: skip
