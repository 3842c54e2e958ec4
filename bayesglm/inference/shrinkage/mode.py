"""The posterior mode under priors that have a corner, or worse, at zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError, UndefinedError
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.kinks import ever_sharper
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import Curvature, Expansion
from bayesglm.inference.problem import Problem

_MOST_STEPS = 100


def corner_mode(problem: Problem, start: Array, fixed: Array) -> Array | None:
    """The mode with `theta[fixed]` held as in `start`; None unless a prior has a corner."""
    if not np.isin(problem.prior.local, problem.prior.learned).all():
        raise UndefinedError(
            "Under Horseshoe or SpikeSlab the posterior density is infinite wherever a coefficient "
            "is zero, so there is no mode, and no plugin=True. Use params or the medians."
        )
    if all(part.density.smooth for part in problem.prior.parts):
        return None
    inner = given(problem, fixed, start)
    corners = [part for part in inner.prior.parts if not part.density.smooth]
    smooth = replace(inner.prior, parts=tuple(p for p in inner.prior.parts if p.density.smooth))

    # The log prior is minus the sum of |rows @ theta - ends|.
    blocks = [np.zeros((len(part.loc), smooth.size)) for part in corners]
    for block, part in zip(blocks, corners, strict=True):
        block[:, part.columns] = part.combinations()
    rows, locs = np.vstack(blocks), np.concatenate([part.loc for part in corners])
    slopes = np.concatenate([1 / part.scale for part in corners])
    guess = np.delete(start, fixed)
    for width, stage in ever_sharper(problem) or [(0.0, problem)]:
        target = LogJoint((Likelihood(given(stage, fixed, start)), *prior_terms(smooth)))
        guess = guess if np.isfinite(target.evaluate(guess, 0)[0]) else inner.start
        guess = _climb(target, guess, rows, locs, slopes, max(width / 10, 1e-12))
    theta = start.copy()
    theta[np.delete(np.arange(len(start)), fixed)] = guess
    return theta


def _climb(
    target: LogJoint, theta: Array, rows: Array, locs: Array, slopes: Array, tolerance: float
) -> Array:
    """Newton's method, with each step a lasso that is solved through its box-bounded dual."""
    from scipy.optimize import lsq_linear

    def log_density(point: Array) -> float:
        return float(target.evaluate(point, 0)[0] - slopes @ np.abs(rows @ point - locs))

    back = np.linalg.pinv(rows)
    for _ in range(_MOST_STEPS):
        here = Expansion.of(target, theta)
        # A little extra curvature changes the steps but not where they end.
        ridge = 1e-7 * (np.diag(np.abs(np.diag(here.precision)) + slopes**2 @ rows**2))
        curvature = Curvature.of(here.precision + ridge)
        gaps, root = rows @ theta - locs, curvature.root
        wanted = root.T @ here.gradient + curvature.lower.T @ (back @ gaps)
        gradients = (rows @ root).T * slopes
        # The default of one iteration for each variable can stop short of the solution.
        dual = lsq_linear(gradients, wanted, (-1, 1), "bvls", 1e-14, max_iter=20 * len(rows)).x
        step = curvature.solve(here.gradient - (slopes * dual) @ rows)
        length, before = 1.0, log_density(theta)
        while (
            not log_density(theta + length * step) >= before - 1e-12 * abs(before) and length > 1e-9
        ):
            length /= 2
        theta = theta + length * step
        if step @ curvature.matrix @ step < tolerance:
            for row in np.flatnonzero((np.abs(dual) < 1 - 1e-9) & ((rows != 0).sum(axis=1) == 1)):
                theta[rows[row] != 0] = locs[row] / rows[row].sum()
            return theta
    raise FitError("The search for the mode did not settle. Use the posterior means or medians.")
