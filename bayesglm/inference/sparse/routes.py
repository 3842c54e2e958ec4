"""Choose how to fit a model with a sparse prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.errors import InputError
from bayesglm.inference.fit import Fit, Learned
from bayesglm.inference.hyper.outline import is_linear, units
from bayesglm.inference.problem import Problem
from bayesglm.inference.sparse import enumeration, gibbs
from bayesglm.inference.sparse.quadratic import Quadratic
from bayesglm.inference.sparse.relevance import learn_scales
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.joint import PriorPart

_MOST_BY_DEFAULT, _MOST_ENUMERATED = 16, 18
_MOST_PARAMETERS = 2000
_LEARNING_ROUNDS, _LEARNING_DRAWS = 6, 2**14


def require_route(problem: Problem, method: str) -> None:
    """Refuse a route that cannot serve a sparse prior, before any work goes into learning."""
    spiked = not np.isin(problem.prior.local, problem.prior.learned).all()
    if spiked and method not in ("auto", "conjugate", "mcmc"):
        raise InputError(
            f"method={method!r} builds on one bell-shaped peak, but under Horseshoe or SpikeSlab "
            "each coefficient also has a spike at zero. Use method='auto'."
        )


def fit(problem: Problem, method: str, draws: int | None, rng: np.random.Generator) -> Fit:
    """Enumerate the patterns of a small linear model, and otherwise sample."""
    count = len(problem.prior.switches)
    countable = is_linear(problem) and count == problem.prior.size - problem.layout.size
    if method == "conjugate" and not (countable and count <= _MOST_ENUMERATED):
        raise InputError(
            f"method='conjugate' sums over every pattern of a SpikeSlab prior with a fixed scale "
            f"on up to {_MOST_ENUMERATED} coefficients; Horseshoe has no closed form. "
            "Use method='auto'."
        )
    _require_narrow(problem)
    model = Quadratic.of(problem, rng)
    if method == "conjugate" or (method == "auto" and countable and count <= _MOST_BY_DEFAULT):
        found = enumeration.fit(model, draws, rng)
        if found.check.passed or method == "conjugate" or draws:
            return found
    return gibbs.fit(model, draws, rng)


def learn(problem: Problem, rng: np.random.Generator) -> Learned:
    """A parameter vector whose learned entries maximise the evidence."""
    _require_narrow(problem)
    if np.isin(problem.prior.local, problem.prior.learned).any():
        return learn_scales(problem, rng)
    # Under a Normal prior, the posterior peaks at that prior's centre only if the evidence does.
    learned, theta = np.array(problem.prior.learned), problem.start.copy()
    widths = units(problem)[learned]
    for _ in range(_LEARNING_ROUNDS):
        tether = PriorPart(learned, None, theta[learned], widths, NormalDensity())
        prior = replace(problem.prior, parts=(*problem.prior.parts, tether), learned=())
        found = fit(replace(problem, prior=prior), "auto", _LEARNING_DRAWS, rng).posterior
        points, weights = found.points(_LEARNING_DRAWS)
        apart = points[:, learned] - found.mean[learned]
        variance = weights @ apart**2
        step = found.mean[learned] - weights @ apart**3 / (2 * variance) - theta[learned]
        pull = (variance / widths**2).clip(max=0.6)
        theta[learned] += step / (1 - pull)
        if (np.abs(step) * np.sqrt(pull) < 0.1 * np.sqrt(variance)).all():
            break
    return Learned(theta)


def _require_narrow(problem: Problem) -> None:
    if problem.layout.size > _MOST_PARAMETERS:
        raise InputError(
            f"ARD, Horseshoe and SpikeSlab take models of up to {_MOST_PARAMETERS:,} parameters, "
            f"and this one has {problem.layout.size:,}. Use fewer columns, or Normal(0, 'learn')."
        )
