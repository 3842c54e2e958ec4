"""Dates and durations in new data take the type, unit and zone that they had in the fit."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Hashable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from bayesglm.errors import DataError, DataWarning, warn
from bayesglm.phrases import listing

TIME_TYPES = dt.date, dt.time, dt.timedelta, pd.Period


def zone_name(zone: Any) -> str | None:
    """The IANA name of a zone of zoneinfo, pytz or dateutil, which knows one only by its file."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    name = getattr(zone, "_filename", "")
    if type(zone).__name__ == "tzlocal":
        name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if os.path.isabs(name) and "zoneinfo/" not in name:
        name = os.path.realpath(name)
    try:
        return ZoneInfo(name.rpartition("zoneinfo/")[2]).key
    except (ValueError, KeyError, OSError):
        return None


def specimen(times: pd.Index) -> pd.Index | None:
    """One value of the same type, unit and zone, which tells nothing of the data."""
    if isinstance(times, pd.PeriodIndex):
        return pd.period_range("2000", periods=1, freq=times.freq)
    if isinstance(times, pd.TimedeltaIndex):
        return pd.TimedeltaIndex([0]).as_unit(times.unit)
    if isinstance(times, pd.DatetimeIndex):
        # By its name, the zone stays the same on another machine.
        return pd.DatetimeIndex(["2000"], tz=zone_name(times.tz) or times.tz).as_unit(times.unit)
    first = {dt.date: dt.date(2000, 1, 1), dt.time: dt.time()}.get(type(next(iter(times), None)))
    return None if first is None else pd.Index([first], dtype=times.dtype)


def times_like(column: Hashable, values: pd.Index, like: pd.Index) -> pd.Index:
    """`values` as the times that `like` holds. Text is read only where it has one meaning."""
    if values.dtype.kind in "fiub" or (values.dtype == like.dtype and like.dtype != object):
        return values
    texts = [value for value in values.tolist() if isinstance(value, str)]
    if not all(re.search(r"\d", text) for text in texts):
        return values  # a word, such as the name of a new group
    try:
        return _converted(column, values, texts, like)
    except (ValueError, TypeError, OverflowError):
        parser = "to_timedelta" if isinstance(like, pd.TimedeltaIndex) else "to_datetime"
        raise DataError(
            f"{column!r} held dates or times ({type(like[0]).__name__}) when the model was built, "
            f"but the new data have {listing(values[:3].tolist())}. Convert the column with "
            f"pandas.{parser}."
        ) from None


def _converted(column: Hashable, values: pd.Index, texts: list[str], like: pd.Index) -> pd.Index:
    if isinstance(like[0], dt.time):
        return pd.Index([dt.time.fromisoformat(str(value)) for value in values])
    if isinstance(like, pd.TimedeltaIndex):
        _require(r".*[:A-Za-z]", texts)  # a bare number has no unit
        return _in_unit(column, pd.to_timedelta(values), like.unit)
    _require(r"\s*\d{4}", texts)  # with the year first, day and month cannot be swapped
    if isinstance(like, pd.PeriodIndex) and (texts or isinstance(values, pd.PeriodIndex)):
        return pd.PeriodIndex(values, freq=like.freq) if texts else values
    if isinstance(values, pd.PeriodIndex):
        values = values.to_timestamp()
    zoned = values.dtype == object and all(pd.Timestamp(value).tz for value in values)
    zone = getattr(like, "tz", None)
    times = pd.to_datetime(
        values.astype(object) if texts or values.dtype.kind != "M" else values,
        format="ISO8601",
        utc=zoned and zone is not None,
    )
    times = _in_zone(column, pd.DatetimeIndex(times), zone)
    if isinstance(like, pd.PeriodIndex):
        return times.to_period(like.freq)
    if isinstance(like, pd.DatetimeIndex):
        return _in_unit(column, times, like.unit)
    return pd.Index(times.date, dtype=like.dtype) if times.is_normalized else times


def _require(pattern: str, texts: list[str]) -> None:
    if not all(re.match(pattern, text) for text in texts):
        raise ValueError("ambiguous text")


def _in_zone(column: Hashable, times: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    if (times.tz is None) == (zone is None):
        return times if zone is None else times.tz_convert(zone)
    had, has = ("no time zone" if z is None else f"the time zone {z}" for z in (zone, times.tz))
    warn(
        f"{column!r} had {had} when the model was built, but has {has} in the new data. Its clock "
        "times are taken as they read; to say otherwise, use .dt.tz_localize or .dt.tz_convert.",
        DataWarning,
    )
    return times.tz_localize(zone, np.ones(len(times), bool), "shift_forward")


def _in_unit(column: Hashable, times: Any, unit: str) -> pd.Index:
    """A term such as `day.astype("int64")` counts in the unit."""
    found = times.as_unit(unit)
    if (found != times).any():
        warn(
            f"{column!r} was held in the unit {unit!r} when the model was built, so the finer "
            "times of the new data are cut to it.",
            DataWarning,
        )
    return found
