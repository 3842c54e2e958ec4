"""Starts from which to look for the other modes of a family that can give up on some rows.

They are fits to subsets of the rows, as in robust regression (Rousseeuw and Van Driessen 2006).
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.newton import Mode, Restricted, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import Differentiable, NormalTerm

_RANDOM_FITS = 16
_SINGLE_ROWS = 4
_WIDEST_RANKED = 200


def subset_fits(
    likelihood: Likelihood,
    rows: Array,
    target: Differentiable,
    main: Mode,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Fits that take one subset of `rows` at its word, each with the noise that suits it."""
    problem = likelihood.problem
    means, others = np.split(np.arange(len(main.theta)), [problem.layout.places[0].stop])
    root = 1e-3 * main.last.curvature.lower.T
    tether, wide = NormalTerm(root, root @ main.theta, 0.0), _wide(problem)
    wide[others] = np.where(others < problem.layout.size, wide[others], main.theta[others])
    for subset in _subsets(likelihood, rows, main, rng):
        weights = np.full(len(subset), problem.rows.n_rows / len(subset))
        few = likelihood.terms(np.sort(rows[subset]), weights)
        through = Restricted(LogJoint((*few, tether)), wide, means)
        with suppress(FitError):
            theta = through.whole(climb(through, wide[means], 1e-4, 6).theta)
            if len(others):
                spread = Restricted(target, theta, others)
                theta = spread.whole(climb(spread, main.theta[others], 0.3, 10).theta)
            yield theta


def _wide(problem: Problem) -> Array:
    """The model's start, with noise so large that no row is an outlier."""
    theta, layout = problem.start.copy(), problem.layout
    for design, place in zip(layout.designs[1:], layout.places[1:], strict=True):
        at = 0 if design is None else problem.rows.designs[design].columns.intercept
        if at is not None:
            theta[place.start + at] += 3
    return theta


def _subsets(
    likelihood: Likelihood, rows: Array, main: Mode, rng: np.random.Generator
) -> Iterator[Array]:
    """Places in `rows`: sets that are likely to hold no outlier, or nothing else."""
    block = likelihood.problem.rows.take(rows)
    term, matrix, half = likelihood.term(block), block.matrices[0], max(len(rows) // 2, 1)
    jet = term.density(term.predictors.at(main.theta), 1)
    yield np.arange(len(rows))

    # Outliers that lie to one side of the fit, or that it has followed.
    loss = jet.value.max() - jet.value
    rankings = [np.copysign(loss, jet.gradient[0]), loss]
    for order in map(np.argsort, rankings):
        yield from (order[:half], order[-half:])

    # Outliers in the response or in the columns, by distances that they cannot mask.
    assert block.observed.y is not None
    yield np.argsort(_distances(block.observed.y.reshape(len(rows), -1)[:, :1]))[:half]
    if matrix.shape[1] <= _WIDEST_RANKED:
        yield np.argsort(_distances(matrix.to_array()))[: half + len(rows) // 8]

    # A neglected row with high leverage, such as one of a rare level, can have a mode of its own.
    place = likelihood.problem.layout.places[0]
    leverage = matrix.paired(main.last.curvature.covariance[place, place], matrix)
    yield from np.argsort(-leverage * loss)[:_SINGLE_ROWS, None]

    for _ in range(_RANDOM_FITS):
        yield rng.choice(len(rows), min(matrix.shape[1] + 1, len(rows)), replace=False)


def _distances(columns: Array) -> Array:
    gaps = np.abs(columns - np.median(columns, axis=0))
    typical = np.median(gaps, axis=0)
    return ((gaps[:, typical > 0] / typical[typical > 0]) ** 2).sum(axis=1)
