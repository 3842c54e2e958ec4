"""Distributions of the response: each row's log density and its derivatives in the predictors."""

from bayesglm.errors import InputError
from bayesglm.families.base import Family
from bayesglm.families.beta import Beta
from bayesglm.families.binomial import Binomial
from bayesglm.families.categorical import Categorical
from bayesglm.families.exponential import Exponential
from bayesglm.families.extra import Extra, Hyperparameter
from bayesglm.families.gamma import Gamma
from bayesglm.families.gaussian import Gaussian
from bayesglm.families.inverse_gaussian import InverseGaussian
from bayesglm.families.laplace import Laplace
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.poisson import Poisson
from bayesglm.families.response import Response
from bayesglm.families.student_t import StudentT
from bayesglm.families.tweedie import Tweedie

__all__ = [
    "Beta",
    "Binomial",
    "Categorical",
    "Exponential",
    "Extra",
    "Family",
    "Gamma",
    "Gaussian",
    "Hyperparameter",
    "InverseGaussian",
    "Laplace",
    "NegativeBinomial",
    "Poisson",
    "Response",
    "StudentT",
    "Tweedie",
    "resolve",
]

_BUILT_IN: tuple[type[Family], ...] = (
    Gaussian,
    StudentT,
    Laplace,
    Binomial,
    Categorical,
    Poisson,
    NegativeBinomial,
    Gamma,
    Exponential,
    InverseGaussian,
    Tweedie,
    Beta,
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
