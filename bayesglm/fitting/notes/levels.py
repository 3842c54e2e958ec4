"""Levels of a factor, or cells of an interaction, with no events or nothing but events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.fitting.coded import CodedModel
from bayesglm.fitting.notes.subspace import informative

_MOST_LISTED = 5

# Some cells, with a row of variables' values for each, and their counts, with a column for each.
_Tally = tuple[pd.DataFrame, Array]


@dataclass(frozen=True, eq=False)
class PureLevels:
    """Levels of one term whose rows all have the same extreme outcome.

    Attributes
    ----------
    term : str or None
        None where that is true of the whole response.
    variables : tuple of str
    cells : DataFrame
        The values that the variables have in each level.
    outcome : str
        Such as "no events".
    count : int
        The number of rows.
    """

    term: str | None
    variables: tuple[str, ...]
    cells: pd.DataFrame
    outcome: str
    count: int

    def __str__(self) -> str:
        count, levels = self.count, self.cells
        extent = f"{self.outcome} in {count:,} row{'s' * (count != 1)}"
        if self.term is None:
            return f"The response has {extent}"
        shown = levels.sort_values(list(levels))[:_MOST_LISTED].itertuples(index=False, name=None)
        listed = ", ".join(map(_label, shown))
        if len(levels) > _MOST_LISTED:
            listed += f" and {len(levels) - _MOST_LISTED:,} more"
        if len(levels) == 1:
            return f"Level {listed} of {self.term!r} has {extent}"
        return f"Levels {listed} of {self.term!r} have {extent}"


def pure_levels(model: CodedModel) -> list[PureLevels]:
    """Those that the model can push to infinity without disturbing any other row."""
    if model.family.by_class:
        return []
    outcomes = model.family.extremes
    terms: list[tuple[str | None, tuple[str, ...], int]] = [*_terms(model)]
    if model.reader.columns[0].intercept is not None:
        terms.insert(0, (None, (), 1))
    found: list[PureLevels] = []
    while terms:
        # What one term explains changes the tallies of those after it.
        before = len(found)
        for tally in _tallies(model, terms, found):
            term, variables, _ = terms.pop(0)
            for side, outcome in enumerate(outcomes if tally else ()):
                assert tally is not None
                cells, n = tally
                if (pure := (n[side] == n[2]) & (n[3] > 0)).any():
                    count = int(n[2, pure].sum())
                    found.append(PureLevels(term, variables, cells[pure], outcome, count))
            if len(found) > before:
                break
    return found


def explained(found: Sequence[PureLevels], table: Table, rows: Rows) -> Array:
    """Whether each of some rows in memory is one that counts, in one of the levels found."""
    among = np.zeros(rows.n_rows, bool)
    for each in found:
        data = table.select(each.variables)
        if len(each.variables) > 1:
            among |= pd.MultiIndex.from_frame(data).isin(pd.MultiIndex.from_frame(each.cells))
        else:
            among |= np.all([data[name].isin(each.cells[name]) for name in data], axis=0)
    return among & informative(rows.observed, rows.n_rows)


def _tallies(
    model: CodedModel,
    terms: Sequence[tuple[Any, tuple[str, ...], int]],
    found: Sequence[PureLevels],
) -> list[_Tally | None]:
    """For each term's cells, the rows at the lower end, at the upper, in all, and unexplained.

    A term with more cells than the model can fit separately has none.
    """

    def of_part(table: Table, rows: Rows, _: int) -> list[_Tally | None]:
        observed = rows.observed
        assert observed.y is not None
        counts = informative(observed, rows.n_rows)
        side = family.boundary(observed.y, observed.size)
        unexplained = counts & ~explained(found, table, rows)
        kinds = counts & (side < 0), counts & (side > 0), counts, unexplained
        tallies: list[_Tally | None] = [None] * len(terms)
        for at, (_term, variables, capacity) in enumerate(terms):
            if coded := _cells(table.select(variables), capacity):
                sums = np.array([np.bincount(coded[0], kind) for kind in kinds], int)
                tallies[at] = coded[1], sums
        return tallies

    family = model.family
    parts = model.each_part(of_part)
    totals = next(parts)
    for tallies in parts:
        totals = list(map(_added, totals, tallies, (capacity for *_, capacity in terms)))
    return totals


def _added(first: _Tally | None, second: _Tally | None, capacity: int) -> _Tally | None:
    if not (first and second and (coded := _cells(pd.concat([first[0], second[0]]), capacity))):
        return None
    return coded[1], np.array([np.bincount(coded[0], n) for n in np.c_[first[1], second[1]]], int)


def _terms(model: CodedModel) -> list[tuple[str, tuple[str, ...], int]]:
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


def _cells(data: pd.DataFrame, capacity: int) -> tuple[Array, pd.DataFrame] | None:
    """A code for each row's cell, and the cells; None if there are more than `capacity`."""
    columns = [data[name].array for name in data]
    for count in sorted({min(20 * capacity, len(data)), len(data)}):
        codes = np.zeros(count, np.int64)
        for at, column in enumerate(columns):
            own, values = column[:count].factorize()
            codes, cells = pd.factorize(codes * len(values) + own) if at else (own, values)
            if len(cells) > capacity:
                return None
    # Codes are numbered in order of first appearance.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes, data.iloc[firsts].reset_index(drop=True)


def _label(values: tuple[Any, ...]) -> str:
    shown = [
        repr(value) if isinstance(value, str) else str(value).removesuffix(".0") for value in values
    ]
    return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"
