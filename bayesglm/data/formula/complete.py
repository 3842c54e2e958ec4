"""The one place where rows with missing values are found and left out."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers, side_by_side
from bayesglm.data.design.threads import in_order
from bayesglm.data.formula.messages import which_rows
from bayesglm.data.formula.variables import Labels, Variable, exact_numbers, take
from bayesglm.errors import DataError, InputError

# Up to this many values (50 MB) are copied, so that later edits to the user's data change nothing.
_COPIED_VALUES = 6_250_000
_SCANNED_ROWS = 131_072


@dataclass(frozen=True)
class Argument:
    """The key of a vector that was passed to a call, and so has no column's name."""

    schema = "argument"

    name: str

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return repr(self.name)


@dataclass(frozen=True, eq=False)
class CompleteRows:
    """The variables in use, without the rows in which any of them is missing."""

    variables: Mapping[Hashable, Variable]
    input_index: pd.Index
    index: pd.Index
    kept: Array | None
    missing: Mapping[str, int]


def complete_rows(
    variables: Mapping[Hashable, Variable], index: pd.Index, missing: str | None = None
) -> CompleteRows:
    """Leave out incomplete rows. `missing` is the user's rule, or None for new data."""
    if missing is not None:
        check_missing(missing)
    suspects = _suspects(variables, len(index))
    counts: dict[str, int] = {}
    dropped: Any = False
    for name, variable in suspects.items():
        absent = variable.codes < 0 if isinstance(variable, Labels) else np.isnan(variable.values)
        if not absent.any():
            continue
        if missing == "raise":
            raise DataError(
                f"{name!r} is missing in {which_rows(index, absent)}. Fill in the values, or pass "
                "missing='drop' to leave those rows out."
            )
        counts[str(name)] = int(absent.sum())
        dropped = dropped | absent
    for name, variable in suspects.items():
        if isinstance(variable, Numbers):
            _refuse_infinite(name, np.isinf(variable.values) & np.logical_not(dropped), index)
    kept = np.flatnonzero(~dropped) if counts else None
    kept_index = index if kept is None else index[kept]
    if missing is not None and not len(kept_index):
        raise DataError(no_rows(counts, len(index)))
    small = len(index) * len(variables) <= _COPIED_VALUES
    complete = {name: _keep(variable, kept, small) for name, variable in variables.items()}
    return CompleteRows(complete, index, kept_index, kept, counts)


def check_missing(missing: Any) -> None:
    """Refuse an unknown rule for missing values."""
    if str(missing) not in ("drop", "raise"):
        raise InputError(f"missing must be 'drop' or 'raise', not {missing!r}.")


def _suspects(variables: Mapping[Hashable, Variable], n_rows: int) -> dict[Hashable, Variable]:
    """The variables that may hold NaN or infinity, found without a mask for each."""
    floats = {
        name: variable
        for name, variable in variables.items()
        if isinstance(variable, Numbers) and variable.values.dtype.kind == "f"
    }
    panels = list(floats.values())
    if n_rows > _SCANNED_ROWS:
        panels = side_by_side(panels)

    def sums(start: int) -> Array:
        rows = slice(start, start + _SCANNED_ROWS)
        return np.hstack([panel.stored(rows).sum(axis=-1) for panel in panels])

    flagged = set()
    if floats and n_rows:
        with np.errstate(over="ignore", invalid="ignore"):
            finite = np.isfinite(sum(in_order(sums, range(0, n_rows, _SCANNED_ROWS))))
        flagged = {name for name, fine in zip(floats, finite, strict=True) if not fine}
    return {
        name: variable
        for name, variable in variables.items()
        if name in flagged or (isinstance(variable, Labels) and variable.codes.min(initial=0) < 0)
    }


def _keep(variable: Variable, kept: Array | None, small: bool) -> Variable:
    if isinstance(variable, Numbers) and not small:
        return replace(variable, kept=kept)
    taken = take(variable, slice(None) if kept is None else kept)
    long = isinstance(taken, Labels) and taken.kind == "long"
    return (exact_numbers(taken) or taken) if long else taken


def _refuse_infinite(name: Hashable, infinite: Array, index: pd.Index) -> None:
    if infinite.any():
        raise DataError(
            f"{name!r} is infinite in {which_rows(index, infinite)}. Correct the values, or "
            "replace them with NaN to leave those rows out."
        )


def no_rows(counts: Mapping[str, int], n_rows: int) -> str:
    """Say why none of `n_rows` rows is complete."""
    if not n_rows:
        return "The data have no rows."
    worst = sorted(counts, key=counts.__getitem__, reverse=True)[:5]
    causes = ", ".join(f"{name!r} is missing in {counts[name]:,}" for name in worst)
    return f"No rows are left: of {n_rows:,} rows, {causes}. Fill in or leave out the column."
