"""Sample hyperparameters and coefficients together, in coordinates without a funnel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayesglm.arrays import Array
from bayesglm.inference import rungs
from bayesglm.inference.fit import Fit
from bayesglm.inference.goal import Goal, Reported
from bayesglm.inference.hyper.outline import Outline
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.terms import Differentiable
from bayesglm.posterior.draws import Draws
from bayesglm.priors.joint import PriorPart


class Cavity(NamedTuple):
    """What the rest of the model says of each coefficient of a part, as a Gaussian."""

    part: PriorPart
    precision: Array
    pull: Array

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
        return share * (loc + variance * self.pull), np.sqrt(variance * share), share, loc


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
                part.pull(x, slope * share, slope * moved + share, gradient[0])
                gradient[0][:, part.columns] = slope * sd
        return np.where(value < np.inf, value, -np.inf), *gradient


def _add_part(part: PriorPart, theta: Array, gradient: Array | None) -> Array:
    """A dependent part's log density; its gradient is added to `gradient`."""
    loc, log_scale = part.at(theta)
    own, shrink = theta[:, part.columns], np.exp(-log_scale)
    z = ((own if part.mixing is None else own @ part.mixing.T) - loc) * shrink
    jet = part.density.evaluate(z, int(gradient is not None))
    if gradient is not None:
        slope = jet.gradient[0] * shrink
        gradient[:, part.columns] += slope if part.mixing is None else slope @ part.mixing
        part.pull(theta, -slope, -jet.gradient[0] * z - 1, gradient)
    return (jet.value - log_scale).sum(axis=-1)


def fit(outline: Outline, method: str, draws: int | None, rng: np.random.Generator) -> Fit:
    """Run importance sampling or Hamiltonian Monte Carlo on the standardised log joint."""
    problem, center = outline.problem, outline.theta.copy()
    assert outline.rows is not None
    inner = outline.surrogate.conditional(outline.peak.theta)[1]
    covariance = inner.covariance
    dependent = tuple(part for part in problem.prior.parts if part.depends)
    cavities = tuple(
        Cavity.of(part, center, np.diag(covariance)) for part in dependent if part.mixing is None
    )
    stretch = np.ones(len(covariance))
    for cavity in cavities:
        mean, sd, _, _ = cavity.given(center)
        columns = cavity.part.columns
        center[columns], stretch[columns] = (center[columns] - mean) / sd, sd
    curvature = Curvature.of(
        block_diag(inner.matrix * stretch * stretch[:, None], outline.precision)
    )

    prior, likelihood = prior_terms(problem.prior), Likelihood(problem)
    target = Standardised(LogJoint(outline.rows.terms + prior), dependent, cavities)
    variance = outline.rows.error_variance
    goal = Goal(
        target,
        replace(Reported.of(problem), parameters=target.parameters),
        likelihood.left_out if problem.prior.has_evidence else None,
        replace(target, steady=LogJoint((likelihood, *prior))) if variance else None,
        variance,
        funnelled=True,
    )
    found = rungs.sample(goal, Proposal.around([(center, curvature)]), method, draws, rng)
    assert isinstance(found.posterior, Draws)
    theta = target.parameters(found.posterior.values)
    return replace(found, posterior=Draws(theta, found.posterior.weights))
