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
from bayesglm.priors.bounded import CutDensity
from bayesglm.priors.densities import (
    FlatDensity,
    LaplaceDensity,
    NormalDensity,
    StandardDensity,
    StudentDensity,
    SymmetricDensity,
)
from bayesglm.priors.joint import PriorPart, SharedScale
from bayesglm.priors.target import CoefficientPrior, Marginal, Noise, Target
from bayesglm.priors.unknown import Unknown, unknown_scale


class Independent(CoefficientPrior):
    """Base class of priors that `lower` and `upper` can cut to a range."""

    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        for name, open_end in ("lower", -np.inf), ("upper", np.inf):
            if isinstance(value := getattr(self, name), float) and value == open_end:
                object.__setattr__(self, name, None)
            elif value is not None:
                self._require_number(name, positive=False)
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise PriorError(
                f"{type(self).__name__}: lower must be less than upper, but they are "
                f"{self.lower:g} and {self.upper:g}."
            )

    def __str__(self) -> str:
        if not self.bounds:
            return super().__str__()
        whole = replace(self, lower=None, upper=None)  # type: ignore[call-arg]
        return f"{str(whole)[:-1]}, {self.bounds})".replace("(, ", "(")

    @property
    def bounds(self) -> str:
        """The bounds as they are written; empty if there are none."""
        ends = {"lower": self.lower, "upper": self.upper}
        return ", ".join(f"{name}={brief(end)}" for name, end in ends.items() if end is not None)

    def _cut(self, whole: Marginal) -> Marginal:
        if not self.bounds:
            return whole
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        assert isinstance(whole.density, SymmetricDensity)
        return whole._replace(density=CutDensity.of(whole.density, lower, upper, *whole[:2]))

    def _part(self, marginal: Marginal, target: Target) -> PriorPart:
        if isinstance(cut := marginal.density, CutDensity) and len(cut.loc) > 1:
            if target.is_intercept.any():
                raise PriorError(f"{self}: give the intercept a bounded prior of its own.")
            # The elements' cuts must keep their order when the parts are sorted.
            order = np.argsort(target.positions)
            loc, scale = marginal.loc[order], marginal.scale[order]
            cut = replace(cut, loc=loc, scale=scale)
            return PriorPart(target.positions[order], None, loc, scale, cut)
        return PriorPart(target.positions, None, *marginal)


@dataclass(frozen=True)
class Flat(Independent):
    """The prior with constant density. A model that uses it has no marginal likelihood.

    Parameters
    ----------
    lower, upper : float, optional
        As for `Normal`. With both it is the uniform prior, which does give a marginal likelihood.
    """

    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None

    @property
    def has_evidence(self) -> bool:  # type: ignore[override]
        return self.lower is not None and self.upper is not None

    def marginal(self, target: Target) -> Marginal | None:
        return self._numbers(target) if self.bounds and self.has_evidence else None

    def part(self, target: Target, noise: Noise | None) -> PriorPart | None:
        return self._part(self._numbers(target), target) if self.bounds else None

    def _numbers(self, target: Target) -> Marginal:
        ones = np.ones(len(target))
        if self.lower is None or self.upper is None:
            return self._cut(Marginal(0 * ones, ones, FlatDensity()))
        width = (self.upper - self.lower) * ones
        return self._cut(Marginal(self.lower + width / 2, width, FlatDensity()))


class LocationScale(Independent):
    """Base class of priors under which each (coefficient - loc) / scale has one density."""

    loc: Any
    scale: Any
    autoscale: bool
    centered: bool

    def __post_init__(self) -> None:
        for name in "loc", "scale":
            if not is_unknown(getattr(self, name)):
                read_numbers(self, name, positive=name == "scale")
        super().__post_init__()
        kind = type(self).__name__
        if self.bounds and self.hierarchical:
            raise PriorError(f"{kind}: with lower= or upper=, loc and scale must be numbers.")
        if isinstance(self.scale, Prior) and not isinstance(self.scale, PositivePrior):
            raise PriorError(
                f"{kind}: scale is positive, so {self.scale} cannot be its prior. Use one such as "
                "HalfNormal or Exponential."
            )
        if isinstance(self.loc, Prior) and not (
            isinstance(self.loc, LocationScale)
            and not self.loc.bounds
            and all(isinstance(value, float) for value in (self.loc.loc, self.loc.scale))
        ):
            raise PriorError(
                f"{kind}: {self.loc} cannot be the prior of loc. Use one such as Normal(0, 1), "
                "with a number for each of its own arguments, and no bounds."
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
        return f"{type(self).__name__}({', '.join(filter(None, [loc, scale, self.bounds]))})"

    @property
    def hierarchical(self) -> bool:
        return is_unknown(self.loc) or is_unknown(self.scale)

    def marginal(self, target: Target) -> Marginal | None:
        return None if self.hierarchical else self._numbers(target)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        return self._part(self._numbers(target), target)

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
        return self._cut(Marginal(loc, scale, self.density))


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
    lower, upper : float, optional
        Bounds on each coefficient, in its own units. The prior is cut there and normalised.
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False
    lower: float | None = None
    upper: float | None = None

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
    loc, scale, autoscale, centered, lower, upper
        As for `Normal`.
    """

    df: float
    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False
    lower: float | None = None
    upper: float | None = None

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
    loc, scale, autoscale, centered, lower, upper
        As for `Normal`.
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False
    lower: float | None = None
    upper: float | None = None

    @property
    def density(self) -> StandardDensity:
        return StudentDensity(1.0)


@dataclass(frozen=True, eq=False)
class Laplace(LocationScale):
    """An independent Laplace (double exponential) prior on each coefficient: the Bayesian lasso.

    Parameters
    ----------
    loc, scale, autoscale, centered, lower, upper
        As for `Normal`; the density is exp(-|w - loc| / scale) / (2 scale).
    """

    loc: Any = 0.0
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False
    lower: float | None = None
    upper: float | None = None

    @property
    def density(self) -> StandardDensity:
        return LaplaceDensity()
