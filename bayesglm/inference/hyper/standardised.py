"""Coordinates in which a prior's scale and its coefficients make no funnel.

This is partial non-centring (Papaspiliopoulos, Roberts and Skold 2007).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Jet
from bayesglm.inference.terms import Differentiable
from bayesglm.priors.joint import PriorPart


class Cavity(NamedTuple):
    """What the rest of the model says of each coefficient of a part, as a Gaussian."""

    part: PriorPart
    precision: Array
    score: Array

    @classmethod
    def of(cls, part: PriorPart, theta: Array, variances: Array) -> Cavity:
        """Divide a Gaussian posterior's marginals by the prior."""
        loc, log_scale = part.at(theta)
        own, total = np.exp(-2 * log_scale), 1 / variances[part.columns]
        # Where the prior decides, the difference would be rounding error.
        seen = total > (1 + 1e-6) * own
        return cls(part, (total - own) * seen, (total * theta[part.columns] - own * loc) * seen)

    def given(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        """The conditional means and sds, the prior's share of the precision, and its location."""
        loc, log_scale = self.part.at(theta)
        variance = np.exp(2 * log_scale)
        share = 1 / (1 + self.precision * variance)
        return share * (loc + variance * self.score), np.sqrt(variance * share), share, loc


@dataclass(frozen=True, eq=False)
class Standardised:
    """The log joint with each dependent coefficient measured from its conditional mean, in sds.

    That is the non-centred form where the prior dominates, and the centred where the data do.
    """

    steady: Differentiable
    dependent: tuple[PriorPart, ...]
    cavities: tuple[Cavity, ...]

    @cached_property
    def cost(self) -> float:
        return self.steady.cost + 4 * sum(len(part.columns) for part in self.dependent)

    def parameters(self, x: Array) -> Array:
        """The parameter vectors that the rows of `x` stand for."""
        theta = x.copy()
        for cavity in self.cavities:
            mean, sd, _, _ = cavity.given(x)
            theta[:, cavity.part.columns] = mean + sd * x[:, cavity.part.columns]
        return theta

    def coordinates(self, theta: Array) -> Array:
        """The inverse of `parameters`."""
        x = theta.copy()
        for cavity in self.cavities:
            mean, sd, _, _ = cavity.given(theta)
            x[:, cavity.part.columns] = (theta[:, cavity.part.columns] - mean) / sd
        return x

    def log_jacobian(self, x: Array) -> Array:
        """The log determinant of the derivative of `parameters`."""
        logs = (np.log(cavity.given(x)[1]).sum(axis=-1) for cavity in self.cavities)
        return sum(logs, np.zeros(len(x)))

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        x, theta = theta, theta.copy()
        moments = [cavity.given(x) for cavity in self.cavities]
        for cavity, (mean, sd, _, _) in zip(self.cavities, moments, strict=True):
            theta[:, cavity.part.columns] = mean + sd * x[:, cavity.part.columns]
        value, *gradient = self.steady.evaluate(theta, order)
        for part in self.dependent:
            value = value + _add_part(part, theta, gradient[0] if order else None)
        for cavity, (mean, sd, share, loc) in zip(self.cavities, moments, strict=True):
            value = value + np.log(sd).sum(axis=-1)
            if order:
                part, slope = cavity.part, gradient[0][:, cavity.part.columns]
                moved = share * (2 * (mean - loc) + sd * x[:, part.columns])
                part.pullback(x, slope * share, slope * moved + share, gradient[0])
                gradient[0][:, part.columns] = slope * sd
        return np.where(value < np.inf, value, -np.inf), *gradient


def _add_part(part: PriorPart, theta: Array, gradient: Array | None) -> Array:
    """A dependent part's log density; its gradient is added to `gradient`."""
    loc, log_scale = part.at(theta)
    own, shrink = theta[:, part.columns], np.exp(-log_scale)
    z = ((own if part.mixing is None else own @ part.mixing.T) - loc) * shrink
    jet = part.density.evaluate(z, int(gradient is not None))
    if (joint := part.correlation) is not None:
        (first, second, kind), count = joint.pattern, len(joint.pattern[0])
        table, log_determinant = joint.precision(theta[:, joint.positions])
        rows, kinds = (
            sparse.csr_array((np.ones(count), at, np.arange(count + 1))) for at in (first, kind)
        )
        slopes = -(table[:, kind] * z[:, second]) @ rows
        jet = Jet(
            jet.value + (z * (z + slopes) + log_determinant[:, None] / z.shape[1]) / 2, [slopes]
        )
        if gradient is not None:
            moments = (z[:, first] * z[:, second]) @ kinds
            gradient[:, joint.positions] += part.correlation_slopes(theta, moments)
    if gradient is not None:
        slope = jet.gradient[0] * shrink
        gradient[:, part.columns] += slope if part.mixing is None else slope @ part.mixing
        part.pullback(theta, -slope, -jet.gradient[0] * z - 1, gradient)
    return (jet.value - log_scale).sum(axis=-1)
