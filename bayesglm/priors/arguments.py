"""Reading a prior's vector arguments, and matching them to coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.errors import PriorError
from bayesglm.phrases import listing
from bayesglm.priors.base import Prior
from bayesglm.priors.target import Target


def read_numbers(owner: Prior, name: str, *, positive: bool = False, max_ndim: int = 1) -> None:
    """Check an argument, and store a float or a private copy of its numbers, with any labels."""
    given = getattr(owner, name)
    what = f"{type(owner).__name__}: {name}"
    if isinstance(given, Mapping):
        given = pd.Series(given)
    values = _as_floats(given)
    if values is None or values.ndim > max_ndim or values.size == 0:
        shapes = "a number or a vector" if max_ndim == 1 else "a number, a vector or a matrix"
        raise PriorError(f"{what} must be {shapes}, not {given!r}.")
    faulty = values[~np.isfinite(values) | (positive & (values <= 0))]
    if faulty.size:
        advice = " For no prior at all, use Flat()." if positive and faulty[0] == np.inf else ""
        wanted = "positive and finite" if positive else "finite"
        raise PriorError(f"{what} must be {wanted}, not {faulty[0]:g}.{advice}")
    values.flags.writeable = False
    stored: Any = values if values.ndim else float(values)
    if isinstance(given, pd.Series):
        stored = pd.Series(values, index=_distinct(given.index, what), copy=False)
    elif isinstance(given, pd.DataFrame):
        index, columns = _distinct(given.index, what), _distinct(given.columns, what)
        stored = pd.DataFrame(values, index=index, columns=columns, copy=False)
    object.__setattr__(owner, name, stored)


def _as_floats(given: Any) -> Array | None:
    if given is None or isinstance(given, str | bool):
        return None
    try:
        return np.array(given, dtype=float)
    except (TypeError, ValueError):
        return None


def _distinct(labels: pd.Index, what: str) -> pd.Index:
    if labels.has_duplicates:
        raise PriorError(f"{what} has the label {labels[labels.duplicated()][0]!r} twice.")
    return labels


def labels_of(value: Any) -> tuple[str, ...] | None:
    """The labels of a Series or DataFrame; row numbers do not count as labels."""
    if isinstance(value, pd.Series | pd.DataFrame) and not isinstance(value.index, pd.RangeIndex):
        return tuple(map(str, value.index))
    return None


def order_for(labels: Sequence[str], target: Target, what: str) -> Array:
    """Where each of the target's coefficients comes among `labels`, by its name or its column's."""
    at = {label: position for position, label in enumerate(labels)}
    plain = [target.among.columns.names[column] for column in target.columns]
    order = [at.get(name, at.get(column)) for name, column in zip(target.names, plain, strict=True)]
    if unknown := set(at.values()).difference(order):
        names = listing([labels[position] for position in sorted(unknown)])
        raise PriorError(f"{what} names {names}, but the prior covers {listing(target.names)}.")
    if missing := [name for name, found in zip(target.names, order, strict=True) if found is None]:
        raise PriorError(
            f"{what} has no entry for {listing(missing)}. Add it, or give the prior to some "
            f"columns only with a dict, as in prior={{{tuple(labels[:3])!r}: ...}}."
        )
    return np.array(order)


def per_coefficient(value: Any, target: Target, what: str) -> Array:
    """A number, vector or Series as one value for each of the target's coefficients."""
    if isinstance(value, float):
        return np.full(len(target), value)
    if labels := labels_of(value):
        return value.to_numpy()[order_for(labels, target, what)]
    require_length(len(value), target, what)
    return np.asarray(value)


def require_length(length: int, target: Target, what: str) -> None:
    """Refuse an unlabelled argument that does not have one entry per coefficient."""
    if length == len(target):
        return
    among = target.among
    advice = ""
    if among.columns.intercept is not None and not target.is_intercept.any():
        name = among.columns.names[among.columns.intercept]
        advice = f" To cover the intercept too, pass a pandas Series whose labels include {name!r}."
    raise PriorError(
        f"{what} has length {length}, but the prior covers {len(target)} "
        f"coefficient{'s' * (len(target) != 1)}: {listing(target.names)}.{advice}"
    )
