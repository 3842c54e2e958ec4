"""Priors that expect most coefficients to be zero, or nearly so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.priors.arguments import labels_of, per_coefficient, read_numbers
from bayesglm.priors.base import PositivePrior, Prior, is_unknown
from bayesglm.priors.densities import LogCauchyDensity, NormalDensity, SwitchDensity
from bayesglm.priors.joint import LocalScales, PriorPart
from bayesglm.priors.positive import HalfCauchy
from bayesglm.priors.target import CoefficientPrior, Noise, Target
from bayesglm.priors.unknown import Unknown, unknown_scale


class SparsePrior(CoefficientPrior):
    """Base class of Normal priors in which each coefficient's scale has its own unknown factor.

    The last of its unknowns holds those factors.
    """

    switches: ClassVar[bool] = False
    # Coefficients have no moments of this order and above.
    tail_index: ClassVar[float] = np.inf

    @property
    def hierarchical(self) -> bool:
        return True

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        if target.is_intercept.any():
            raise PriorError(
                f"{self} selects among slopes, so it cannot cover the intercept "
                f"{target.where(target.is_intercept).names[0]!r}. Name the other terms in a dict."
            )
        zeros = np.zeros(len(target))
        return PriorPart(target.positions, None, zeros, self._scales(target), NormalDensity())

    def linked(self, part: PriorPart, positions: Sequence[Array]) -> PriorPart:
        scaling = LocalScales(np.concatenate(positions), len(positions) - 1, self.switches)
        return replace(part, scaling=scaling, local=positions[-1])

    def _scales(self, target: Target) -> Array:
        """What the unknown factors multiply."""
        return 1 / _units(target)


@dataclass(frozen=True, eq=False)
class ARD(SparsePrior):
    """Automatic relevance determination: Normal(0, scale) with a learned scale for each column.

    The scales maximise the marginal likelihood. Those of columns that add nothing to it are zero,
    which prunes them: see `Results.relevance`.
    """

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        start = np.full(len(target), np.log(typical))
        return (Unknown("ard_scale", None, None, start, labels=tuple(target.names), hidden=True),)


@dataclass(frozen=True, eq=False)
class Horseshoe(SparsePrior):
    """A prior that shrinks small coefficients hard and leaves large ones almost alone.

    Each is Normal(0, tau lambda_j), with lambda_j ~ HalfCauchy(1) and tau ~ HalfCauchy(scale).
    tau is reported as `prior_scale`.

    Parameters
    ----------
    scale : float, PositivePrior or "learn"
        The scale of tau's prior. Or another prior for tau, or "learn" to set tau by maximising
        the marginal likelihood.
    autoscale : bool
        Divide each coefficient's scale by its column's spread.
    """

    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False

    tail_index = 1.0

    def __post_init__(self) -> None:
        if not _is_unknown_scale(self):
            self._require_number("scale", positive=True)

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        plausible = np.log(typical / _units(target) / self._scales(target))
        given = self.scale if is_unknown(self.scale) else HalfCauchy(self.scale)
        shared = unknown_scale("prior_scale", given, np.exp(plausible.mean()) / 10)
        law, names = (0.0, 1.0, LogCauchyDensity()), tuple(target.names)
        start = plausible - shared.start
        return shared, Unknown("local_scale", HalfCauchy(1.0), law, start, True, names, True)

    def _scales(self, target: Target) -> Array:
        return 1 / _units(target) if self.autoscale else np.ones(len(target))


@dataclass(frozen=True, eq=False)
class SpikeSlab(SparsePrior):
    """Each coefficient is Normal(0, scale) with probability `inclusion`, and otherwise zero.

    `Results.inclusion_probabilities` gives the posterior probabilities.

    Parameters
    ----------
    inclusion : float, vector, Series or dict
        Strictly between 0 and 1: one for all coefficients, or one each.
    scale : float, vector, Series, dict, PositivePrior or "learn"
        The sd of a coefficient that is included, as for `Normal`.
    autoscale : bool
        Divide `scale` by each column's spread.
    """

    inclusion: Any = 0.5
    scale: Any = 1.0
    _: KW_ONLY
    autoscale: bool = False

    switches = True

    def __post_init__(self) -> None:
        read_numbers(self, "inclusion")
        values = np.ravel(self.inclusion)
        if len(faulty := values[(values <= 0) | (values >= 1)]):
            raise PriorError(
                f"SpikeSlab: inclusion is a probability strictly between 0 and 1, not "
                f"{faulty[0]:g}. To keep a term for certain, give it a Normal prior in a dict."
            )
        if not _is_unknown_scale(self):
            read_numbers(self, "scale", positive=True)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return labels_of(self.inclusion) or labels_of(self.scale)

    @property
    def elementwise(self) -> bool:
        return all(isinstance(each, float | str | Prior) for each in (self.inclusion, self.scale))

    def unknowns(self, target: Target, typical: float) -> tuple[Unknown, ...]:
        density = SwitchDensity(per_coefficient(self.inclusion, target, "SpikeSlab: inclusion"))
        start, names = np.ones(len(target)), tuple(target.names)
        included = Unknown("included", None, (0.0, 1.0, density), start, False, names, True)
        if not is_unknown(self.scale):
            return (included,)
        plausible = np.exp(np.log(typical / _units(target) / self._scales(target)).mean())
        return unknown_scale("prior_scale", self.scale, plausible), included

    def _scales(self, target: Target) -> Array:
        scale = 1.0 if is_unknown(self.scale) else self.scale
        scales = per_coefficient(scale, target, "SpikeSlab: scale")
        return scales / _units(target) if self.autoscale else scales


def _units(target: Target) -> Array:
    return target.among.unit[target.columns]


def _is_unknown_scale(prior: Horseshoe | SpikeSlab) -> bool:
    if isinstance(prior.scale, Prior) and not isinstance(prior.scale, PositivePrior):
        raise PriorError(
            f"{type(prior).__name__}: scale is positive, so {prior.scale} cannot be its prior. "
            "Use one such as HalfNormal or Exponential."
        )
    return is_unknown(prior.scale)
