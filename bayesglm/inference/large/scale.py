"""Learn the one scale of a model with a parameter for every row, in few factorisations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import conjugate
from bayesglm.inference.conjugate import is_linear
from bayesglm.inference.fit import Learned
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.search import levels_off
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, part_term, prior_terms
from bayesglm.inference.newton import climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import NormalTerm

_FEWEST_PARAMETERS = 100
_MOST_KEPT = 20
# The range of the search in logs, about the starting scale; the lower end stands for zero.
_BELOW, _ABOVE = 14.0, 4.0
_UNREACHABLE = 1e100


def learn_scale(problem: Problem) -> Learned | None:
    """The best scale by Brent's method, where a single one is all there is to learn."""
    from scipy.optimize import minimize_scalar

    at, prior = problem.layout.size, problem.prior
    one_scale = prior.learned == (at,) and prior.size == at + 1
    shifts = any(part.shifted_by is not None for part in prior.parts)
    if not one_scale or shifts or not problem.smooth or at < _FEWEST_PARAMETERS:
        return None
    evidence = _exact(problem) if is_linear(problem) else _laplace(problem)

    def loss(log_scale: float) -> float:
        try:
            return -evidence(given(problem, np.array([at]), np.r_[problem.start[:at], log_scale]))
        except FitError:
            return _UNREACHABLE

    low, high = problem.start[at] - _BELOW, problem.start[at] + _ABOVE
    found = minimize_scalar(loss, bounds=(low, high), options={"xatol": 1e-4})
    if found.x > high - 0.01 or found.fun == _UNREACHABLE:
        return None
    level = levels_off(lambda at: -np.array([loss(x) for x in at[:, 0]]), found.x, np.ones(1))
    return Learned(np.r_[problem.start[:at], found.x], peakless=(-1,) * bool(level))


def _exact(problem: Problem) -> Callable[[Problem], float]:
    data = reduce_rows(problem.rows, problem.start[problem.layout.places[0]])
    size, parts = len(data.origin), [p for p in problem.prior.parts if p.density.proper]
    scaled, *more = (part for part in parts if part.depends)
    others = [part for part in parts if not part.depends and part.columns.min() < size]
    kept = np.delete(np.arange(size), scaled.columns)
    entangled = any(
        part.scaled_by is not None or not np.isin(part.columns, kept).all() for part in others
    )
    if more or entangled or scaled.mixing is not None or len(kept) > _MOST_KEPT:
        return lambda inner: conjugate.solve(data, inner.prior, inner.family.known_sigma)[1]

    # Along the kernel's eigenvectors the rows are independent, given the few other coefficients.
    columns = data.design[:, scaled.columns]
    values, axes = np.linalg.eigh((columns * scaled.scale**2) @ columns.T)
    values = values.clip(min=1e-11 * values.max())
    response = data.response + data.design @ data.origin - columns @ scaled.loc
    rows = axes.T @ np.column_stack([data.design[:, kept], response])
    held = NormalTerm.of(others, size)
    fixed = np.column_stack([held.rows[:, kept], held.targets])
    on_sigma = [part_term(part) for part in parts if part.columns.min() >= size]

    def log_joint(log_sigma: Array, factor: float) -> Array:
        variances = np.exp(2 * log_sigma)[:, None] + factor**2 * values
        gram = np.tensordot(1 / variances, rows[:, :, None] * rows[:, None], 1) + fixed.T @ fixed
        inner, score = gram[:, :-1, :-1], gram[:, :-1, -1:]
        misfit = gram[:, -1, -1] - (score * np.linalg.solve(inner, score)).sum(axis=(1, 2))
        total = np.log(variances).sum(axis=1) + np.linalg.slogdet(inner).logabsdet + misfit
        theta = np.broadcast_to(log_sigma[:, None], (len(log_sigma), size + 1))
        prior = sum(term.evaluate(theta, 0)[0] for term in on_sigma)
        return prior - total / 2 - (data.count - len(values)) * log_sigma

    def evidence(inner: Problem) -> float:
        """Up to a constant."""
        same = next(p for p in inner.prior.parts if np.array_equal(p.columns, scaled.columns))
        density = partial(log_joint, factor=same.scale[0] / scaled.scale[0])
        if (sigma := inner.family.known_sigma) is not None:
            return float(density(np.log([sigma]))[0])
        return _log_integral(density, np.log(np.abs(response).max()))

    return evidence


def _log_integral(log_density: Callable[[Array], Array], near: float) -> float:
    """The trapezoid rule in log sigma, on a grid that closes in on the mass."""
    low, high = near - 35, near + 5
    for _ in range(3):
        grid, step = np.linspace(low, high, 200, retstep=True)
        log_densities = log_density(grid)
        if not np.isfinite(log_densities).all():
            raise FitError("The evidence overflows.")
        low, high = grid[log_densities > log_densities.max() - 25][[0, -1]] + [-step, step]
    return float(logsumexp(log_densities) + np.log(step))


def _laplace(problem: Problem) -> Callable[[Problem], float]:
    rows, latest = Likelihood(problem).whole(), problem.start[:-1]

    def evidence(inner: Problem) -> float:
        nonlocal latest
        mode = climb(LogJoint(rows + prior_terms(inner.prior)), latest, 1e-12)
        latest = mode.theta
        return mode.log_mass

    return evidence
