"""The weakly informative priors of coefficients that were given none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.priors.assign import Defaults
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.independent import Normal
from bayesglm.priors.joint import PriorPart
from bayesglm.priors.target import CoefficientPrior, Coefficients, Marginal, Noise, Target

WIDTH = 2.5


def mean_defaults(among: Coefficients, anchor: Callable[[], tuple[float, float]]) -> Defaults:
    """Defaults for the mean's coefficients, from the family's centre and unit of eta."""
    centered = among.columns.intercept is not None
    return Defaults(
        lambda: Normal(0.0, WIDTH * anchor()[1], autoscale=True),
        lambda: Normal(anchor()[0], WIDTH * anchor()[1], centered=centered),
    )


def dispersion_defaults(typical: Callable[[], PositivePrior]) -> Defaults:
    """Defaults for a dispersion formula, from the prior that the parameter has without one."""
    return Defaults(lambda: Normal(0.0, WIDTH, autoscale=True), lambda: LogOf(typical()))


@dataclass(frozen=True)
class LogOf(CoefficientPrior):
    """The prior of a coefficient whose exponential has a given prior."""

    schema = "prior.log_of"

    prior: PositivePrior

    def __str__(self) -> str:
        return f"log of {self.prior}"

    @property
    def at_means(self) -> bool:
        return True

    def marginal(self, target: Target) -> Marginal:
        loc, scale, density = self.prior.on_log_scale()
        return Marginal(np.full(len(target), loc), np.full(len(target), scale), density)

    def part(self, target: Target, noise: Noise | None) -> PriorPart:
        return PriorPart(target.positions, None, *self.marginal(target))
