"""A log joint's Hessian, known by its products and its blocks, and a mode found from those.

That is the truncated Newton method (Nocedal and Wright 2006, ch. 7).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import add_up
from bayesglm.errors import FitError
from bayesglm.inference.log_joint import Likelihood, part_term
from bayesglm.inference.newton import BAD_START
from bayesglm.inference.problem import Problem
from bayesglm.inference.terms import RowTerm, Term
from bayesglm.linalg.columns import some_columns, squared
from bayesglm.progress import report

_MOST_HELD_VALUES = 1.2e7
_MOST_STEPS, _MOST_PRODUCTS, _MOST_HALVINGS = 100, 300, 40

Work = Callable[[Predictors, Array], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Rowwise:
    """A log joint as sums over rows: those `held` in memory, and any left to be `read`."""

    held: tuple[RowTerm, ...]
    read: Likelihood | None

    @classmethod
    def of(cls, problem: Problem) -> Rowwise:
        """The log joint of a model without hyperparameters, less its constants."""
        likelihood, rows = Likelihood(problem), problem.rows
        prior = tuple(part_term(part) for part in problem.prior.parts if part.density.proper)
        per_row = sum(each.entries_per_row for each in rows.take(slice(0, 16)).matrices)
        if rows.n_rows * (per_row + len(problem.layout.places) ** 2) > _MOST_HELD_VALUES:
            return cls(prior, likelihood)
        return cls(likelihood.whole() + prior, None)

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        """The value and, at order 1, the gradient."""
        terms: tuple[Term, ...] = self.held if self.read is None else (self.read, *self.held)
        return add_up(term.evaluate(theta, order) for term in terms)


@dataclass(frozen=True, eq=False)
class HessianOperator:
    """Minus the Hessian of a log joint at `theta`."""

    target: Rowwise
    theta: Array

    def sum(self, work: Work) -> tuple[Any, ...]:
        """The total of `work(predictors, weights)`, given K x K x n minus each row's Hessian."""
        found = [work(*each) for each in self._held]
        if (read := self.target.read) is not None:
            found.append(read.problem.rows.sum(lambda b: work(*self._weighed(read.term(b)))))
        return add_up(found)

    def times(self, step: Array) -> Array:
        """The product with a vector."""

        def work(predictors: Predictors, weights: Array) -> tuple[Array]:
            changes = [np.broadcast_to(each, predictors.n_rows) for each in predictors.along(step)]
            slopes = np.einsum("abn,bn->an", weights, changes)
            return (predictors.pullback(list(slopes), step.shape),)

        return self.sum(work)[0]

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal."""

        def work(predictors: Predictors, weights: Array) -> tuple[Array]:
            squares = Predictors(tuple(map(squared, predictors.matrices)), predictors.places)
            return (squares.pullback(list(np.einsum("aan->an", weights)), self.theta.shape),)

        return self.sum(work)[0]

    def blocks(self, groups: Sequence[slice]) -> tuple[Array, ...]:
        """The diagonal blocks of some stretches, none of which spans two predictors."""

        def work(predictors: Predictors, weights: Array) -> tuple[Any, ...]:
            return tuple(block_of(predictors, weights, group) for group in groups)

        return self.sum(work)

    @cached_property
    def _held(self) -> list[tuple[Predictors, Array]]:
        return [self._weighed(term) for term in self.target.held]

    def _weighed(self, term: RowTerm) -> tuple[Predictors, Array]:
        predictors = term.predictors
        hessian = term.jet(predictors.at(self.theta), 2).hessian
        shape = (predictors.n_rows,)
        return predictors, -np.array([[np.broadcast_to(h, shape) for h in row] for row in hessian])


def block_of(predictors: Predictors, weights: Array, group: slice) -> Array:
    """What some rows add to the diagonal block of one stretch."""
    total = np.zeros((group.stop - group.start,) * 2)
    for index, place in enumerate(predictors.places):
        positions = np.r_[place]
        if len(chosen := np.flatnonzero((positions >= group.start) & (positions < group.stop))):
            part = some_columns(predictors.matrices[index], chosen)
            at = positions[chosen] - group.start
            total[np.ix_(at, at)] += part.gram(weights[index, index])
    return total


def ascend(target: Rowwise, theta: Array, tolerance: float) -> tuple[Array, float, bool]:
    """Newton's method with conjugate gradients: where it ends, its value, and if that is a mode.

    It stops when the squared step, in posterior sds, is below `tolerance`.
    """
    log_density, gradient = target.evaluate(theta, 1)
    if not np.isfinite(log_density + gradient.sum()):
        raise FitError(BAD_START)
    for count in range(_MOST_STEPS):
        report("Finding the mode", count / _MOST_STEPS)
        step = _newton_step(HessianOperator(target, theta), gradient)
        if (decrement := gradient @ step) < tolerance:
            return theta + step, log_density + decrement / 2, True
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            higher, slope = target.evaluate(theta + length * step, 1)
            # Close to the mode, rounding hides the gain.
            if higher - log_density >= 1e-4 * length * decrement - 1e-13 * abs(log_density):
                break
        else:
            break
        theta, log_density, gradient = theta + length * step, higher, slope
    return theta, log_density, False


def _newton_step(hessian: HessianOperator, gradient: Array) -> Array:
    """Conjugate gradients, scaled by the diagonal and ever more exact as the mode comes near."""
    scaling = 1 / np.where(hessian.diagonal == 0, 1.0, np.abs(hessian.diagonal))
    step, residual, direction = np.zeros(len(gradient)), gradient, scaling * gradient
    size = residual @ direction
    wanted = size * np.clip(np.sqrt(size / len(gradient)), 1e-6, 0.01)
    for count in range(_MOST_PRODUCTS):
        pushed = hessian.times(direction)
        if not (curvature := direction @ pushed) > 0:
            return step if count else direction
        step, residual = step + size / curvature * direction, residual - size / curvature * pushed
        size, previous = residual @ (scaling * residual), size
        if size <= wanted:
            break
        direction = scaling * residual + size / previous * direction
    return step
