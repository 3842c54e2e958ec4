"""The functions for a response that is seen only in part.

Each gives five columns: the value as recorded, the two ends between which it lies, and the two
outside which it would not have been seen. Every end is included.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.response import LIMITED_FORMS
from bayesglm.data.design.response import OPEN_END as _OPEN
from bayesglm.errors import DataError
from bayesglm.phrases import listing

_COLUMN = r"Q\('((?:[^'\\])*)'\)"


def surv(time: Any, time2: Any = None, event: Any = None) -> Array:
    """`Surv(time, event)`, or `Surv(entry, exit, event)`, with R's names for the arguments."""
    if event is None:
        time2, event = None, True if time2 is None else time2
    exit_, seen = _numbers(time if time2 is None else time2), _events(event)
    # A row outlasts its entry, and its exit if it is censored, which matters for whole numbers.
    entry = -_OPEN if time2 is None else np.nextafter(_numbers(time), _OPEN)
    low = np.where(seen, exit_, np.nextafter(exit_, _OPEN))
    return _joined(exit_, low, np.where(seen, exit_, _OPEN), entry, _OPEN)


def censored(y: Any, lower: Any = None, upper: Any = None) -> Array:
    """A value at or past a limit means "at least that far"."""
    y, (lower, upper) = _numbers(y), _limits(lower, upper)
    low = np.where(y <= lower, -_OPEN, np.minimum(y, upper))
    return _joined(y, low, np.where(y >= upper, _OPEN, np.maximum(y, lower)), -_OPEN, _OPEN)


def interval(low: Any, high: Any) -> Array:
    """A value between two ends. Its middle, or its one finite end, counts as recorded."""
    low, high = _numbers(low), _numbers(high)
    value = np.where(low == -_OPEN, high, np.where(high == _OPEN, low, low / 2 + high / 2))
    if (np.abs(value) == _OPEN).any():
        raise DataError("some rows have no finite end. Drop them.")
    return _joined(value, low, high, -_OPEN, _OPEN)


def truncated(y: Any, lower: Any = None, upper: Any = None) -> Array:
    """A value that would not be in the data if it were past a limit; it may be censored too."""
    nested = np.ndim(y) == 2 and y.shape[1] == 5
    *seen, first, last = (y if nested else _joined(*[_numbers(y)] * 3, -_OPEN, _OPEN)).T
    lower, upper = _limits(lower, upper)
    return _joined(*seen, np.maximum(first, lower), np.minimum(last, upper))


FUNCTIONS = dict(zip(LIMITED_FORMS, (surv, censored, interval, truncated), strict=True))


def form_of(code: str) -> str | None:
    """Which of these functions a response's code calls, if any."""
    name = code.partition("(")[0]
    return name if name in FUNCTIONS else None


def with_open_ends(codes: Iterable[str], variables: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """The variables, where an infinite or missing end of an interval or limit means an open one."""
    found = dict(variables)

    def opened(name: str, end: float, unless: Any = False) -> None:
        if isinstance(variable := variables.get(name), Numbers):
            values = variable.floats()
            absent = (values == end * np.inf) | (np.isnan(values) & ~np.asarray(unless))
            found[name] = (
                Numbers(np.where(absent, end * _OPEN, values)) if absent.any() else variable
            )

    for code in filter(form_of, codes):
        for name, end in ("lower", -1), ("upper", 1):
            for column in re.findall(rf"\b{name}={_COLUMN}[,)]", code):
                opened(column, end, unless=True)
        if ends := re.search(rf"interval\((?:low=)?{_COLUMN}, (?:high=)?{_COLUMN}\)", code):
            pair = [variables.get(name) for name in ends.groups()]
            if all(isinstance(each, Numbers) for each in pair):
                neither = ~np.isfinite([each.floats() for each in pair]).any(axis=0)  # type: ignore[union-attr]
                opened(ends[1], -1, neither)
                opened(ends[2], 1, neither)
    return found


def _numbers(values: Any) -> Array:
    if np.asarray(values).dtype.kind not in "fiub":
        name = getattr(values, "name", None)
        raise DataError(
            f"{'an argument' if name is None else repr(name)} must hold numbers. For dates, "
            "compute a duration first, as in (end - start).dt.days."
        )
    return np.clip(np.asarray(values, float), -_OPEN, _OPEN)


def _limits(lower: Any, upper: Any) -> tuple[Array, Array]:
    if lower is None and upper is None:
        raise DataError("there is no limit. Give lower=, upper= or both.")
    lower, upper = (
        _numbers(end if x is None else x) for x, end in [(lower, -_OPEN), (upper, _OPEN)]
    )
    if np.any(lower >= upper):
        raise DataError("lower must be less than upper.")
    return lower, upper


def _events(event: Any) -> Array:
    values = np.asarray(event)
    found = sorted(pd.unique(values.ravel()).tolist())
    if set(found) <= {0, 1}:
        return values == 1
    example = 2 if set(found) <= {1, 2} else found[-1]
    example = int(example) if isinstance(example, float) and example % 1 == 0 else example
    raise DataError(
        f"the event must be 0/1 or Boolean, but holds {listing(found)}. Say which value is the "
        f"event, as in Surv(time, status == {example!r})."
    )


def _joined(*columns: Any) -> Array:
    return np.column_stack(np.broadcast_arrays(*columns))
