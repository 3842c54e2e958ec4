"""Priors under which the coefficients are independent."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.priors.arguments import labels_of, per_coefficient, read_numbers
from bayesglm.priors.base import PositivePrior, Prior, brief, is_unknown
from bayesglm.priors.densities import (
    LaplaceDensity,
    NormalDensity,
    StandardDensity,
    StudentDensity,
)
from bayesglm.priors.joint import PriorPart, SharedScale
from bayesglm.priors.target import CoefficientPrior, Marginal, Noise, Target
from bayesglm.priors.unknown import Unknown, unknown_scale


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
        kind = type(self).__name__
        if isinstance(self.scale, Prior) and not isinstance(self.scale, PositivePrior):
            raise PriorError(
                f"{kind}: scale is positive, so {self.scale} cannot be its prior. Use one such as "
                "HalfNormal or Exponential."
            )
        if isinstance(self.loc, Prior) and not (
            isinstance(self.loc, LocationScale)
            and all(isinstance(value, float) for value in (self.loc.loc, self.loc.scale))
        ):
            raise PriorError(
                f"{kind}: {self.loc} cannot be the prior of loc. Use one such as Normal(0, 1), "
                "with a number for each of its own arguments."
            )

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

    @property
    def hierarchical(self) -> bool:
        return is_unknown(self.loc) or is_unknown(self.scale)

    def marginal(self, target: Target) -> Marginal | None:
        return None if self.hierarchical else self._numbers(target)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        return PriorPart(target.positions, None, *self._numbers(target))

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        found = []
        if is_unknown(self.loc):
            prior = self.loc if isinstance(self.loc, LocationScale) else None
            law = None if prior is None else (prior.loc, prior.scale, prior.density)
            found.append(
                Unknown("prior_loc", prior, law, np.array([law[0] if law else 0.0]), False)
            )
        if is_unknown(self.scale):
            units = np.ones(1) if self.autoscale else target.among.unit[target.columns]
            found.append(
                unknown_scale("prior_scale", self.scale, typical / np.exp(np.log(units).mean()))
            )
        return tuple(found)

    def linked(self, part: PriorPart, positions: Sequence[Array]) -> PriorPart:
        if is_unknown(self.loc):
            part = replace(part, shifted_by=int(positions[0][0]))
        return replace(part, scaling=SharedScale(positions[-1])) if is_unknown(self.scale) else part

    def _numbers(self, target: Target) -> Marginal:
        """Each coefficient's loc and scale, with 0 and 1 in the place of unknown ones."""
        name = type(self).__name__
        loc = per_coefficient(0.0 if is_unknown(self.loc) else self.loc, target, f"{name}: loc")
        scale = 1.0 if is_unknown(self.scale) else self.scale
        scale = per_coefficient(scale, target, f"{name}: scale")
        if self.autoscale:
            scale = scale / target.among.unit[target.columns]
        return Marginal(loc, scale, self.density)


@dataclass(frozen=True, eq=False)
class Normal(LocationScale):
    """An independent Normal prior on each coefficient.

    Parameters
    ----------
    loc, scale : float, vector, Series, dict, Prior or "learn"
        The mean and sd: one for all coefficients, or one each, by position or by name. A prior
        integrates over a shared value, and "learn" sets it by maximising the marginal likelihood.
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
