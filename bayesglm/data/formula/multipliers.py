"""Whether a curve's `by` multiplies it or has a curve for each value; only the data can tell."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Memory
from bayesglm.data.formula.limits import MAX_CURVES
from bayesglm.data.formula.pooled import Pooled
from bayesglm.data.formula.sides import Formula
from bayesglm.errors import DataWarning, warn
from bayesglm.phrases import brief

# More values than this are more likely a measurement than the codes of groups.
_MOST_CODES = 10


def with_multipliers(side: Formula, rows: CompleteRows) -> Formula:
    """The formula, with each `by` that is a number with many values no longer a factor."""
    terms, pooled = list(side.terms), []
    for term in side.pooled:
        if term.number is not None and _is_measurement(term, rows):
            # The term that gave each level its height now gives the curve's constant.
            terms = [(term.number,) if own is term.by else own for own in terms]
            term = replace(term, by=(term.number,))
        pooled.append(term)
    return replace(side, terms=tuple(dict.fromkeys(terms)), pooled=tuple(pooled))


def _is_measurement(term: Pooled, rows: CompleteRows) -> bool:
    assert term.number is not None
    found = term.number.evaluate(rows.variables, rows.index, Memory())
    if not isinstance(found, Numbers) or found.width > 1:
        return False
    values = pd.unique(found.floats())
    if (values % 1).any():
        return len(values) > 2
    counted = values.min() in (0, 1) and values.max() - values.min() == len(values) - 1
    if counted and _MOST_CODES < len(values) <= MAX_CURVES and term.number.is_column:
        warn(
            f"In {brief(term.name)!r}, {term.number.name!r} multiplies the curve. If its "
            f"{len(values)} values are groups, wrap it in C(); if not, in I().",
            DataWarning,
        )
    return len(values) > _MOST_CODES
