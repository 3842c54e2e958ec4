"""Levels of a factor, or cells of an interaction, with no events or nothing but events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.fitting.notes.subspace import informative

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec

_MOST_LISTED = 5

# A combination of some variables' values.
Cell = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class PureLevels:
    """Levels of one term whose rows all have the same extreme outcome.

    Attributes
    ----------
    term : str or None
        None where that is true of the whole response.
    variables : tuple of str
    cells : tuple of tuple
        The values that the variables have in each level.
    outcome : str
        Such as "no events".
    count : int
        The number of rows.
    """

    term: str | None
    variables: tuple[str, ...]
    cells: tuple[Cell, ...]
    outcome: str
    count: int

    def __str__(self) -> str:
        count, levels = self.count, sorted(map(_label, self.cells))
        extent = f"{self.outcome} in {count:,} row{'s' * (count != 1)}"
        if self.term is None:
            return f"The response has {extent}"
        listed = ", ".join(levels[:_MOST_LISTED])
        if len(levels) > _MOST_LISTED:
            listed += f" and {len(levels) - _MOST_LISTED:,} more"
        if len(levels) == 1:
            return f"Level {listed} of {self.term!r} has {extent}"
        return f"Levels {listed} of {self.term!r} have {extent}"


def pure_levels(model: ModelSpec) -> list[PureLevels]:
    """Those that the model can push to infinity without disturbing any other row."""
    if model.family.has_classes:
        return []
    outcomes = "no events" if model.family.discrete else "only zeros", "only events"
    terms: list[tuple[str | None, tuple[str, ...], int]] = [*_terms(model)]
    if model.reader.columns[0].intercept is not None:
        terms.insert(0, (None, (), 1))
    found: list[PureLevels] = []
    while terms:
        # What one term explains changes the tallies of those after it.
        before = len(found)
        for tally in _tallies(model, terms, found):
            term, variables, _ = terms.pop(0)
            for side, outcome in enumerate(outcomes):
                pure = {cell: n[2] for cell, n in tally.items() if n[side] == n[2] and n[3]}
                if pure:
                    count = int(sum(pure.values()))
                    found.append(PureLevels(term, variables, (*pure,), outcome, count))
            if len(found) > before:
                break
    return found


def explained(found: Sequence[PureLevels], table: Table, rows: Rows) -> Array:
    """Whether each of some rows in memory is one that counts, in one of the levels found."""
    among = np.zeros(rows.n_rows, bool)
    for each in found:
        if coded := _cells(table.select(each.variables), rows.n_rows):
            pure = set(each.cells)
            among |= np.array([cell in pure for cell in coded[1]])[coded[0]]
    return among & informative(rows.observed, rows.n_rows)


def _tallies(
    model: ModelSpec, terms: Sequence[tuple[Any, tuple[str, ...], int]], found: Sequence[PureLevels]
) -> list[dict[Cell, Array]]:
    """For each term's cells, the rows at the lower end, at the upper, in all, and unexplained.

    A term with more cells than the model can fit separately has none.
    """

    def of_part(table: Table, rows: Rows, _: int) -> list[dict[Cell, Array] | None]:
        observed = rows.observed
        assert observed.y is not None
        counts = informative(observed, rows.n_rows)
        side = family.boundary(observed.y, observed.size)
        unexplained = counts & ~explained(found, table, rows)
        kinds = counts & (side < 0), counts & (side > 0), counts, unexplained
        tallies: list[dict[Cell, Array] | None] = [None] * len(terms)
        for at, (_term, variables, capacity) in enumerate(terms):
            if coded := _cells(table.select(variables), capacity):
                sums = np.array([np.bincount(coded[0], kind) for kind in kinds], int)
                tallies[at] = dict(zip(coded[1], sums.T, strict=True))
        return tallies

    family = model.family
    totals: list[dict[Cell, Array] | None] = [{} for _ in terms]
    for tallies in model.each_part(of_part):
        for at, (total, tally) in enumerate(zip(totals, tallies, strict=True)):
            if total is None or tally is None or len(total.keys() | tally.keys()) > terms[at][2]:
                totals[at] = None
            else:
                total.update({cell: total.get(cell, 0) + own for cell, own in tally.items()})
    return [total or {} for total in totals]


def _terms(model: ModelSpec) -> list[tuple[str, tuple[str, ...], int]]:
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


def _cells(data: pd.DataFrame, capacity: int) -> tuple[Array, list[Cell]] | None:
    """A code for each row's cell, and the cells; None if there are more than `capacity`."""
    for part in data.iloc[: 20 * capacity], data:
        codes = np.zeros(len(part), np.int64)
        for name in part:
            own, values = pd.factorize(part[name])
            codes, cells = pd.factorize(codes * len(values) + own)
            if len(cells) > capacity:
                return None
    # Codes are numbered in order of first appearance.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    values = [data[name].iloc[firsts].tolist() for name in data]
    return codes, list(zip(*values, strict=True)) or [()]


def _label(values: tuple[Any, ...]) -> str:
    shown = [
        repr(value) if isinstance(value, str) else str(value).removesuffix(".0") for value in values
    ]
    return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"
