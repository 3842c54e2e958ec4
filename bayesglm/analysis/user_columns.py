"""Finds `by=` and `weights=` among the user's columns, which the model need not use."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.formula import Table
from bayesglm.data.formula.frames import Frame, is_frame
from bayesglm.data.formula.messages import no_column, which_rows
from bayesglm.data.formula.variables import read_variable
from bayesglm.data.formula.vectors import aligned, floats
from bayesglm.errors import DataError, InputError
from bayesglm.fitting.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class UserColumns:
    """Those of `data`, which was read as `table`, or else those that the model was built from."""

    model: ModelSpec
    table: Table
    data: Any = None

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
            len(given) != count or all(isinstance(x, str) and self.has(x) for x in given)
        )
        if several and len(given) and pd.api.types.is_number(given[0]) and not self.has(given[0]):
            several = False  # a vector of the wrong length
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
                f"Give {role} a value for each row instead."
            )
        if given not in self._frame.counts:
            raise DataError(f"{role}= names a column. {no_column(given, self._frame.names)}")
        values = self._frame.column(given)
        return self._kept(pd.Series(values).array) if fitted else values

    def has(self, name: Hashable) -> bool:
        """Whether a column is at hand."""
        return name in (self._frame.counts if self._frame else self.table.complete.variables)

    def _kept(self, values: Any) -> Any:
        return values if self.table.kept is None else values[self.table.kept]

    @cached_property
    def _frame(self) -> Frame | None:
        model = self.model
        data = model._source.arguments.get("data") if self.data is None else self.data
        if data is None or not (model.reader.formula or is_frame(data)):
            return None
        return model.reader.frame(data)
