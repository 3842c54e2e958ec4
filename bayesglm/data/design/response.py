"""The response as the data hold it, before a family gives it a meaning."""

import sys
from dataclasses import dataclass
from typing import Any

from bayesglm.arrays import Array

# The functions of a formula for a response that is seen only in part.
LIMITED_FORMS = "Surv", "censored", "interval", "truncated"
# Values in a formula are finite, so this stands for an open end until a family reads it.
OPEN_END = sys.float_info.max


@dataclass(frozen=True, eq=False)
class RawResponse:
    """The left-hand side of a formula, or `endog`, for the rows in use.

    Attributes
    ----------
    name : str
        What messages and summaries call it.
    values : ndarray
        Finite float64 of shape (n,), or (n, 2) for successes and failures. For a Boolean or a
        factor, integer codes into `levels`.
    levels : tuple or None
        The labels of a factor's codes; (False, True) for a Boolean; None for numbers.
    index : pandas.Index
        The row labels that messages cite.
    form : str or None
        The one of `LIMITED_FORMS` that gave `values`, which then has five columns.
    order : tuple or None
        A factor's levels from lowest to highest, unused ones included, if it has an order.
    """

    name: str
    values: Array
    levels: tuple[Any, ...] | None
    index: Any
    form: str | None = None
    order: tuple[Any, ...] | None = None
