"""Join the one or two factors of a left-hand side into a response."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula.censoring import form_of
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Memory
from bayesglm.data.formula.factors import Factor, Values
from bayesglm.data.formula.functions import Coded
from bayesglm.data.formula.levels import plain_levels
from bayesglm.data.formula.variables import Labels
from bayesglm.errors import DataError


def join_response(
    factors: Sequence[Factor], values: Sequence[Values], rows: CompleteRows
) -> RawResponse:
    """One column of numbers or codes, two of successes and failures, or a censored response."""
    name, index = " + ".join(_plain_name(factor) for factor in factors), rows.index
    if len(values) == 1 and not isinstance(values[0], Numbers):
        return RawResponse(
            name, values[0], factors[0].levels, index, None, _order(factors[0], rows)
        )
    form = form_of(factors[0].expression.code) if len(factors) == 1 else None
    numeric = all(factor.levels in (None, (False, True)) for factor in factors)
    if not numeric or (form is None and sum(factor.width for factor in factors) > 2):
        raise DataError(
            f"The response {name!r} must be one column, or two numeric columns of successes and "
            "failures."
        )
    columns = [(part if isinstance(part, Numbers) else Numbers(part)).floats() for part in values]
    joined = columns[0].T if len(columns) == 1 else np.column_stack(columns)
    return RawResponse(name, joined, None, index, form)


def _order(factor: Factor, rows: CompleteRows) -> tuple[Any, ...] | None:
    """All levels of a factor, if the user gave them an order or they are numbers."""
    if not len(rows.index):
        return None
    found = factor.expression.evaluate(rows.variables, rows.index, Memory(factor.learned))
    labels = found.labels if isinstance(found, Coded) else found
    if isinstance(found, Coded) and found.levels is not None:
        return found.levels
    if isinstance(labels, Labels) and labels.ordered:
        return plain_levels(labels.levels.tolist())
    levels = factor.levels or ()
    return tuple(sorted(levels)) if all(isinstance(each, Real) for each in levels) else None


def _plain_name(factor: Factor) -> str:
    return str(factor.expression.columns[0]) if factor.expression.is_column else factor.name
