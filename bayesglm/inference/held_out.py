"""Held-out densities at nodes of the hyperparameters, joined (Held, Schrödle and Rue 2010)."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.hyper.conditioning import units
from bayesglm.inference.hyper.nodes import few_nodes
from bayesglm.inference.problem import Problem
from bayesglm.posterior.draws import Draws
from bayesglm.progress import report

# Up to this many rows, one of them may move the hyperparameters, and more nodes cost little.
_FEW_ROWS = 5000


class Scores(NamedTuple):
    """Log densities, NaN where there is none, and their sds over the hyperparameters."""

    value: Array
    sway: Array

    def plus(self, other: Scores) -> Scores:
        """With those of an independent part of the likelihood."""
        return Scores(self.value + other.value, np.hypot(self.sway, other.sway))


class Nodes(NamedTuple):
    """A problem, and a `rule` for a posterior of its hyperparameters.

    The work at a node gives log densities less the likelihood's constants.
    """

    problem: Problem
    rule: Draws

    @classmethod
    def of(cls, problem: Problem, sample: Draws, positions: Array | slice) -> Nodes:
        """For a sample of the parameters at some positions."""
        if not sample.values.size:
            return cls(problem, sample)
        fineness = 100 if problem.rows.n_rows <= _FEW_ROWS else 1
        return cls(problem, few_nodes(sample, units(problem, positions) / fineness, np.True_))

    def by_row(self, work: Callable[[Array], Array]) -> tuple[Scores, Array]:
        """From each row's log density given the others, stacked on that given all."""
        value, sway = self._mean(work, np.array([[-1], [1]]))
        left_out, given_all = value + self._constants()
        return Scores(left_out, sway[0]), given_all

    def by_group(
        self, work: Callable[[Array], Array], codes: Array, unseen: Array | None
    ) -> Scores:
        """From that of each group given the others, or of those that the fit has `unseen`."""
        frequency = self.problem.rows.observed.frequency
        constants = np.bincount(codes, self._constants() * (1 if frequency is None else frequency))
        value, sway = self._mean(work, -1 if unseen is None else 1)
        return Scores(value + (constants if unseen is None else constants[unseen]), sway)

    def _mean(self, work: Callable[[Array], Array], sign: Array | int) -> Scores:
        """The arithmetic (1) or harmonic (-1) mean of densities, one node at a time."""
        total, mean, square, first = -np.inf, 0.0, 0.0, None
        for at, weight in enumerate(self.rule.weights):
            report("Leaving out", at / len(self.rule.weights))
            found = work(self.rule.values[at])
            first = found if first is None else first
            total = np.logaddexp(total, sign * found + np.log(weight))
            mean, square = mean + weight * (found - first), square + weight * (found - first) ** 2
        return Scores(sign * np.asarray(total), np.sqrt(np.maximum(square - mean**2, 0)))

    def _constants(self) -> Array:
        rows = self.problem.rows
        observed = rows.observed.take(slice(None))
        assert observed.y is not None
        return self.problem.family.constant(observed.y, observed.size) + np.zeros(rows.n_rows)
