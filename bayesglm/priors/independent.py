"""Priors under which the coefficients are independent."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayesglm.errors import PriorError
from bayesglm.priors.arguments import labels_of, per_coefficient, read_numbers
from bayesglm.priors.base import Prior, brief, is_unknown
from bayesglm.priors.densities import (
    LaplaceDensity,
    NormalDensity,
    StandardDensity,
    StudentDensity,
)
from bayesglm.priors.joint import PriorPart
from bayesglm.priors.target import CoefficientPrior, Marginal, Noise, Target


@dataclass(frozen=True)
class Flat(CoefficientPrior):
    """The improper prior with constant density. A model that uses it has no marginal likelihood."""

    has_evidence = False

    def part(self, target: Target, noise: Noise | None) -> None:
        return None


class LocationScale(CoefficientPrior):
    """Base class of priors under which each (coefficient - loc) / scale has one density."""

    loc: Any
    scale: Any
    autoscale: bool
    centered: bool

    def __post_init__(self) -> None:
        for name in "loc", "scale":
            if not is_unknown(getattr(self, name)):
                read_numbers(self, name, positive=name == "scale")

    @property
    @abstractmethod
    def density(self) -> StandardDensity:
        """The density at loc 0 and scale 1."""

    @property
    def labels(self) -> tuple[str, ...] | None:
        return labels_of(self.loc) or labels_of(self.scale)

    @property
    def elementwise(self) -> bool:
        return all(isinstance(value, float | str | Prior) for value in (self.loc, self.scale))

    @property
    def at_means(self) -> bool:
        return self.centered

    def written(self, loc: str, scale: str) -> str:
        """The distribution's name with the given arguments."""
        return f"{type(self).__name__}({loc}, {scale})"

    def marginal(self, target: Target) -> Marginal:
        if is_unknown(self.loc) or is_unknown(self.scale):
            raise PriorError(
                f"{self}: a coefficient's prior takes numbers for loc and scale; "
                "a prior or 'learn' is not supported there."
            )
        name = type(self).__name__
        loc = per_coefficient(self.loc, target, f"{name}: loc")
        scale = per_coefficient(self.scale, target, f"{name}: scale")
        if self.autoscale:
            scale = scale / target.among.unit[target.columns]
        return Marginal(loc, scale, self.density)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        return PriorPart(target.positions, None, *self.marginal(target))


@dataclass(frozen=True, eq=False)
class Normal(LocationScale):
    """An independent Normal prior on each coefficient.

    Parameters
    ----------
    loc, scale : float, vector, Series or dict
        The mean and sd: one for all coefficients, or one each, by position or by name.
    autoscale : bool
        Divide `scale` by each column's spread: its sd, or its range if it has two values.
    centered : bool
        For an intercept: put the prior on the linear predictor at the column means.
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    @property
    def density(self) -> StandardDensity:
        return NormalDensity()


@dataclass(frozen=True, eq=False)
class StudentT(LocationScale):
    """An independent Student-t prior on each coefficient.

    Parameters
    ----------
    df : float
        The degrees of freedom.
    loc, scale, autoscale, centered
        As for `Normal`.
    """

    df: float
    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    def __post_init__(self) -> None:
        self._require_number("df", positive=True)
        super().__post_init__()

    @property
    def density(self) -> StandardDensity:
        return StudentDensity(self.df)

    def written(self, loc: str, scale: str) -> str:
        return super().written(f"{brief(self.df)}, {loc}", scale)


@dataclass(frozen=True, eq=False)
class Cauchy(LocationScale):
    """An independent Cauchy prior on each coefficient.

    Parameters
    ----------
    loc, scale, autoscale, centered
        As for `Normal`.
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    @property
    def density(self) -> StandardDensity:
        return StudentDensity(1.0)


@dataclass(frozen=True, eq=False)
class Laplace(LocationScale):
    """An independent Laplace (double exponential) prior on each coefficient: the Bayesian lasso.

    Parameters
    ----------
    loc, scale, autoscale, centered
        As for `Normal`; the density is exp(-|w - loc| / scale) / (2 scale).
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    @property
    def density(self) -> StandardDensity:
        return LaplaceDensity()
