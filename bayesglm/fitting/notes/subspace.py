"""Directions in which a few of a design's coefficients move while the others' priors stay put."""

from __future__ import annotations

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Observations
from bayesglm.fitting.coded import CodedModel
from bayesglm.priors.target import Coefficients


def intercept_shifts(model: CodedModel, among: Coefficients, chosen: Array) -> Array:
    """How the centred intercept must follow each chosen coefficient for its prior not to notice.

    It need not where the intercept is among the chosen, and so free to move.
    """
    shifts = np.zeros(len(among.names))
    for each in model.prior.assignments:
        if each.target.among is among:
            for at in np.setdiff1d(each.target.chosen[each.target.is_intercept], chosen):
                first = at - at % among.width
                shifts[first : first + among.width] = -among.intercept_row(each.prior.at_means)
    return shifts[chosen]


def basis(model: CodedModel, chosen: Array) -> Array:
    """One direction per chosen coefficient of the mean, each moving eta by about one."""
    among = model.coefficients[0]
    each, columns = np.arange(len(chosen)), chosen % among.width
    directions = np.zeros((len(chosen), len(among.names)))
    if (intercept := among.columns.intercept) is not None and len(chosen) < len(among.names):
        directions[each, chosen - columns + intercept] = intercept_shifts(model, among, chosen)
    directions[each, chosen] = 1.0
    return directions / among.unit[columns, None]


def term_numbers(among: Coefficients) -> Array:
    """The position of each column's term among the terms; -1 for the intercept."""
    numbers = np.full(among.width, -1)
    for number, place in enumerate(among.columns.terms.values()):
        numbers[place] = number
    if among.columns.intercept is not None:
        numbers[among.columns.intercept] = -1
    return numbers


def informative(observed: Observations, n_rows: int) -> Array:
    """Whether each row counts at all: one with no weight or no trials does not."""
    return observed.weights(n_rows) > 0


def thinned(n_rows: int, count: int) -> Array:
    """About `count` evenly spread row positions, or all of them."""
    if n_rows <= 2 * count:
        return np.arange(n_rows)
    return np.linspace(0, n_rows - 1, count).astype(int)
