"""Coordinates for the logarithms in which the evidence levels off.

It does so as a prior's scale goes to zero, or a zero part's probability, or an excess of variance.
There it is smooth in the quantity itself, which therefore takes over below its value at the peak.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayesglm.arrays import Array
from bayesglm.inference.problem import Problem
from bayesglm.linalg.columns import some_columns, squared
from bayesglm.linalg.matrix import Matrix, Ones

# So many rows show a formula's distinct rows; fewer give its average.
_GLANCE_ROWS, _AVERAGED_ROWS = 2048, 64
# Averaged over a Normal spread, log odds shrink by the root of one plus this times its variance.
_DAMPING = 0.346


class Formula(NamedTuple):
    """Coefficients at `place` whose predictor, times `side`, has its plateau at minus infinity.

    Its groups have their log sds at `scales`, whose squares have these `loads` on each of its rows.
    """

    place: slice
    intercept: int
    side: int
    rows: Array
    scales: Array
    loads: Array

    def level(self, hyper: Array) -> Array:
        """The log odds of the rows' mean probability (Zeger, Liang and Albert 1988)."""
        variances = np.exp(2 * hyper[:, self.scales].clip(max=50)) @ self.loads
        eta = self.side * hyper[:, self.place] @ self.rows.T / np.sqrt(1 + _DAMPING * variances)
        chances = expit(eta).mean(axis=1)
        return np.log((chances + 1e-300) / (1 - chances + 1e-15))


@dataclass(frozen=True, eq=False)
class Plateaus:
    """Combinations that each have a plateau of their own, and formulas that have one as a whole."""

    combinations: Array
    formulas: tuple[Formula, ...]

    @classmethod
    def of(cls, problem: Problem, outer: Array, scales: Array, curved: Container[int]) -> Plateaus:
        """Among the parameters at `outer`, given which of them are logs of priors' scales.

        The `curved` designs have none: here a plateau's tiny slopes would swamp their curves.
        """
        layout, rows, every = problem.layout, problem.rows, np.eye(len(scales))
        combinations, formulas = [every[scales]], []
        predictors = zip(problem.family.plateau_sides, layout.designs, layout.places, strict=True)
        for side, design, whole in predictors:
            place = slice(*outer.searchsorted([whole.start, whole.stop]))
            if not side or not len(outer[place]) or design in curved:
                continue
            matrix: Matrix = Ones(1)
            if design is not None:
                some = np.arange(0, rows.n_rows, rows.n_rows // _GLANCE_ROWS + 1)
                matrix = rows.take(some).matrices[design]
            values = some_columns(matrix, outer[place] - whole.start).to_array()
            distinct, (own, loads) = np.unique(values, axis=0), _groups(problem, matrix, whole)
            if len(distinct) == np.linalg.matrix_rank(distinct) and not len(own):  # as one factor
                combinations.append(-side * distinct @ every[place])
            elif (intercept := rows.designs[design or 0].columns.intercept) is not None:
                chosen = np.random.default_rng(0).permutation(len(values))[:_AVERAGED_ROWS]
                parts = values[chosen], outer.searchsorted(own), loads[:, chosen]
                formulas.append(Formula(place, place.start + intercept, -side, *parts))
        return cls(np.vstack(combinations), tuple(formulas))

    def steps(self, hyper: Array, peak: Array) -> Array:
        """Each row's coordinates, which are zero at the peak."""
        found = hyper - peak
        along = found @ self.combinations.T
        found += (_softened(along) - along) @ self._moves
        for formula in self.formulas:
            level = formula.level(hyper) - formula.level(peak[None])
            # As the whole part vanishes, its slopes and its groups cease to matter.
            found[:, np.r_[formula.place, formula.scales]] *= 2 * expit(level)[:, None]
            found[:, formula.intercept] = formula.side * _softened(level)
        return found

    @cached_property
    def _moves(self) -> Array:
        """The step that moves each combination by one, and no other."""
        return np.linalg.pinv(self.combinations).T


def _groups(problem: Problem, matrix: Matrix, place: slice) -> tuple[Array, Array]:
    """The positions of a predictor's log sds, and each one's factor in some rows' variances."""
    found = dict[int, Array]()
    for part in problem.prior.parts:
        if part.scaling is not None and place.start <= part.columns[0] < place.stop:
            own = part.scaling.positions
            variances = np.zeros((len(own), place.stop - place.start))
            governed = part.scaling.log_factors(np.eye(len(own)))
            variances[:, part.columns - place.start] = governed * part.scale**2
            found |= zip(own, squared(matrix).dot(variances), strict=True)
    return np.array(list(found), int), np.reshape(list(found.values()), (-1, matrix.shape[0]))


def _softened(steps: Array) -> Array:
    """A softplus with no value and unit slope at zero; `logaddexp` is slower."""
    return 2 * (steps.clip(min=0) + np.log((1 + np.exp(-np.abs(steps))) / 2))
