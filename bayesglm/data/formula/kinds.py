"""What a column held when the model was built, so that new data are read the same way."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.variables import Labels, Variable, as_labels, as_numbers
from bayesglm.errors import DataError
from bayesglm.phrases import listing


@dataclass(frozen=True)
class Kind:
    """A column's type: "number" or a kind of `Labels`; a category also has its levels."""

    schema = "formula.column_type"

    name: str
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    @classmethod
    def of(cls, variable: Variable) -> Kind:
        """The kind of a variable."""
        if isinstance(variable, Numbers):
            return cls("number")
        levels = tuple(variable.levels.tolist()) if variable.kind == "category" else ()
        return cls(variable.kind, levels, variable.ordered)

    def conform(self, column: Hashable, variable: Variable) -> Variable:
        """A new column, as this kind."""
        if self.name == "number":
            return as_numbers(variable) or self._refuse(column, as_labels(variable), "numbers")
        labels = as_labels(variable)
        if self.name == "boolean":
            if not set(labels.levels) <= {False, True}:
                self._refuse(column, labels, "True and False")
            return _relabelled(labels, [False, True], "boolean")
        if self.name == "category":
            return self._as_category(column, labels)
        if self.name == "text" and labels.kind != "text":
            return Labels(labels.codes, labels.levels.astype(object), "text")
        return replace(labels, kind="time") if self.name == "time" else labels

    def _as_category(self, column: Hashable, labels: Labels) -> Labels:
        known = set(self.levels)
        present = labels.levels[np.unique(labels.codes[labels.codes >= 0])].tolist()
        unseen = [level for level in present if level not in known]
        if unseen and self.ordered:
            raise DataError(unseen_levels(column, unseen, self.levels))
        found = _relabelled(labels, [*self.levels, *unseen], "category")
        return replace(found, ordered=self.ordered)

    @staticmethod
    def _refuse(column: Hashable, labels: Labels, wanted: str) -> Any:
        raise DataError(
            f"{column!r} held {wanted} when the model was built, but the new data have "
            f"{listing(labels.levels.tolist(), 3)}. Convert the column."
        )


def unseen_levels(name: Hashable, unseen: list[Any], known: tuple[Any, ...]) -> str:
    """Say that some values are not levels of a factor."""
    return (
        f"{name!r} has values that are not among its levels: {listing(unseen)}. The known levels "
        f"are {listing(known, 20)}."
    )


def _relabelled(labels: Labels, levels: list[Any], kind: Any) -> Labels:
    position = {level: at for at, level in enumerate(levels)}
    lookup = np.array([*(position.get(level, -1) for level in labels.levels), -1], np.int32)
    return Labels(lookup[labels.codes], pd.Index(levels, tupleize_cols=False), kind)
