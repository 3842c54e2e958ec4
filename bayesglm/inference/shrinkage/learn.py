"""Set the hyperparameters of a shrinkage prior by maximising the marginal likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesglm.inference.fit import Fit, Learned
from bayesglm.inference.hyper.conditioning import units
from bayesglm.inference.problem import Problem
from bayesglm.inference.shrinkage.relevance import learn_scales
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.joint import PriorPart
from bayesglm.progress import out_of_time

_LEARNING_ROUNDS, _LEARNING_DRAWS = 6, 2**14


def learn_shrinkage(
    problem: Problem, rng: np.random.Generator, fit: Callable[[Problem, int], Fit]
) -> Learned:
    """A parameter vector whose learned entries maximise the evidence; `fit` takes so many draws."""
    if np.isin(problem.prior.local, problem.prior.learned).any():
        return learn_scales(problem, rng)
    # Under a Normal prior, the posterior peaks at that prior's centre only if the evidence does.
    learned, theta = np.array(problem.prior.learned), problem.start.copy()
    widths = units(problem, learned)
    for _ in range(_LEARNING_ROUNDS):
        anchor = PriorPart(learned, None, theta[learned], widths, NormalDensity())
        prior = replace(problem.prior, parts=(*problem.prior.parts, anchor), learned=())
        found = fit(replace(problem, prior=prior), _LEARNING_DRAWS).posterior
        points, weights = found.points(_LEARNING_DRAWS)
        apart = points[:, learned] - found.mean[learned]
        variance = weights @ apart**2
        step = found.mean[learned] - weights @ apart**3 / (2 * variance) - theta[learned]
        shrinkage = (variance / widths**2).clip(max=0.6)
        theta[learned] += step / (1 - shrinkage)
        if (np.abs(step) * np.sqrt(shrinkage) < 0.1 * np.sqrt(variance)).all() or out_of_time():
            break
    return Learned(theta)
