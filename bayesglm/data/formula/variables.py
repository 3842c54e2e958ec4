"""Every column becomes one of two things: numbers, or integer codes with labels."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.parts import Numbers
from bayesglm.errors import DataError

_FALSE_TRUE = pd.Index([False, True])
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass(frozen=True, eq=False)
class Labels:
    """A column that is not numbers: `codes` point into `levels`, and -1 is missing.

    A "category" has levels in an order that the user chose; other kinds are to be sorted.
    """

    schema = "labels"

    codes: Array
    levels: pd.Index
    kind: Literal["boolean", "text", "category", "time"]
    ordered: bool = False

    def used(self) -> Array:
        """The codes that occur, in increasing order."""
        return np.flatnonzero(np.bincount(self.codes, minlength=len(self.levels)))


Variable: TypeAlias = Numbers | Labels


def read_variable(name: Hashable, column: Any) -> Variable:
    """Read a Series or 1-D array of any dtype. Numbers stay where they are, uncopied."""
    if column.ndim > 1:
        raise _not_single(name)
    if isinstance(column, np.ma.MaskedArray):
        column = pd.Series(column)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = getattr(column, "array", column).codes
        return Labels(codes, dtype.categories, "category", bool(dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return Numbers(np.asarray(column), owner=column)
    if isinstance(dtype, np.dtype) and dtype.kind == "b":
        return Labels(np.asarray(column).astype(np.int8), _FALSE_TRUE, "boolean")
    if dtype.kind == "c":
        raise DataError(f"{name!r} holds complex numbers. Use their real and imaginary parts.")
    if dtype.kind in "fiu":
        return Numbers(pd.Series(column).to_numpy(np.float64, na_value=np.nan))
    return _read_objects(name, column)


def as_labels(variable: Variable) -> Labels:
    """Treat each distinct value as a level."""
    if isinstance(variable, Labels):
        return variable
    codes, levels = pd.factorize(_native(variable.stored()), sort=True)
    return Labels(codes.astype(np.int32), pd.Index(levels), "category")


def as_numbers(variable: Variable) -> Numbers | None:
    """A variable as numbers, Booleans as 0 and 1; None if it holds anything else."""
    if isinstance(variable, Numbers):
        return variable
    if not all(isinstance(level, Real | Decimal) for level in variable.levels):
        return None
    try:
        return Numbers(np.append(variable.levels.to_numpy(np.float64), np.nan)[variable.codes])
    except OverflowError:
        return None


def take(variable: Variable, rows: Selection) -> Variable:
    """A copy of some rows."""
    if isinstance(variable, Numbers):
        return Numbers(variable.stored(rows).copy())
    return replace(variable, codes=variable.codes[rows].copy())


def to_series(variable: Variable) -> pd.Series:
    """What an expression sees: float64, bool, text, times or a Categorical, safe to overwrite."""
    if isinstance(variable, Numbers):
        return pd.Series(variable.floats(), copy=False)
    if variable.kind == "category":
        codes = variable.codes.copy()
        return pd.Series(pd.Categorical.from_codes(codes, variable.levels, variable.ordered))
    return pd.Series(variable.levels.take(variable.codes))


def _not_single(name: Hashable) -> DataError:
    return DataError(f"{name!r} holds lists or other containers. Give each row a single value.")


def _native(values: Array) -> Array:
    """In a type that pandas can hash."""
    return values.astype(np.float64 if values.dtype.kind == "f" else values.dtype.type, copy=False)


def _read_objects(name: Hashable, column: Any) -> Variable:
    plain = isinstance(column.dtype, np.dtype)
    try:
        codes, found = pd.factorize(np.asarray(column) if plain else pd.array(column, copy=False))
    except (TypeError, NotImplementedError):
        raise _not_single(name) from None
    codes = codes.astype(np.int32)
    if found.dtype.kind in "mM":
        return Labels(codes, pd.Index(found), "time")
    values = np.asarray(found, dtype=object)
    content = pd.api.types.infer_dtype(values)
    if content in _TIMES:
        return Labels(codes, pd.Index(values.tolist()), "time")
    if content == "boolean":
        return Labels(np.append(values, -1).astype(np.int8)[codes], _FALSE_TRUE, "boolean")
    labels = Labels(codes, pd.Index(values, dtype=object, tupleize_cols=False), "text")
    return as_numbers(labels) or labels
