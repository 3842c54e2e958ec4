"""Integrate each level's effects by quadrature, and all else as any hyperparameters are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import tolerances
from bayesglm.inference.ep.prior import NormalPrior
from bayesglm.inference.fit import Check, Fit
from bayesglm.inference.hyper.integration import Integral
from bayesglm.inference.problem import Problem
from bayesglm.inference.quadrature.choice import Choice
from bayesglm.inference.quadrature.conditional import Integrated
from bayesglm.inference.quadrature.draws import matched, whole_draws
from bayesglm.inference.quadrature.rows import NestedRows, apart
from bayesglm.inference.task import logged_parameters
from bayesglm.linalg.arrow import Partition
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.mixture import Mixture

# Wider priors make harder integrals, so the rules are chosen so far up each scale, in sds and logs.
_PROBED_SDS, _MOST_PROBED = 1.5, 0.7
# The draws hold about so many values, 64 MB. Many levels make all else sure, and need fewest.
_VALUES, _MOST_DRAWS = 2**23, 16_384


def fit(problem: Problem, prior: NormalPrior, draws: int | None, rng: np.random.Generator) -> Fit:
    """For a problem and its `level_prior`."""
    levels, core = prior.partition.levels, prior.partition.core
    problem = replace(problem, prior=apart(problem.prior, levels))
    inner, logged = levels.ravel(), logged_parameters(problem)[core]
    rough = Integrated(NestedRows.of(problem, prior), Choice.rough(*levels.shape))
    peak, curvature = Integral(problem, rough, rng, inner=inner).explorer.climb(problem.start[core])
    wider = np.fmin(_PROBED_SDS * np.sqrt(np.diag(curvature.covariance)), _MOST_PROBED)
    wider *= logged & (core >= problem.layout.size)
    conditional = rough.refined(peak + wider, curvature.covariance)
    found = Integral(problem, conditional, rng, peak, inner).fit("quadrature")
    assert isinstance(found.posterior, Mixture)
    count = draws or min(int(2 ** np.log2(_VALUES / len(inner)).round()), _MOST_DRAWS)
    hyper = matched(found.posterior.hyper, count := max(count, tolerances.FEWEST_EVEN_DRAWS), rng)
    theta, misfit = whole_draws(conditional, hyper, logged, rng)
    check = _checked(found.check, prior.partition, conditional.choice, misfit)
    return replace(found, posterior=Draws(theta, np.full(count, 1 / count)), check=check)


def _checked(check: Check, partition: Partition, choice: Choice, misfit: Array) -> Check:
    """The integral's check, which has the levels first, joined with that of their draws."""
    misfit = np.maximum(misfit, choice.errors)
    rough = ~(misfit <= tolerances.LEVEL_MISFIT)
    figures = {"level_error": float(misfit.max()), "rules_error": choice.bias}
    figures["emulator_error"] = check.figures["emulator_error"]
    if not check.passed:
        doubtful = np.r_[partition.levels.ravel(), partition.core][list(check.doubtful)]
        doubtful = np.union1d(doubtful, partition.levels[:, rough & bool(check.doubtful)])
        return replace(check, figures=figures, doubtful=tuple(doubtful.tolist()))
    widespread = rough.mean() > tolerances.MISFIT_LEVELS or choice.bias > tolerances.UNSETTLED_RULES
    if not (rough.any() or widespread):
        return replace(check, figures=figures)
    at_fault = partition.join(np.zeros(len(partition.core)), rough) + widespread > 0
    advice = "Give the groups' sds tighter priors, or merge the levels that have few rows."
    return Check.failed("some levels' effects could not be integrated", advice, figures, at_fault)
