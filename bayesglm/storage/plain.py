"""How the values of Python, NumPy, SciPy and pandas come apart, and go together again."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.formula.times import zone_name
from bayesglm.errors import InputError


class Form(NamedTuple):
    """A type, the parts of one of its values, and how to build the value from them."""

    kind: Any
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _held(values: Any) -> Any:
    """Values that the file really holds: a range would let a few bytes fill the memory."""
    if not isinstance(values, list | tuple | np.ndarray):
        raise ValueError(f"a {type(values).__name__} stands in place of values")
    return list(values) if isinstance(values, tuple) else values


def _zone(zone: Any) -> str | float | None:
    """A time zone's name, or else its offset in seconds."""
    if zone is None:
        return None
    name = zone_name(zone)
    if not name and zone.utcoffset(None) is None:
        raise InputError(
            f"The time zone {zone!r} has no name, so it cannot be saved. Convert the times to a "
            "named zone, as in .tz_convert('Europe/Paris')."
        )
    return name or zone.utcoffset(None).total_seconds()


def _in_zone(utc: Any, zone: str | float | None) -> Any:
    if zone is None:
        return utc
    # Only a known zone's name reaches pandas, which then picks its own class of zone.
    found = ZoneInfo(zone).key if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
    return utc.tz_localize("UTC").tz_convert(found)


def _time_parts(index: pd.DatetimeIndex) -> tuple[Any, ...]:
    step = None
    with suppress(ValueError):  # not every frequency, or user's calendar, has a name
        if pd.tseries.frequencies.to_offset(index.freqstr) == index.freq:
            step = index.freqstr
    utc = index if index.tz is None else index.tz_convert(None)
    return utc.to_numpy(), _zone(index.tz), step, index.name


def _times(utc: Any, zone: Any, step: str | None, name: Any) -> pd.Index:
    index = pd.DatetimeIndex(_in_zone(pd.DatetimeIndex(_held(utc)), zone), name=name)
    with suppress(ValueError):  # the names and rules of frequencies change with pandas
        index = pd.DatetimeIndex(index, freq=step)
    return index


def _periods(ordinals: Any, step: str, name: Any) -> pd.Index:
    return pd.PeriodIndex.from_ordinals(_held(ordinals), freq=step, name=name)


def _intervals(left: pd.Index, right: pd.Index, closed: Any, name: Any) -> pd.Index:
    if isinstance(left, pd.RangeIndex) or isinstance(right, pd.RangeIndex):
        raise ValueError("a range stands in place of values")
    return pd.IntervalIndex.from_arrays(left, right, closed, name)


def _index_parts(index: pd.Index) -> tuple[Any, ...]:
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return index.to_numpy(), str(index.dtype), index.name
    dtype = "object"  # for a type that its name does not bring back, such as Arrow's decimals
    with suppress(TypeError, ValueError, NotImplementedError):
        dtype = str(_index(index[:1].tolist(), str(index.dtype), None).dtype)
    return index.tolist(), dtype, index.name


def _index(values: Any, dtype: str, name: Any) -> pd.Index:
    if re.search(r"\d{4}|,\s*\d|^[\d(]", dtype):
        raise ValueError(f"an index has the type {dtype}")
    return pd.Index(_held(values), dtype=dtype, name=name, tupleize_cols=False)


def _multi_parts(index: pd.MultiIndex) -> tuple[Any, ...]:
    used = index.remove_unused_levels()
    return list(used.levels), list(used.codes), list(used.names)


def _multi(levels: list[Any], codes: list[Array], names: list[Any]) -> pd.MultiIndex:
    for level, each in zip(levels, codes, strict=True):
        if len(level) > len(_held(each)):
            raise ValueError("an index has more levels than rows")
    return pd.MultiIndex(list(levels), list(codes), names=list(names))


def _csr(data: Any, indices: Any, pointers: Any, shape: tuple[int, int]) -> sparse.csr_array:
    matrix = sparse.csr_array((_held(data), _held(indices), _held(pointers)), shape)
    matrix.check_format(full_check=True)  # compiled code trusts the indices
    return matrix


