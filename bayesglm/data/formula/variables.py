"""Every column becomes one of two things: numbers, or integer codes with labels."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Rational, Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.parts import Numbers
from bayesglm.errors import DataError, DataWarning, warn

# From here on, float64 no longer holds every whole number.
LONG = 2**53
_FALSE_TRUE = pd.Index([False, True])
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass(frozen=True, eq=False)
class Labels:
    """A column that is not numbers: `codes` point into `levels`, and -1 is missing.

    A "category" has levels in an order that the user chose; other kinds are to be sorted. An
    "encoded" column is an Arrow dictionary whose order may be an accident. "long" whole numbers,
    which floats would round, are held here only until their missing rows are left out.
    """

    schema = "labels"

    codes: Array
    levels: pd.Index
    kind: Literal["boolean", "text", "category", "time", "long"]
    ordered: bool = False
    encoded: bool = False

    def used(self) -> Array:
        """The codes that occur, in increasing order."""
        return np.flatnonzero(np.bincount(self.codes, minlength=len(self.levels)))


@dataclass(frozen=True, eq=False)
class Unplaced(Labels):
    """New values of an ordered factor: they can name new groups, but nothing can be computed."""

    reason: str = ""


class _Dates(pd.Series):
    """Python's dates, to which pandas gives no `.dt`."""

    @property
    def dt(self) -> Any:
        return pd.to_datetime(pd.Series(self)).dt


Variable: TypeAlias = Numbers | Labels


