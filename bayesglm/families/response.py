"""The response as a family reads it, and the checks that families share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.errors import DataError
from bayesglm.phrases import listing

_SHOWN = 5
_FOR_CLASSES = "Convert it to numbers, or use family='categorical'"


@dataclass(frozen=True, eq=False)
class Response:
    """A response that lies in its family's support.

    Attributes
    ----------
    y : ndarray
        The values; for a Binomial response, the counts of successes.
    size : ndarray or None
        The number of trials, or the weight that divides the variance.
    event : str or None
        The label of the outcome whose probability is modelled.
    levels : tuple or None
        The labels that the codes 0, 1, ... in `y` stand for.
    name : str
    """

    y: Array
    size: Array | None = None
    event: str | None = None
    levels: tuple[Any, ...] | None = None
    name: str = "y"


def require(good: Array, raw: RawResponse, needs: str, fix: str) -> None:
    """Refuse the response unless every row is `good`, naming the first rows that are not."""
    if good.all():
        return
    bad = np.flatnonzero(~good)
    shown = ", ".join(f"{raw.index[at]} ({_values(raw.values[at])})" for at in bad[:_SHOWN])
    more = f" and {len(bad) - _SHOWN:,} more" if len(bad) > _SHOWN else ""
    rows = "rows" if len(bad) > 1 else "row"
    raise DataError(f"The response {raw.name!r} must {needs}; see {rows} {shown}{more}. {fix}")


def require_numbers(raw: RawResponse, family: str) -> None:
    """Refuse a response that is not one column of numbers; True and False count as 1 and 0."""
    if raw.values.ndim == 2:
        raise DataError(
            f"The response {raw.name!r} has two columns, but the {family} family takes one. For "
            "successes and failures use family='binomial'; to model a sum write I(a + b)."
        )
    if raw.levels is not None and raw.levels != (False, True):
        fix = "Use family='binomial'" if len(raw.levels) == 2 else _FOR_CLASSES
        raise DataError(
            f"The response {raw.name!r} holds categories ({listing(raw.levels)}), but the {family} "
            f"family needs numbers. {fix}."
        )


def counts(raw: RawResponse, fix: str) -> Array:
    """The response as whole numbers; the rounding error of arithmetic on counts is forgiven."""
    whole = np.rint(raw.values, dtype=float)
    good = (whole >= 0) & (np.abs(raw.values - whole) <= 1e-9 + 1e-14 * whole)
    require(good if good.ndim == 1 else good.all(axis=1), raw, "be counts (0, 1, 2, ...)", fix)
    return whole


def positive(raw: RawResponse, family: str) -> Array:
    """The response, refused unless it is above zero."""
    fix = (
        "Correct those rows, or use a family that allows them: HurdleGamma or Tweedie for "
        "zeros, or Gaussian(link='log')."
    )
    require(raw.values > 0, raw, f"be positive for the {family} family", fix)
    return np.asarray(raw.values, float)


def coded(raw: RawResponse, levels: tuple[Any, ...]) -> Array:
    """Each row's place among `levels`, matched by label."""
    if raw.levels is None:
        found, codes = np.unique(raw.values, return_inverse=True)
        labels = tuple(found.tolist())
    else:
        labels, codes = raw.levels, raw.values.astype(np.intp)
    y = np.array([levels.index(label) if label in levels else -1 for label in labels], float)[codes]
    if (y < 0).any():
        first = int(np.argmin(y))
        raise DataError(
            f"The response {raw.name!r} is {str(labels[codes[first]])!r} in row "
            f"{raw.index[first]}, but the model was fitted to {listing(levels)}. Recode it."
        )
    return y


def _values(row: Array) -> str:
    return ", ".join(f"{value:.12g}" for value in np.atleast_1d(row))
