"""The response as the data hold it, before a family gives it a meaning."""

from dataclasses import dataclass
from typing import Any

from bayesglm.arrays import Array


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
    """

    name: str
    values: Array
    levels: tuple[Any, ...] | None
    index: Any
