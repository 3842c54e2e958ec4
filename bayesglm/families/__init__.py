"""Distributions of the response: each row's log density and its derivatives in the predictors."""

from bayesglm.errors import InputError
from bayesglm.families.base import Family
from bayesglm.families.beta import Beta
from bayesglm.families.beta_binomial import BetaBinomial
from bayesglm.families.binomial import Binomial
from bayesglm.families.categorical import Categorical
from bayesglm.families.exponential import Exponential
from bayesglm.families.extra import Extra, Hyperparameter
from bayesglm.families.gamma import Gamma
from bayesglm.families.gaussian import Gaussian
from bayesglm.families.inverse_gaussian import InverseGaussian
from bayesglm.families.laplace import Laplace
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.ordinal import Ordinal
from bayesglm.families.poisson import Poisson
from bayesglm.families.response import Response
from bayesglm.families.student_t import StudentT
from bayesglm.families.times import LogLogistic, LogNormal, Weibull
from bayesglm.families.tweedie import Tweedie
from bayesglm.families.two_part import (
    HurdleGamma,
    HurdleLogNormal,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

__all__ = [
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Exponential",
    "Extra",
    "Family",
    "Gamma",
    "Gaussian",
    "HurdleGamma",
    "HurdleLogNormal",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "Hyperparameter",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Response",
    "StudentT",
    "Tweedie",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "resolve",
]

_BUILT_IN: tuple[type[Family], ...] = tuple(
    kind
    for kind in map(globals().get, __all__)
    if isinstance(kind, type) and issubclass(kind, Family) and kind is not Family
)


def resolve(family: str | Family) -> Family:
    """The family that a `family=` argument stands for: an object, or its name in snake case."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise InputError(f"family is a class; add parentheses: family={family.__name__}().")
    known = {kind.name: kind for kind in _BUILT_IN}
    if isinstance(family, str) and family in known:
        return known[family]()
    kind = type(family)
    given = repr(family) if kind is str else f"of type {kind.__module__}.{kind.__name__}"
    raise InputError(
        f"Unknown family {given}. Choose from {', '.join(map(repr, known))}, or pass an object "
        "such as bg.families.Binomial(link='probit')."
    )
