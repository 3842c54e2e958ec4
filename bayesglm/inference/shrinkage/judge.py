"""The Monte Carlo error of draws under a sparse prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.accuracy import monte_carlo_error
from bayesglm.inference.goal import Reported
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.tolerances import STANDARD_ERRORS
from bayesglm.priors.tails import heavy_scales

# What 3.3 standard errors of an inclusion probability must stay within, before the slack.
_INCLUSION_TARGET = 0.03


def reported(model: Quadratic) -> Reported:
    """Every parameter that is printed, with the allowance for sparse priors."""
    whole = Reported.of(model.problem)
    kept = np.delete(np.arange(len(whole.logged)), model.local)
    # Without a fourth moment, the error of an sd cannot be measured.
    heavy = [*whole.momentless, *heavy_scales(model.problem.prior, 4)]
    momentless = tuple(np.flatnonzero(np.isin(kept, heavy)).tolist())
    return replace(
        whole,
        combinations=whole.combinations[kept],
        logged=whole.logged[kept],
        slack=2.0,
        momentless=momentless,
    )


def errors(
    model: Quadratic, theta: Array, values: Array, weights: Array, groups: int
) -> tuple[float, float]:
    """As `monte_carlo_error` for the reported `values`, with inclusion probabilities too."""
    share, error = monte_carlo_error(values, weights, groups)
    switches = theta[:, model.problem.prior.switches]
    apart = (switches - weights @ switches) * weights[:, None]
    totals = apart.reshape(groups, len(theta) // groups, -1).sum(axis=1)
    worst = np.sqrt((totals**2).sum(axis=0)).max(initial=0)
    return float(max(share.max(), STANDARD_ERRORS * worst / _INCLUSION_TARGET)), error


def blurred(model: Quadratic, theta: Array, values: Array) -> Array:
    """The reported values, with noise that gives each sparse coefficient a least sd.

    A coefficient that is almost surely zero owes its tiny sd to rare draws, and no affordable run
    pins that down. Its errors are then measured against half the sd that it would have were it
    the only unknown, and not shrunk. Coefficients that are clearly in the model barely change.
    """
    precision = np.diag(model.matrix(np.median(theta[::16], axis=0)))[model.sparse]
    widest = np.abs(theta[:, model.sparse]).max(axis=0)
    blur = np.fmin(precision**-0.5, np.where(widest > 0, widest, np.inf)) / 2
    blur = np.where(np.isin(model.sparse, model.problem.momentless) | np.isinf(blur), 0, blur)
    found = values.copy()
    found[:, model.sparse] += blur * np.random.default_rng(0).normal(size=(len(theta), len(blur)))
    return found
