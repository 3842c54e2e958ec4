"""Climb from the cheapest approximation to the dearest, and stop at the first that passes."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from bayesglm.errors import FitError
from bayesglm.inference import corrected, gaussian_routes, importance, mcmc
from bayesglm.inference.corrected import Correction
from bayesglm.inference.fit import Evidence, Fit
from bayesglm.inference.goal import Goal
from bayesglm.inference.importance import Weighted
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.sampled import Budget
from bayesglm.inference.survey import Survey
from bayesglm.inference.variational import closest_gaussian

_IMPORTANCE_WORK = 6e8
_MCMC_WORK = 5e9
_EVIDENCE_WORK = 3e8


def approximate(survey: Survey, method: str, draws: int | None, rng: np.random.Generator) -> Fit:
    """Run the named route on any log density, or for "auto" the cheapest accurate one."""
    survey.modes[0].require_resolution()
    if method == "laplace":
        return gaussian_routes.laplace(survey)
    if method == "variational":
        return gaussian_routes.variational(survey)

    correction = corrected.correct(survey, hasty=method != "corrected_laplace")
    if method == "corrected_laplace" or (
        method == "auto" and corrected.check(survey, correction).passed
    ):
        seed = int(rng.integers(2**63))
        return gaussian_routes.corrected_laplace(
            survey, correction, lambda: _sampled_evidence(survey, correction, seed)
        )

    return sample(survey, _proposal(survey, correction), method, draws, rng)


def sample(
    goal: Goal, proposal: Proposal, method: str, draws: int | None, rng: np.random.Generator
) -> Fit:
    """The two sampling rungs, starting from a rough picture of the posterior."""
    pilot = importance.adapt(goal.target, proposal, rng)
    hopeless = (
        pilot.efficiency < importance.LEAST_EFFICIENCY
        and pilot.proposal.size > importance.MOST_FOR_MIXTURE
    )
    if method == "importance" or (method == "auto" and not hopeless):
        budget = Budget(_IMPORTANCE_WORK if method == "auto" else _MCMC_WORK, draws)
        fit, pilot = importance.fit(goal, pilot, budget, rng, hasty=method == "auto")
        # Where no route can pass, chains would be no better than nearly even weights.
        as_good = budget.too_few and pilot.efficiency > 0.5
        if fit.check.passed or method == "importance" or as_good:
            return fit
    return mcmc.fit(goal, pilot, Budget(_MCMC_WORK, draws), rng)


def _proposal(survey: Survey, correction: Correction | None) -> Proposal:
    """A bell at each mode, from the best Gaussian known there."""
    gaussians = [(mode.theta, mode.last.curvature) for mode in survey.modes]
    if correction is not None and correction.settled:
        gaussians[0] = correction.mean, correction.curvature
    elif not survey.smooth or len(survey.modes[0].theta) > importance.MOST_FOR_MIXTURE:
        # Pilot draws cannot correct a poor start in many dimensions, and a kink has no Hessian.
        with suppress(FitError):
            best = closest_gaussian(survey.target, *gaussians[0], 5, 0.02, 25)
            gaussians[0] = best.mean, best.curvature
    first, *others = Proposal.around(gaussians).bells
    return Proposal((first if correction is None else first.leaning(*correction.skewed), *others))


def _sampled_evidence(survey: Survey, correction: Correction | None, seed: int) -> Evidence:
    rng, proposal = np.random.default_rng(seed), _proposal(survey, correction)
    most = Budget(_EVIDENCE_WORK).most_draws(survey.target.cost, proposal.size, 2**16)
    sample = Weighted.draw(survey.target, proposal, 1024, rng)
    return importance.refined_evidence(survey.target, sample, most, rng)
