"""The fitted rows with some variables changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.analysis.effects.variables import Variables
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.matrix import Matrix
from bayesglm.data.design.rows import Block
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.variables import take
from bayesglm.data.formula.vectors import floats


@dataclass(frozen=True, eq=False)
class Scenario:
    """Each changed variable has one value for all rows, or an array with a value for each."""

    variables: Variables
    changes: Mapping[Any, Any]

    def block(self, chosen: Selection) -> Block:
        """Some of the rows, coded and centred as the training data were."""
        changes = {
            name: value[chosen] if isinstance(value, np.ndarray) else value
            for name, value in self.changes.items()
        }
        if changes.keys() <= self.variables.plain.keys():
            return self._overwritten(chosen, changes)
        return self._read_again(chosen, changes)

    def _overwritten(self, chosen: Selection, changes: Mapping[Any, Any]) -> Block:
        rows = self.variables.model.rows
        block = rows.take(chosen)
        matrix, *others = block.matrices
        for name, value in changes.items():
            column = self.variables.plain[name]
            unit = (np.arange(matrix.shape[1]) == column).astype(float)
            matrix = _Shifted(matrix, column, value - rows.centers[0][column] - matrix.dot(unit))
        return replace(block, matrices=(matrix, *others))

    def _read_again(self, chosen: Selection, changes: Mapping[Any, Any]) -> Block:
        model = self.variables.model
        whole = model.table.complete
        columns = {name: take(variable, chosen) for name, variable in whole.variables.items()}
        some = replace(whole, variables=columns, index=whole.index[chosen])
        data = replace(model.table, complete=some).data
        for name, value in changes.items():
            data[name] = value
        vectors: dict[str, Any] = {
            role: floats(role, columns[Argument(role)])
            for role in ("offset", "exposure")
            if Argument(role) in columns
        }
        return model.new_rows(data, **vectors)[0].take(slice(0, len(data)))


@dataclass(frozen=True, eq=False)
class _Shifted(Matrix):
    """A matrix with `shift` added to one column."""

    base: Matrix
    column: int
    shift: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    def dot(self, coefficients: Array) -> Array:
        return self.base.dot(coefficients) + coefficients[..., [self.column]] * self.shift

    def pull(self, values: Array) -> Array:
        total = self.base.pull(values)
        total[..., self.column] += values @ self.shift
        return total

    def take(self, rows: Selection) -> _Shifted:
        return _Shifted(self.base.take(rows), self.column, self.shift[rows])

    def to_array(self) -> Array:
        whole = self.base.to_array().copy()
        whole[:, self.column] += self.shift
        return whole
