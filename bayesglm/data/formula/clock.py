"""The even grid on which the times of an `ar1()` term lie."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.formula.variables import Labels
from bayesglm.errors import DataError, DataWarning, warn

# A time may miss the grid by this share of a step, as 0.083 misses a twelfth.
_SLACK = 0.02
# If most neighbours are more steps apart, the step is an accident of how times were recorded.
_MOST_MEDIAN_GAP = 30
_MOST_STEPS = 2**40


@dataclass(frozen=True, eq=False)
class Clock:
    """Times as whole numbers of steps from the first.

    Attributes
    ----------
    scale : {"number", "period", "month", "day", "instant"}
        What is counted. Months and days differ in length, so they are read off the calendar.
    first : Index
        The first time alone.
    step : float
        In the units of `scale`.
    steps : ndarray of int
        Of the times that it was made from.
    """

    scale: str
    first: pd.Index
    step: float
    steps: Array

    @classmethod
    def of(cls, name: str, levels: tuple[Any, ...]) -> Clock:
        """The longest step that reaches every one of some distinct times."""
        times = _as_times(name, pd.Index(levels, tupleize_cols=False))
        scale = _scale(times)
        elapsed = _elapsed(scale, times, times[:1])
        gaps = np.diff(elapsed)
        if (gaps <= 0).any():
            raise DataError(f"The categories of {name!r} are not in order of time. Sort them.")
        whole = times.dtype.kind in "iu"
        step = np.gcd.reduce(gaps) if whole else gaps.min()
        counts = np.round(gaps / step)
        steps = np.r_[0, counts.cumsum()]
        step = elapsed[-1] / steps[-1]
        off = np.abs(elapsed / step - steps).max() > _SLACK
        if off or np.median(counts) > _MOST_MEDIAN_GAP or steps[-1] > _MOST_STEPS:
            raise DataError(
                f"ar1() needs whole numbers or evenly spaced times, with or without gaps, but "
                f"those of {name!r} are irregular. Round them to a common step or, with the times "
                "as numbers, use gp(t, kernel='matern12'), which is the same process in "
                "continuous time."
            )
        return cls(scale, times[:1], float(step), steps.astype(np.int64))

    def codes(self, name: str, labels: Labels) -> Array:
        """Each row's position among the known times, or else a code that holds its step."""
        used = labels.used()
        times = _as_times(name, labels.levels[used])
        if type(times) is not type(self.first):
            raise DataError(f"{name!r} held times such as {self.first[0]}, not {times[0]}.")
        exact = _elapsed(self.scale, times, self.first) / self.step
        steps = np.round(exact).clip(-_MOST_STEPS, _MOST_STEPS).astype(np.int64)
        if (off := np.abs(exact - np.round(exact)) > _SLACK).any():
            warn(
                f"{name!r} has values between the steps of ar1(), such as {times[off][0]}. Each "
                "gets the effect of the nearest step.",
                DataWarning,
            )
        known = pd.Index(self.steps).get_indexer(steps)
        lookup = np.zeros(len(labels.levels), np.int64)
        lookup[used] = np.where(known < 0, len(self.steps) + 2 * np.abs(steps) + (steps < 0), known)
        return lookup[labels.codes]


def steps_of(codes: Array, known: Array) -> Array:
    """The inverse of `Clock.codes`, given the steps of the `known` times."""
    size, negative = np.divmod(codes - len(known), 2)
    return np.where(size < 0, known.take(codes, mode="clip"), size * (1 - 2 * negative))


def _as_times(name: str, values: pd.Index) -> pd.Index:
    if isinstance(values[0], dt.date):
        return pd.DatetimeIndex(values)
    values = values.infer_objects()
    if values.dtype.kind not in "iufm" and not isinstance(values, pd.PeriodIndex):
        raise DataError(
            f"ar1() needs numbers or dates, but {name!r} has values such as {values[0]!r}. Convert "
            "the column, as with pandas.to_datetime."
        )
    return values


def _scale(times: pd.Index) -> str:
    if isinstance(times, pd.DatetimeIndex):
        local = times.tz_localize(None)
        if (local - local.normalize()).nunique() > 1:
            return "instant"
        return "month" if local.day.nunique() == 1 or local.is_month_end.all() else "day"
    if isinstance(times, pd.PeriodIndex):
        return "period"
    return "instant" if isinstance(times, pd.TimedeltaIndex) else "number"


def _elapsed(scale: str, times: Any, first: Any) -> Array:
    if scale == "number":
        return np.asarray(times) - first.tolist()[0] * np.ones(1, np.int64)
    if scale == "period":
        return times.asfreq(first.freq).asi8 - first.asi8
    if scale == "month":
        return np.asarray(12 * (times.year - first[0].year) + times.month - first[0].month)
    if scale == "day":
        times, first = times.tz_localize(None), first.tz_localize(None)
    return np.asarray((times - first[0]) / pd.Timedelta(seconds=1))
