"""Levels of a factor, or cells of an interaction, with no events or nothing but events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.notes.subspace import informative

if TYPE_CHECKING:
    from bayesglm.model import GLM

_MOST_LISTED = 5


@dataclass(frozen=True, eq=False)
class PureLevels:
    """Levels of one term whose rows all have the same extreme outcome.

    Attributes
    ----------
    term : str or None
        None where that is true of the whole response.
    levels : tuple of str
    outcome : str
        Such as "no events".
    rows : ndarray of bool
    """

    term: str | None
    levels: tuple[str, ...]
    outcome: str
    rows: Array

    def __str__(self) -> str:
        count = int(self.rows.sum())
        extent = f"{self.outcome} in {count:,} row{'s' * (count != 1)}"
        if self.term is None:
            return f"The response has {extent}"
        listed = ", ".join(self.levels[:_MOST_LISTED])
        if len(self.levels) > _MOST_LISTED:
            listed += f" and {len(self.levels) - _MOST_LISTED:,} more"
        if len(self.levels) == 1:
            return f"Level {listed} of {self.term!r} has {extent}"
        return f"Levels {listed} of {self.term!r} have {extent}"


def pure_levels(model: GLM) -> list[PureLevels]:
    """Those that the model can push to infinity without disturbing any other row."""
    observed = model.rows.observed
    assert observed.y is not None
    if model.family.mean_labels != ("",):
        return []
    counts = informative(observed, model.rows.n_rows)
    side = model.family.boundary(observed.y, observed.size)
    outcomes = {-1: "no events" if model.family.discrete else "only zeros", 1: "only events"}
    if model.reader.columns[0].intercept is not None:
        for sign, outcome in outcomes.items():
            if (side[counts] == sign).all():
                return [PureLevels(None, (), outcome, counts)]
    found: list[PureLevels] = []
    unexplained = counts.copy()
    for term, variables, capacity in _terms(model):
        if (cells := _cells(data := model.table.select(variables), capacity)) is None:
            continue
        for sign, outcome in outcomes.items():
            others = np.bincount(cells, counts & (side != sign))
            pure = np.flatnonzero((others == 0) & (np.bincount(cells, unexplained) > 0))
            if len(pure):
                rows = np.isin(cells, pure) & counts
                members = np.flatnonzero(rows)
                first = members[np.unique(cells[members], return_index=True)[1]]
                values = data.iloc[first].itertuples(index=False)
                found.append(PureLevels(term, tuple(sorted(map(_label, values))), outcome, rows))
                unexplained &= ~rows
    return found


def _terms(model: GLM) -> list[tuple[str, tuple[str, ...], int]]:
    """Each term, its variables, and how many cells of those the model can fit separately."""
    columns = model.reader.columns[0]
    terms = {term: place for term, place in columns.terms.items() if term not in columns.pools}
    behind = {term: model.reader.variables.get(term, ()) for term in terms}
    widths: dict[frozenset[str], int] = {}
    for term, place in terms.items():
        key = frozenset(behind[term])
        widths[key] = widths.get(key, 0) + place.stop - place.start
    found = []
    for term, variables in sorted(behind.items(), key=lambda item: len(item[1])):
        key = frozenset(variables)
        if key and model.reader.formula is not None:
            within = widths if len(key) > 1 else (key, frozenset[str]())
            found.append((term, variables, sum(widths.get(k, 0) for k in within if k <= key)))
    return found


def _cells(data: pd.DataFrame, capacity: int) -> Array | None:
    """A code for each row's combination of values; None if there are more than `capacity`."""
    for part in data.iloc[: 20 * capacity], data:
        codes = np.zeros(len(part), np.int64)
        for name in part:
            own, values = pd.factorize(part[name])
            codes, cells = pd.factorize(codes * len(values) + own)
            if len(cells) > capacity:
                return None
    return codes


def _label(values: tuple[Any, ...]) -> str:
    shown = [
        repr(value) if isinstance(value, str) else str(value).removesuffix(".0") for value in values
    ]
    return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"
