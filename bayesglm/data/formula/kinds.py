"""What a column held when the model was built, so that new data are read the same way."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import vectors
from bayesglm.data.formula.levels import positions, unseen_levels
from bayesglm.data.formula.times import TIME_TYPES, specimen, times_like
from bayesglm.data.formula.variables import Labels, Unplaced, Variable, as_labels, exact_numbers
from bayesglm.errors import DataError
from bayesglm.phrases import listing


@dataclass(frozen=True)
class Kind:
    """A column's type: "number" or a kind of `Labels`.

    A category also has its levels, and times have a specimen of their type, unit and zone.
    `exact` is False in files whose long whole numbers were rounded unless NumPy held them.
    """

    schema = "formula.column_type"

    name: str
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    times: pd.Index | None = field(default=None, compare=False)
    exact: bool = False

    @classmethod
    def of(cls, variable: Variable) -> Kind:
        """The kind of a variable."""
        if isinstance(variable, Numbers) or variable.kind == "long":
            return cls("number", exact=True)
        levels = tuple(variable.levels.tolist()) if variable.kind == "category" else ()
        timed = isinstance(next(iter(variable.levels[:1]), None), TIME_TYPES)
        times = specimen(variable.levels) if timed else None
        return cls(variable.kind, levels, variable.ordered, times)

    def conform(self, column: Hashable, variable: Variable) -> Variable:
        """A new column, as this kind."""
        if self.name == "number":
            found = exact_numbers(variable)
            if found and not self.exact and getattr(found, "owner", None) is None:
                found = Numbers(vectors.floats(column, found))
            return found or self._refuse(column, as_labels(variable), "numbers")
        labels = _used(as_labels(variable))
        if self.times is not None:
            times = (
                times_like(column, labels.levels, self.times) if len(labels.levels) else self.times
            )
            codes, levels = times.factorize()
            kind = "time" if isinstance(levels[0], TIME_TYPES) else labels.kind
            labels = Labels(np.append(codes, -1).astype(np.int32)[labels.codes], levels, kind)
        if self.name == "boolean":
            if not set(labels.levels) <= {False, True}:
                self._refuse(column, labels, "True and False")
            return _relabelled(labels, (False, True), "boolean")
        if self.name == "category":
            return self._as_category(column, labels)
        if self.name == "text" and labels.kind != "text":
            return Labels(labels.codes, labels.levels.astype(object), "text")
        return labels

    def _as_category(self, column: Hashable, labels: Labels) -> Labels:
        unseen = labels.levels[positions(labels.levels, self.levels) < 0].tolist()
        found = _relabelled(labels, (*self.levels, *unseen), "category")
        if unseen and self.ordered:
            reason = unseen_levels(column, unseen, self.levels)
            return Unplaced(found.codes, found.levels, "category", reason=reason)
        return replace(found, ordered=self.ordered)

    @staticmethod
    def _refuse(column: Hashable, labels: Labels, wanted: str) -> Any:
        # One stray cell makes text of a whole column; show it first.
        values = labels.levels.astype(object)
        strays = values[pd.isna(pd.to_numeric(values.map(str), errors="coerce"))].tolist()
        raise DataError(
            f"{column!r} held {wanted} when the model was built, but the new data have "
            f"{listing(strays or values.tolist(), 3)}. Convert the column."
        )


def _used(labels: Labels) -> Labels:
    """Without the levels that no row has."""
    if labels.kind != "category":
        return labels
    used = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.levels) + 1)[1:] > 0
    lookup = np.append(np.cumsum(used) - 1, -1).astype(np.int32)
    return replace(labels, codes=lookup[labels.codes], levels=labels.levels[used])


def _relabelled(labels: Labels, levels: tuple[Any, ...], kind: Any) -> Labels:
    lookup = np.append(positions(labels.levels, levels), np.int32(-1))
    return Labels(lookup[labels.codes], pd.Index(list(levels), tupleize_cols=False), kind)
