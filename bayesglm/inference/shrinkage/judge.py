"""The Monte Carlo error of draws under a sparse prior."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import monte_carlo_error
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.task import Reported, logged_parameters
from bayesglm.inference.tolerances import INCLUSION_TARGET, STANDARD_ERRORS
from bayesglm.priors.tails import heavy_scales


def reported(model: Quadratic) -> Reported:
    """Every parameter that is printed, with the allowance for sparse priors."""
    problem, intercepts = model.problem, sparse.csr_array(model.problem.printed_intercepts())
    size = len(problem.start)
    kept = np.delete(np.arange(size), model.local)
    # Sparse, since a dense identity would not fit beside many columns.
    matrix = sparse.vstack([sparse.eye_array(size, format="csr")[kept], intercepts], format="csr")
    # Without a fourth moment, the error of an sd cannot be measured.
    heavy = np.isin(np.arange(size), [*problem.momentless, *heavy_scales(problem.prior, 4)])
    logged = np.r_[logged_parameters(problem)[kept], np.zeros(intercepts.shape[0], bool)]
    return Reported(matrix, logged, 2.0, tuple(np.flatnonzero(abs(matrix) @ heavy).tolist()))


def errors(
    model: Quadratic, theta: Array, values: Array, weights: Array, groups: int
) -> tuple[float, float]:
    """As `monte_carlo_error` for the reported `values`, with inclusion probabilities too."""
    pieces = np.array_split(values, -(-values.shape[1] // 32), axis=1)
    found = [monte_carlo_error(piece, weights, groups) for piece in pieces]
    share, error = max(each.max() for each, _ in found), max(each for _, each in found)
    switches = theta[:, model.problem.prior.switches]
    apart = (switches - weights @ switches) * weights[:, None]
    totals = apart.reshape(groups, len(theta) // groups, -1).sum(axis=1)
    worst = np.sqrt((totals**2).sum(axis=0)).max(initial=0)
    return float(max(share, STANDARD_ERRORS * worst / INCLUSION_TARGET)), error


def with_least_sd(model: Quadratic, theta: Array, values: Array) -> Array:
    """The reported values, with noise that gives each sparse coefficient a least sd.

    A coefficient that is almost surely zero owes its tiny sd to rare draws, and no affordable run
    pins that down. Its errors are then measured against half the sd that it would have were it
    the only unknown, and not shrunk. Coefficients that are clearly in the model barely change.
    """
    precision = model.precisions(np.median(theta[::16], axis=0)[None])[0, model.sparse]
    widest = np.abs(theta[:, model.sparse]).max(axis=0)
    least = np.fmin(precision**-0.5, np.where(widest > 0, widest, np.inf)) / 2
    least = np.where(np.isin(model.sparse, model.problem.momentless) | np.isinf(least), 0, least)
    found = values.copy()
    found[:, model.sparse] += least * np.random.default_rng(0).normal(size=(len(theta), len(least)))
    return found
