"""The population that a question is about: its rows, what each counts for, and its subgroups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.user_columns import UserColumns
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.frames import is_frame
from bayesglm.errors import DataError, DataWarning, InputError, warn

# Each row of a table keeps its value at every posterior point: 330 MB at this limit.
MOST_RESULTS = 10_000


@dataclass(frozen=True, eq=False)
class Scenario:
    """The complete rows of the fitted data or of another population.

    Attributes
    ----------
    estimand : Estimand
    table : Table
    rows : Rows
        Before `Estimand.regroup`.
    counts : ndarray
        Each row's weight.
    codes : ndarray of int
        Each row's subgroup; -1 for a row that does not count.
    subgroups : DataFrame
        A row for each subgroup and a column for each variable of `by`.
    description : str
    notes : tuple of str
    """

    estimand: Estimand
    table: Table
    rows: Rows
    counts: Array
    codes: Array
    subgroups: pd.DataFrame
    description: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        estimand: Estimand,
        data: Any = None,
        by: Any = None,
        weights: Any = None,
        *,
        supplied: Mapping[Any, Any] | None = None,
        by_size: bool | None = None,
    ) -> Scenario:
        """Read the arguments. `supplied` has values for the columns that `data` need not have.

        Fitted rows count by their frequency and, if `by_size`, by their trials or variance weight.
        """
        model = estimand.model
        if data is None:
            table, rows, observed = model.table, model.rows, model.rows.observed.whole()
            by_size = model.family.discrete if by_size is None else by_size
            counts = (observed if by_size else replace(observed, size=None)).weights(rows.n_rows)
            description = f"{model.nobs:,} observations"
        else:
            table = _read(estimand, data, supplied or {})
            rows, counts = model.rows_of(table), np.ones(len(table.index))
            given = len(table.index)
            description = f"{given:,} row{'s' * (given != 1)} of the data given"
        columns, total = UserColumns(model, table, data), counts.sum()
        if weights is not None:
            counts, total = columns.weights(weights)
            over = f"{rows.n_rows:,} fitted rows" if data is None else description
            description = f"{over}, weighted" + f" by {weights}" * isinstance(weights, str)
        elif data is not None:
            total = len(table.input_index)
        codes, subgroups = _subgroups(columns.by(by), counts > 0)
        if not len(subgroups):
            raise DataError(
                "No row is left to average over: each has a missing value or no weight."
            )
        counts, notes = np.where(codes < 0, 0, counts), []
        if (lost := 1 - counts.sum() / total) > 1e-12:
            notes.append(
                f"Rows with {100 * lost:.2g}% of the weight are left out, since a value that they "
                "need is missing. The averages describe the other rows."
            )
            warn(notes[0], DataWarning)
        return cls(estimand, table, rows, counts, codes, subgroups, description, tuple(notes))

    @property
    def is_fitted(self) -> bool:
        """Whether the rows are those of the fit."""
        return self.table is self.estimand.model.table

    @cached_property
    def shares(self) -> Array:
        """Each row's share of its subgroup."""
        return self.counts / np.bincount(self.codes.clip(min=0), self.counts)[self.codes]


def require_room(count: int) -> None:
    """Refuse a table with too many rows."""
    if count > MOST_RESULTS:
        raise InputError(
            f"The table would have {count:,} rows; the limit is {MOST_RESULTS:,}. Ask for fewer "
            "subgroups, values or pairs. For single rows, use get_prediction()."
        )


def _read(estimand: Estimand, data: Any, supplied: Mapping[Any, Any]) -> Table:
    reader = estimand.reader
    for role in ("offset", "exposure"):
        if reader.sources.get(role, "") is None:
            raise InputError(
                f"The model was given {role} as a vector, so other rows have none. Build it with "
                f"the name of a column as {role}=, and give data that column."
            )
    if supplied and (reader.formula or is_frame(data)):
        frame = reader.frame(data)
        if absent := {name: x for name, x in supplied.items() if name not in frame.counts}:
            own = {name: frame.fetch(name) for name, count in frame.counts.items() if count == 1}
            data = pd.DataFrame(own | absent, frame.index, copy=False)
    # The mean of y under log(y) ~ ... depends on the row's noise.
    return reader.read(data, weights=estimand.inverse is not None)


def _subgroups(by: pd.DataFrame, counted: Array) -> tuple[Array, pd.DataFrame]:
    """Each row's code, and the sorted combinations that have weight."""
    codes = np.where(counted & by.notna().all(axis=1).to_numpy(), 0, -1)
    if by.shape[1]:
        codes[codes == 0] = by[codes == 0].groupby(list(by), observed=True).ngroup()
    found, first = np.unique(codes, return_index=True)
    return codes, by.iloc[first[found >= 0]].reset_index(drop=True)