def _objects(items: list[Any], shape: tuple[int, ...]) -> Any:
    return np.fromiter(_held(items), object, len(items)).reshape(shape)


def _text(value: Any) -> tuple[str]:
    return (str(value),)


def _ends(value: range | slice | pd.RangeIndex) -> tuple[Any, ...]:
    return value.start, value.stop, value.step


# The first form that fits is used, so each type comes before its bases.
FORMS: dict[str, Form] = {
    "list": Form(list, lambda items: (items,), _held),
    "dict": Form(
        Mapping,
        lambda mapping: (list(mapping), list(mapping.values())),
        lambda keys, values: dict(zip(_held(keys), values, strict=True)),
    ),
    "set": Form(set, list, lambda *items: set(items)),
    "frozenset": Form(frozenset, list, lambda *items: frozenset(items)),
    "slice": Form(slice, _ends, slice),
    "range": Form(range, _ends, range),
    "scalar": Form(
        np.generic,
        lambda x: (x.dtype.str, x.tobytes()),
        lambda dtype, raw: np.frombuffer(raw, dtype)[0] if raw else np.str_(),
    ),
    "float": Form(float, _text, float),
    "complex": Form(complex, _text, complex),
    "bytes": Form(bytes, lambda raw: (raw.hex(),), bytes.fromhex),
    "decimal": Form(Decimal, _text, Decimal),
    "fraction": Form(Fraction, Fraction.as_integer_ratio, lambda a, b: Fraction(a, b)),
    "uuid": Form(UUID, _text, UUID),
    "na": Form(type(pd.NA), lambda _: (), lambda: pd.NA),
    "nat": Form(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "timestamp": Form(
        pd.Timestamp,
        lambda time: (time.to_datetime64(), _zone(time.tz)),
        lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    ),
    "datetime": Form(dt.datetime, lambda time: (pd.Timestamp(time),), pd.Timestamp.to_pydatetime),
    "date": Form(dt.date, _text, dt.date.fromisoformat),
    "time": Form(dt.time, _text, dt.time.fromisoformat),
    "duration": Form(pd.Timedelta, lambda span: (span.to_timedelta64(),), pd.Timedelta),
    "timedelta": Form(dt.timedelta, lambda x: (x.days, x.seconds, x.microseconds), dt.timedelta),
    "period": Form(
        pd.Period,
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    ),
    "interval": Form(pd.Interval, lambda x: (x.left, x.right, x.closed), pd.Interval),
    "objects": Form(np.ndarray, lambda x: (x.ravel().tolist(), x.shape), _objects),
    "csr": Form(sparse.csr_array, lambda x: (x.data, x.indices, x.indptr, x.shape), _csr),
    "range_index": Form(
        pd.RangeIndex,
        lambda index: (*_ends(index), index.name),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi_index": Form(pd.MultiIndex, _multi_parts, _multi),
    "category_index": Form(
        pd.CategoricalIndex,
        lambda index: (index.codes, index.categories, index.ordered, index.name),
        lambda codes, levels, ordered, name: pd.CategoricalIndex(
            pd.Categorical.from_codes(_held(codes), levels, ordered), name=name
        ),
    ),
    "time_index": Form(pd.DatetimeIndex, _time_parts, _times),
    "period_index": Form(pd.PeriodIndex, lambda x: (x.asi8, x.freqstr, x.name), _periods),
    "interval_index": Form(
        pd.IntervalIndex, lambda x: (x.left, x.right, x.closed, x.name), _intervals
    ),
    "index": Form(pd.Index, _index_parts, _index),
    "series": Form(
        pd.Series, lambda x: (x.to_numpy(), x.index), lambda x, at: pd.Series(_held(x), at)
    ),
    "frame": Form(
        pd.DataFrame,
        lambda x: (x.to_numpy(), x.index, x.columns),
        lambda x, index, columns: pd.DataFrame(_held(x), index, columns),
    ),
}
