"""The posterior's mode with some parameters held, by whichever search suits the model."""

from __future__ import annotations

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import (
    bounded,
    tolerances,
)
from bayesglm.inference.ep.rows import widest_term
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.kinks import kinked_mode
from bayesglm.inference.large.hessian import Rowwise, ascend
from bayesglm.inference.large.row_space import narrowed
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.newton import climb
from bayesglm.inference.plan import working
from bayesglm.inference.problem import Problem
from bayesglm.inference.shrinkage.mode import corner_mode


def conditional_mode(problem: Problem, start: Array, fixed: Array) -> Array:
    """The mode of the other parameters, with `theta[fixed]` held at the values in `start`."""
    with working(progress=False):
        for search in bounded.bounded_mode, corner_mode, kinked_mode:
            if (corner := search(problem, start, fixed)) is not None:
                return corner
        inner, guess = given(problem, fixed, start), np.delete(start, fixed)
        found, regular = _mode_near(inner, guess)
    if not regular:
        raise FitError(
            "The posterior has no regular mode: it rises to the edge of the link's domain, or "
            "without end. Use the posterior means or medians."
        )
    theta = start.copy()
    theta[np.delete(np.arange(len(start)), fixed)] = found
    return theta


def _mode_near(problem: Problem, guess: Array) -> tuple[Array, bool]:
    """The mode, by whichever means suits the model's size, and whether it is regular."""
    wide = len(guess) > tolerances.MOST_FOR_NEWTON
    levels = widest_term(problem.rows.designs[0].columns) > len(guess) / 2
    if not (wide and levels) and (narrow := narrowed(problem)) is not None:
        short, regular = _mode_near(narrow.problem, narrow.space.shorten(guess))
        return narrow.space.lengthen(short), regular
    if not np.isfinite(Likelihood(problem).evaluate(guess, 0)[0]):
        guess = problem.start
    if wide:
        theta, _, regular = ascend(Rowwise.of(problem), guess, 1e-4)
        return theta, regular
    target = LogJoint((Likelihood(problem), *prior_terms(problem.prior)))
    mode = climb(target, guess, tolerance=1e-14)
    return mode.theta, mode.regular