def read_variable(name: Hashable, column: Any) -> Variable:
    """Read a Series or 1-D array of any dtype. Numbers stay where they are, uncopied."""
    if column.ndim > 1:
        raise _not_single(name)
    if isinstance(column, np.ma.MaskedArray):
        whole = column.dtype.kind in "iu"
        mask = np.ma.getmaskarray(column)
        column = pd.arrays.IntegerArray(column.data, mask) if whole else pd.Series(column)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = getattr(column, "array", column).codes
        return Labels(codes, dtype.categories, "category", bool(dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        return _read_dictionary(name, column)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return Numbers(np.asarray(getattr(column, "values", column)), owner=column)
    if isinstance(dtype, np.dtype) and dtype.kind == "b":
        return Labels(np.asarray(column).astype(np.int8), _FALSE_TRUE, "boolean")
    if dtype.kind == "c":
        raise DataError(f"{name!r} holds complex numbers. Use their real and imaginary parts.")
    if dtype.kind in "fiu":
        floats = pd.Series(column).to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "f" or not is_long(floats):
            return Numbers(floats)
        codes, levels = pd.factorize(pd.array(column, copy=False))
        return _long(codes, levels.to_numpy(f"{dtype.kind}8"))
    return _read_objects(name, column)


def is_long(values: Array) -> bool:
    """Whether some of the numbers are past the range in which float64 holds every whole one."""
    return bool(((values >= LONG) | (values <= -LONG)).any())


def has_long_integers(values: Array) -> bool:
    """Whether the values are whole numbers that float64 may round, as identifiers often are."""
    return values.dtype.kind in "iuO" and values.itemsize == 8 and is_long(values)


def merged_as_floats(values: Array) -> bool:
    """Whether some that differ would be the same float64."""
    if not has_long_integers(values):
        return False
    distinct = pd.unique(values)
    return len(pd.unique(distinct.astype(np.float64))) < len(distinct)


def as_labels(variable: Variable) -> Labels:
    """Treat each distinct value as a level."""
    if isinstance(variable, Labels):
        return variable
    codes, levels = pd.factorize(_native(variable.stored()), sort=True)
    return Labels(codes.astype(np.int32), pd.Index(levels, dtype=levels.dtype), "category")


def as_numbers(variable: Variable) -> Numbers | None:
    """A variable as numbers, Booleans as 0 and 1; None if it holds anything else."""
    found = exact_numbers(variable)
    return _floats(found) if isinstance(found, Labels) else found


def exact_numbers(variable: Variable) -> Variable | None:
    """As `as_numbers`, but long whole numbers keep every digit."""
    if isinstance(variable, Numbers):
        return variable
    levels = variable.levels
    types = {float} if levels.dtype.kind == "f" else set(map(type, levels.tolist()))
    if not all(issubclass(each, Real | Decimal) for each in types):
        return None
    try:
        floats = levels.to_numpy(np.float64)
    except OverflowError:
        return None
    exact = all(issubclass(each, Rational | Decimal) for each in types)
    if exact and is_long(floats) and np.isfinite(floats).all():
        whole = list(map(int, levels.tolist()))
        if whole == levels.tolist():
            return _long(variable.codes, pd.Index(whole).to_numpy())
    return _floats(variable)


def take(variable: Variable, rows: Selection) -> Variable:
    """A copy of some rows."""
    if isinstance(variable, Numbers):
        return Numbers(variable.stored(rows).copy())
    return replace(variable, codes=variable.codes[rows].copy())


def to_series(variable: Variable) -> pd.Series:
    """What an expression sees: float64, bool, text, times or a Categorical, safe to overwrite."""
    if isinstance(variable, Numbers):
        if merged_as_floats(stored := variable.stored()):
            warn(
                f"A term computes with whole numbers as long as {stored.max()}, and floats do not "
                "tell them all apart. Use identifiers as they are, as in C(id) or (1 | id), or "
                "compute the term as a column first.",
                DataWarning,
            )
        return pd.Series(stored.astype(np.float64), copy=False)
    if isinstance(variable, Unplaced):
        raise DataError(variable.reason)
    if variable.kind == "category":
        codes = variable.codes.copy()
        return pd.Series(pd.Categorical.from_codes(codes, variable.levels, variable.ordered))
    values = variable.levels.take(variable.codes)
    dates = values.dtype == object and len(values) and isinstance(values[0], dt.date)
    return _Dates(values) if dates else pd.Series(values)


def _floats(labels: Labels) -> Numbers:
    return Numbers(np.append(labels.levels.to_numpy(np.float64), np.nan)[labels.codes])


def _long(codes: Array, levels: Array) -> Variable:
    if codes.min(initial=0) >= 0:
        return Numbers(levels[codes])
    return Labels(codes.astype(np.int32), pd.Index(levels, dtype=levels.dtype), "long")


def _not_single(name: Hashable) -> DataError:
    return DataError(f"{name!r} holds lists or other containers. Give each row a single value.")


def _native(values: Array) -> Array:
    """In a type that pandas can hash."""
    odd = values.dtype.kind == "f" and values.itemsize != 4
    return values.astype(np.float64 if odd else values.dtype.type, copy=False)


def _read_dictionary(name: Hashable, column: Any) -> Variable:
    """An order that an encoder may have made, listing values as it met them, is marked.

    Such a column of a pandas frame counts as its values; any other keeps its order.
    """
    declared = pd.array(column, copy=False).__arrow_array__().to_pandas()
    labels = as_labels(read_variable(name, declared))
    as_met = np.array_equal(pd.unique(labels.codes[labels.codes >= 0]), range(len(labels.levels)))
    if labels.ordered or not as_met:
        return labels
    found = _read_objects(name, column) if isinstance(column, pd.Series) else labels
    if isinstance(found, Numbers):
        return found
    return replace(found, encoded=not labels.levels.is_monotonic_increasing)


def _read_objects(name: Hashable, column: Any) -> Variable:
    plain = isinstance(column.dtype, np.dtype)
    try:
        codes, found = pd.factorize(np.asarray(column) if plain else pd.array(column, copy=False))
    except (TypeError, NotImplementedError):
        raise _not_single(name) from None
    codes = codes.astype(np.int32)
    if isinstance(found.dtype, pd.ArrowDtype) and found.dtype.type in (
        pd.Timestamp,
        pd.Timedelta,
        dt.datetime,
        dt.timedelta,
    ):
        found = found.__arrow_array__().to_pandas().array
    if found.dtype.kind in "mM" or isinstance(found.dtype, pd.PeriodDtype):
        return Labels(codes, pd.Index(found), "time")
    values = np.asarray(found, dtype=object)
    content = pd.api.types.infer_dtype(values)
    if content in _TIMES:
        return Labels(codes, pd.Index(values.tolist()), "time")
    if content == "boolean":
        return Labels(np.append(values, -1).astype(np.int8)[codes], _FALSE_TRUE, "boolean")
    labels = Labels(codes, pd.Index(values, dtype=object, tupleize_cols=False), "text")
    return labels if content == "string" else exact_numbers(labels) or labels
