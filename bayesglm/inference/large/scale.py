"""Learn the one scale of a model with a parameter for every row, in few factorisations."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import conjugate
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.learn import learn
from bayesglm.inference.hyper.outline import is_linear
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import climb
from bayesglm.inference.problem import Problem

_FEWEST_PARAMETERS = 100
# The range of the search in logs, about the starting scale; the lower end stands for zero.
_BELOW, _ABOVE = 14.0, 4.0
_UNREACHABLE = 1e100


def learn_scale(problem: Problem, rng: np.random.Generator) -> Array:
    """What `learn` finds, by Brent's method where a single scale is all there is to learn."""
    from scipy.optimize import minimize_scalar

    at, prior = problem.layout.size, problem.prior
    one_scale = prior.learned == (at,) and prior.size == at + 1
    shifts = any(part.shifted_by is not None for part in prior.parts)
    if not one_scale or shifts or not problem.smooth or at < _FEWEST_PARAMETERS:
        return learn(problem, rng)
    evidence = _exact(problem) if is_linear(problem) else _laplace(problem)

    def loss(log_scale: float) -> float:
        try:
            return -evidence(given(problem, np.array([at]), np.r_[problem.start[:at], log_scale]))
        except FitError:
            return _UNREACHABLE

    low, high = problem.start[at] - _BELOW, problem.start[at] + _ABOVE
    found = minimize_scalar(loss, bounds=(low, high), options={"xatol": 1e-3})
    if found.x > high - 0.01 or found.fun == _UNREACHABLE:
        return learn(problem, rng)
    return np.r_[problem.start[:at], found.x]


def _exact(problem: Problem) -> Callable[[Problem], float]:
    data = reduce_rows(problem.rows, problem.start[problem.layout.places[0]])
    return lambda inner: conjugate.solve(data, inner.prior, inner.family.known_sigma)[1]


def _laplace(problem: Problem) -> Callable[[Problem], float]:
    rows, latest = Likelihood(problem).whole(), problem.start[:-1]

    def evidence(inner: Problem) -> float:
        nonlocal latest
        mode = climb(LogJoint(rows + prior_terms(inner.prior)), latest, 1e-12)
        latest = mode.theta
        return mode.log_mass

    return evidence
