"""The population that a question is about: its rows, what each counts for, and its subgroups."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.frames import Frame, is_frame
from bayesglm.data.formula.messages import no_column, which_rows
from bayesglm.data.formula.variables import read_variable
from bayesglm.data.formula.vectors import aligned, floats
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
            given = len(table.input_index)
            description = f"{given:,} row{'s' * (given != 1)} of the data given"
        columns, total = _Columns(estimand, table, data), counts.sum()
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


@dataclass(frozen=True, eq=False)
class _Columns:
    """Finds `by` and `weights` among the user's columns, which the model need not use."""

    estimand: Estimand
    table: Table
    data: Any

    def weights(self, given: Any) -> tuple[Array, float]:
        """The weights of the complete rows, and the total that the averages should cover."""
        values = floats("weights", read_variable("weights", self._find("weights", given)))
        labels = self.table.index if self.data is None else self.table.input_index
        if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
            raise DataError(
                f"weights must be finite and not negative, but is {values[wrong][0]:g} in "
                f"{which_rows(labels, wrong)}. Correct or remove those rows."
            )
        return (values if self.data is None else self._kept(values)), values.sum()

    def by(self, given: Any) -> pd.DataFrame:
        """The variables that define the subgroups, in the complete rows."""
        count = len(self.table.input_index)
        several = isinstance(given, list | tuple) and (
            len(given) != count or all(isinstance(x, str) and self._has(x) for x in given)
        )
        found = {}
        for at, each in enumerate([] if given is None else given if several else [given]):
            name = each if pd.api.types.is_scalar(each) else getattr(each, "name", None)
            values = pd.Series(self._find("by", each)).reset_index(drop=True)
            kept = values if self.data is None else self._kept(values.array)
            found[f"by{at or ''}" if name is None else name] = kept
        return pd.DataFrame(found, pd.RangeIndex(len(self.table.index)))

    def _find(self, role: str, given: Any) -> Any:
        """One value for each row of `data`, or for each fitted row."""
        table, fitted = self.table, self.data is None
        if not pd.api.types.is_scalar(given):
            whole = not fitted or len(given) != len(table.index)
            values = aligned(role, given, table.input_index if whole else table.index)
            return self._kept(pd.Series(values).array) if fitted and whole else values
        if fitted and given in table.complete.variables:
            return table.select([given], every_digit=True)[given]
        if self._frame is None:
            raise InputError(
                f"{role}= names {given!r}, but only the columns that the model uses are at hand. "
                f"Pass data= as well, or give {role} a value for each row."
            )
        if given not in self._frame.counts:
            raise DataError(f"{role}= names a column. {no_column(given, self._frame.names)}")
        values = self._frame.column(given)
        return self._kept(pd.Series(values).array) if fitted else values

    def _has(self, name: Hashable) -> bool:
        return name in (self._frame.counts if self._frame else self.table.complete.variables)

    def _kept(self, values: Any) -> Any:
        return values if self.table.kept is None else values[self.table.kept]

    @cached_property
    def _frame(self) -> Frame | None:
        model = self.estimand.model
        data = model._source.arguments.get("data") if self.data is None else self.data
        if data is None or not (model.reader.formula or is_frame(data)):
            return None
        return model.reader.frame(data)


def _subgroups(by: pd.DataFrame, counted: Array) -> tuple[Array, pd.DataFrame]:
    """Each row's code, and the sorted combinations that have weight."""
    codes = np.where(counted & by.notna().all(axis=1).to_numpy(), 0, -1)
    if by.shape[1]:
        codes[codes == 0] = by[codes == 0].groupby(list(by), observed=True).ngroup()
    found, first = np.unique(codes, return_index=True)
    return codes, by.iloc[first[found >= 0]].reset_index(drop=True)
