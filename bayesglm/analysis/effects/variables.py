"""The columns of the data behind a model's terms, and the fitted rows with some of them changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.matrix import Matrix
from bayesglm.data.design.rows import Block
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.expression import Grouping
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.variables import take
from bayesglm.data.formula.vectors import floats
from bayesglm.errors import InputError
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing


@dataclass(frozen=True, eq=False)
class Variables:
    """What effects need to know about a model's variables."""

    model: ModelSpec

    @cached_property
    def of_mean(self) -> tuple[Any, ...]:
        """The variables in the mean's terms, in the order of the terms."""
        behind, terms = self.model.reader.variables, self.model.reader.columns[0].terms
        return tuple(dict.fromkeys(name for term in terms for name in behind[term]))

    @cached_property
    def plain(self) -> Mapping[Any, int]:
        """The design column of each variable that enters as that column and in no other way."""
        reader = self.model.reader
        mean = reader.columns[0]
        if reader.formula is None:
            return {name: mean.terms[name].start for name in self.of_mean}
        uses = Counter(
            name
            for each in reader.columns
            for term in each.terms
            for name in reader.variables[term]
        )
        uses.update(self._in_offsets)
        return {
            name: mean.terms[name].start
            for name in self.of_mean
            if uses[name] == 1 and name in mean.terms and mean.names[mean.terms[name]] == (name,)
        }

    def require(self, name: Any) -> None:
        """Refuse a name that is not one of the model's variables."""
        behind = self.model.reader.variables
        known = [*(each for names in behind.values() for each in names), *self._in_offsets]
        if isinstance(name, Hashable) and name in known:
            return
        if isinstance(name, str) and behind.get(name):
            raise InputError(f"{name!r} is a term. Name its variable: {listing(behind[name])}.")
        raise InputError(
            f"The model has no variable {name!r}. "
            f"Its variables are {listing(list(dict.fromkeys(known)), 20)}."
        )

    def column(self, name: Any) -> pd.Series:
        """A variable's values in the fitted rows."""
        model = self.model
        if name in model.table.complete.variables:
            return model.table.select([name])[name]
        # A sparse exog is held only as a design.
        unit = np.zeros(model.coefficients[0].width)
        unit[self.plain[name]] = 1
        design = model.rows.designs[0]
        starts = range(0, design.n_rows, design.block_rows)
        blocks = (design.take(slice(at, at + design.block_rows)) for at in starts)
        return pd.Series(np.concatenate([block.dot(unit) for block in blocks]))

    def levels(self, name: Any) -> list[Any] | None:
        """The values of a factor or a 0/1 column, the reference first; None for a number."""
        column = self.column(name)
        if column.dtype.kind == "f" and not self.is_cut(name):
            values = column.to_numpy()
            binary = ((values == 0) | (values == 1)).all() and np.ptp(values) > 0
            return [0, 1] if binary else None
        seen = column.drop_duplicates().sort_values().tolist()
        for factor in self._factors_of(name):
            if factor.levels is not None and set(seen) <= set(factor.levels):
                return self._reference_first(factor, [x for x in factor.levels if x in set(seen)])
        if column.dtype.kind == "f":
            return [0, 1] if seen == [0, 1] else None
        return seen

    def is_cut(self, name: Any) -> bool:
        """Whether some term turns the variable into categories."""
        return any(factor.levels is not None for factor in self._factors_of(name))

    def names_groups(self, name: Any) -> bool:
        """Whether the variable does nothing but name the groups of group terms."""
        factors = self._factors_of(name)
        return bool(factors) and all(isinstance(each.expression, Grouping) for each in factors)

    def checked(self, name: Any, value: Any) -> Any:
        """A value for a variable, refused unless it is a single one of the right kind."""
        self.require(name)
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise InputError(f"{name!r} must be set to a single value; got {value!r}.")
        number = isinstance(value, Real | np.bool_) and np.isfinite(float(value))
        if not number and self.column(name).dtype.kind == "f":
            raise InputError(f"{name!r} holds numbers, so it cannot be set to {value!r}.")
        return value

    def held(self, at: Mapping[Any, Any] | None) -> dict[Any, Any]:
        """The `at` argument, checked."""
        if at is not None and not isinstance(at, Mapping):
            raise InputError(
                f"at must be a dict of variables and values, such as {{'age': 40}}; got {at!r}. "
                "Without it, effects are averaged over the data as they are."
            )
        return {name: self.checked(name, value) for name, value in (at or {}).items()}

    def _factors_of(self, name: Any) -> list[Factor]:
        return [factor for factor in self._factors if name in factor.expression.columns]

    def _reference_first(self, factor: Factor, levels: list[Any]) -> list[Any]:
        """Treatment coding gives every level but the reference a column."""
        names = set(self.model.reader.columns[0].names)
        return sorted(levels, key=lambda level: f"{factor.name}[T.{level}]" in names)

    @property
    def _factors(self) -> tuple[Factor, ...]:
        return getattr(self.model.reader, "predictors", ())

    @cached_property
    def _in_offsets(self) -> list[Any]:
        named = [self.model.reader.sources.get(role) for role in ("offset", "exposure")]
        written = [f.expression.columns for f in self._factors if f.expression.is_offset]
        return [*filter(None, named), *(name for names in written for name in names)]


def shown(value: Any) -> str:
    """A variable's value as a label."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Counterfactual:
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
