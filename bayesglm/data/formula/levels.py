"""The levels of a factor: which there are, in what order, and each row's place among them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from patsy.util import SortAnythingKey

from bayesglm.arrays import Array
from bayesglm.data.formula.kinds import unseen_levels
from bayesglm.data.formula.variables import Labels
from bayesglm.errors import DataError, DataWarning, warn


def sorted_levels(labels: Labels) -> tuple[Any, ...]:
    """The levels that occur, in their declared order or else sorted. A Boolean has both."""
    if labels.kind == "boolean":
        return False, True
    levels = labels.levels.to_numpy(object)[labels.used()].tolist()
    if labels.kind != "category":
        levels.sort(key=None if all(type(level) is str for level in levels) else SortAnythingKey)
    return plain_levels(levels)


def plain_levels(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Python's own scalars, with whole numbers as integers however they were stored."""
    plain = [level.item() if isinstance(level, np.generic) else level for level in levels]
    if all(isinstance(level, float) and level.is_integer() for level in plain):
        return tuple(map(int, plain))
    return tuple(plain)


def open_codes(name: str, labels: Labels, levels: tuple[Any, ...]) -> Array:
    """Each row's position in `levels`, which are extended by any that are new."""
    known, present = set(levels), labels.levels[labels.used()].tolist()
    unseen = [level for level in present if level not in known]
    spelled = {_loosely(level): level for level in levels} if unseen else {}
    if alike := [level for level in unseen if _loosely(level) in spelled]:
        warn(
            f"{name!r} has the value {alike[0]!r}, which is predicted as a new group although it "
            f"looks like the known level {spelled[_loosely(alike[0])]!r}.",
            DataWarning,
        )
    return codes_among(name, labels, (*levels, *unseen))


def _loosely(level: Any) -> str:
    return str(level).strip().casefold().removesuffix(".0").lstrip("0")


def codes_among(name: str, labels: Labels, levels: tuple[Any, ...]) -> Array:
    """Each row's position in `levels`, matched by label."""
    position = {level: at for at, level in enumerate(levels)}
    found = labels.levels.tolist()
    lookup = np.array([position.get(level, -1) for level in found], np.int32)
    codes = lookup[labels.codes]
    if codes.min(initial=0) < 0:
        unseen = plain_levels(found[at] for at in np.unique(labels.codes[codes < 0]))
        raise DataError(unseen_levels(name, list(unseen), levels))
    return codes
