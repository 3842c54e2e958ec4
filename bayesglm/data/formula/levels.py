"""The levels of a factor: which there are, in what order, and each row's place among them."""

from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from patsy.util import SortAnythingKey

from bayesglm.arrays import Array
from bayesglm.data.formula.spelling import folded, spelled_out
from bayesglm.data.formula.times import TIME_TYPES
from bayesglm.data.formula.variables import Labels
from bayesglm.errors import DataError, DataWarning, warn
from bayesglm.phrases import listing

# The new values that are compared with the known levels' spellings.
_COMPARED = 10_000


def sorted_levels(labels: Labels) -> tuple[Any, ...]:
    """The levels that occur, in their declared order or else sorted. A Boolean has both."""
    if labels.kind == "boolean":
        return False, True
    used = labels.levels[labels.used()]
    if labels.kind == "category":
        return plain_levels(used.tolist())
    if used.dtype != object:
        return plain_levels(used.sort_values().tolist())
    levels = used.tolist()
    levels.sort(
        key=None
        if len({*map(type, levels)}) == 1 and isinstance(levels[0], str)
        else SortAnythingKey
    )
    return plain_levels(levels)


def plain_levels(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Python's own scalars, with whole numbers as integers however they were stored."""
    plain = tuple(levels)
    if any(issubclass(each, np.generic) for each in set(map(type, plain))):
        plain = tuple(map(_plain, plain))
    if all(isinstance(level, float) and level.is_integer() for level in plain):
        return tuple(map(int, plain))
    return plain


def positions(values: pd.Index, levels: tuple[Any, ...]) -> Array:
    """Each value's position in `levels`, or -1."""
    found = values.tolist()
    position = dict(zip(levels, range(len(levels)), strict=True))
    lookup = np.fromiter(map(position.get, found, repeat(-1)), np.int32, len(found))
    if values.dtype.kind == "f" and (lookup < 0).any() and set(map(type, levels)) <= {int, float}:
        _match_single_precision(values.to_numpy(np.float64), np.array(levels, float), lookup)
    return lookup


def open_codes(name: str, labels: Labels, levels: tuple[Any, ...]) -> Array:
    """Each row's position in `levels`, which are extended by any that are new."""
    _warn_of_rounding(name, labels)
    lookup, used = positions(labels.levels, levels), labels.used()
    new = used[lookup[used] < 0]
    lookup[new] = len(levels) + np.arange(len(new))
    unseen = labels.levels[new[:_COMPARED]].tolist()
    if alike := _lookalike(unseen, levels):
        value, level = spelled_out(alike)
        warn(
            f"{name!r} has the value {value}, which is predicted as a new group although it "
            f"looks like the known level {level}.",
            DataWarning,
        )
    elif unseen and isinstance(levels[0], TIME_TYPES) and _sort(unseen[0]) != _sort(levels[0]):
        warn(
            f"{name!r} has the value {unseen[0]!r}, which is predicted as a new group: the known "
            f"levels are dates or times of another type, such as {levels[0]!r}.",
            DataWarning,
        )
    return lookup[labels.codes]


def codes_among(name: str, labels: Labels, levels: tuple[Any, ...]) -> Array:
    """Each row's position in `levels`, matched by label."""
    _warn_of_rounding(name, labels)
    codes = positions(labels.levels, levels)[labels.codes]
    if codes.min(initial=0) < 0:
        unseen = plain_levels(labels.levels[np.unique(labels.codes[codes < 0])].tolist())
        raise DataError(unseen_levels(name, list(unseen), levels))
    return codes


def unseen_levels(name: Hashable, unseen: list[Any], known: tuple[Any, ...]) -> str:
    """Say that some values are not levels of a factor."""
    alike = _lookalike(unseen[:_COMPARED], known)
    return (
        f"{name!r} has values that are not among its levels: {listing(unseen)}. The known levels "
        f"are {listing(known, 20)}."
    ) + (f" These two only look alike: {' and '.join(spelled_out(alike))}." if alike else "")


def _plain(level: Any) -> Any:
    if isinstance(level, np.datetime64 | np.timedelta64):
        return pd.Index([level])[0]  # item() would turn nanoseconds into an integer
    return level.item() if isinstance(level, np.generic) else level


def _match_single_precision(values: Array, levels: Array, lookup: Array) -> None:
    """Let 0.1 as float32 meet 0.1 as float64, which it does not equal."""
    with np.errstate(over="ignore"):
        short, rounded = values.astype(np.float32), pd.Index(levels.astype(np.float32))
    if rounded.is_unique:
        at = rounded.get_indexer(short)
        single = (short == values) | (rounded.to_numpy() == levels)[at]
        fraction = (values % 1 != 0) & (levels[at] % 1 != 0)
        np.copyto(lookup, at, "unsafe", (lookup < 0) & single & fraction)


def _warn_of_rounding(name: str, labels: Labels) -> None:
    if labels.levels.dtype.kind != "f" or not len(labels.levels):
        return
    values = labels.levels.to_numpy()
    if np.spacing(largest := np.abs(values).max()) > 1:
        warn(
            f"{name!r} holds identifiers as floats, such as {largest:.0f}, which is too long for "
            f"{values.dtype} to keep every digit: different ones may have been merged. Read the "
            "column as text, or with dtype='Int64'.",
            DataWarning,
        )


def _sort(time: Any) -> tuple[Any, ...]:
    """What two times must share in order to be equal."""
    return type(time), getattr(time, "freq", None), getattr(time, "tzinfo", None) is None


def _lookalike(unseen: list[Any], levels: tuple[Any, ...]) -> tuple[Any, Any] | None:
    """A new value, and the known level that it may be another spelling of."""
    types = {*map(type, unseen), *map(type, levels)} if unseen else set()
    if types <= {int, float} or (len(types) == 1 and isinstance(unseen[0], TIME_TYPES)):
        return None
    new = dict(zip(_loosely(unseen), unseen, strict=True))
    known = _loosely(levels)
    shared = next(filter(new.__contains__, known), None)
    return None if shared is None else (new[shared], levels[known.index(shared)])


def _loosely(levels: Iterable[Any]) -> list[str]:
    """Also without the zeros that come and go when numbers and dates become text."""
    whole = "\0".join(folded(list(map(str, levels)))) + "\0"
    whole = whole.replace(" 00:00:00\0", "\0").replace(".0\0", "\0")
    return list(map(str.lstrip, whole.split("\0")[:-1], repeat("0")))
