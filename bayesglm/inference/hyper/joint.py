"""Sample hyperparameters and coefficients together, in coordinates without a funnel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from bayesglm.arrays import Array
from bayesglm.inference import rungs
from bayesglm.inference.fit import Fit
from bayesglm.inference.goal import Goal, Reported
from bayesglm.inference.hyper.jumps import SurrogateJumps
from bayesglm.inference.hyper.outline import Outline
from bayesglm.inference.hyper.standardised import Cavity, Standardised
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature
from bayesglm.inference.proposal import Proposal
from bayesglm.posterior.draws import Draws
from bayesglm.priors.kernel import Spectrum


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
    waves = [part.columns for part in dependent if isinstance(part.scaling, Spectrum)]
    goal = Goal(
        target,
        replace(_as_curves(Reported.of(problem), waves), parameters=target.parameters),
        likelihood.left_out if problem.prior.has_evidence else None,
        replace(target, steady=LogJoint((likelihood, *prior))) if variance else None,
        variance,
        funnelled=True,
        # Waves overlap on the data, so no scaling of each one frees them from the length scale.
        jumps=SurrogateJumps.of(outline, target, rng) if waves else None,
    )
    found = rungs.sample(goal, Proposal.around([(center, curvature)]), method, draws, rng)
    assert isinstance(found.posterior, Draws)
    theta = target.parameters(found.posterior.values)
    return replace(found, posterior=Draws(theta, found.posterior.weights))


def _as_curves(reported: Reported, waves: list[Array]) -> Reported:
    """Check each `gp()` term's values across its domain in place of its waves.

    A short wave is almost zero except at rare length scales, so no run could pin down its sd.
    """
    combinations = reported.combinations.copy()
    for columns in waves:
        steps = np.arange(1, len(columns) + 1)
        sines = np.sin(np.pi * np.outer(steps, steps) / (len(steps) + 1))
        combinations[np.ix_(columns, columns)] = sines
    return replace(reported, combinations=combinations)
