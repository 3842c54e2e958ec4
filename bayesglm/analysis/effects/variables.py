"""The columns of the data behind a model's terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.new_rows import mean_factors
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Grouping
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.variables import LONG, take
from bayesglm.errors import InputError
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

_CELLS = 128


@dataclass(frozen=True, eq=False)
class Variables:
    """What effects need to know about a model's variables."""

    model: ModelSpec

    @cached_property
    def of_mean(self) -> tuple[Any, ...]:
        """The variables in the terms that the mean depends on, in their order."""
        behind, designs = self.model.reader.variables, self.model.reader.columns
        used = designs if self.model.family.mean_uses_extras else designs[:1]
        terms = [term for columns in used for term in columns.terms]
        return tuple(dict.fromkeys(name for term in terms for name in behind[term]))

    @cached_property
    def plain(self) -> Mapping[Any, int]:
        """The design column of each variable that enters as that column and in no other way."""
        reader = self.model.reader
        mean = reader.columns[0]
        if reader.formula is None:
            return {name: mean.terms[name].start for name in self.of_mean}
        once = [name for name in self.of_mean if self._uses[name] == 1 and name in mean.terms]
        return {
            name: mean.terms[name].start for name in once if mean.names[mean.terms[name]] == (name,)
        }

    def adds(self, name: Any) -> bool:
        """Whether setting the variable to another value moves one predictor alike in every row."""
        reader = self.model.reader
        mean = reader.columns[0]
        own = [term for term in mean.terms if tuple(reader.variables[term]) == (name,)]
        pooled = any(term in mean.pools and mean.pools[term].spare is not None for term in own)
        return len(own) == self._uses[name] > 0 and not (pooled or self.model.family.by_class)

    @cached_property
    def _uses(self) -> Counter[Any]:
        """How many terms and offsets each variable is in."""
        reader = self.model.reader
        terms = [term for each in reader.columns for term in each.terms]
        return Counter(
            [*(name for term in terms for name in reader.variables[term]), *self._in_offsets]
        )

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

    def column(self, name: Any, table: Table | None = None) -> pd.Series:
        """A variable's values in the fitted rows, or in those of another table."""
        model, table = self.model, table or self.model.table
        if name in table.complete.variables:
            return table.select([name], every_digit=True)[name]
        # A sparse exog is held only as a design.
        unit = np.zeros(model.coefficients[0].width)
        unit[self.plain[name]] = 1
        design = (model.rows if table is model.table else model.rows_of(table)).designs[0]
        starts = range(0, design.n_rows, design.block_rows)
        blocks = (design.take(slice(at, at + design.block_rows)) for at in starts)
        return pd.Series(np.concatenate([block.dot(unit) for block in blocks]))

    def is_numeric(self, name: Any) -> bool:
        """Whether the data hold the variable as numbers, whatever the terms make of them."""
        found = self.model.table.complete.variables.get(name)
        return found is None or isinstance(found, Numbers)

    def levels(self, name: Any) -> list[Any] | None:
        """The values of a factor or a 0/1 column, the reference first; None for a number."""
        column = self.column(name)
        if self.is_numeric(name) and not self.is_cut(name):
            values = column.to_numpy()
            binary = ((values == 0) | (values == 1)).all() and np.ptp(values) > 0
            return [0, 1] if binary else None
        seen = column.drop_duplicates().sort_values().tolist()
        for factor in self._factors_of(name):
            if factor.levels is not None and set(seen) <= set(factor.levels):
                return self._reference_first(factor, [x for x in factor.levels if x in set(seen)])
        if self.is_numeric(name):
            return [0, 1] if seen == [0, 1] else None
        return seen

    def is_cut(self, name: Any) -> bool:
        """Whether some term turns the variable into categories."""
        return any(factor.levels is not None for factor in self._factors_of(name))

    def moves_mean(self, name: Any) -> bool:
        """Whether the variable is in the mean's terms or in an offset."""
        return name in self.of_mean or name in self._in_offsets

    def has_step(self, name: Any) -> bool:
        """Whether the mean jumps somewhere along a number, as it does under floor(x)."""
        return any(
            factor.levels is not None or self._jumps(factor, name)
            for factor in self._factors_of(name)
            if self.model.family.mean_uses_extras or factor in mean_factors(self.model.reader)
        )

    def _jumps(self, factor: Factor, name: Any) -> bool:
        """Halve the cells of a grid towards the steeper side: only a jump does not shrink."""
        if factor.expression.is_column:
            return False
        seen = self.column(name).to_numpy(float)
        grid = np.quantile(seen, np.linspace(0, 1, _CELLS + 1), method="nearest")
        # The place of a jump may depend on other variables, so several rows are tried.
        some = self.rows(np.linspace(0, self.model.rows.n_rows - 1, 8).astype(int).repeat(_CELLS))

        def at(x: Array) -> Array:
            found: Any = factor.read(replace(some, variables={**some.variables, name: Numbers(x)}))
            return found.block(slice(None))

        low, high = np.tile(grid[:-1], 8), np.tile(grid[1:], 8)
        with suppress(InputError):  # undefined between the data; the quotient will say where
            below, above = at(low), at(high)
            least = 1e-3 * np.ptp(np.hstack([below, above]), axis=1).max()
            for _ in range(60):
                if abs(above - below).max() <= least:
                    return False
                middle = (low + high) / 2
                between = at(middle)
                left = abs(between - below).max(axis=0) > abs(above - between).max(axis=0)
                low, high = np.where(left, [low, middle], [middle, high])
                below, above = np.where(left, [below, between], [between, above])
            return True
        return False

    def group_terms(self, name: Any) -> frozenset[str]:
        """The mean's group terms whose groups the variable helps to name."""
        return frozenset(term for term, by in self._groupings.items() if name in by)

    def nested_in(self, name: Any, held: Collection[Any]) -> frozenset[str]:
        """The group terms whose groups are units within the variable's values, as in arm:clinic.

        They are crossed with it instead if the units have terms of their own, and span its values.
        """
        behind = self.model.reader.variables
        nested = set()
        for term in self.group_terms(name):
            units = self._groupings[term] - {name}
            others = [
                set(behind[each]) for each in self.model.reader.columns[0].terms if each != term
            ]
            if units <= set(held) or not any(name in each for each in others):
                continue
            cells = self.model.table.select([name, *units]).drop_duplicates()
            on_their_own = any(units <= each and name not in each for each in others)
            if not (on_their_own and cells.duplicated(list(units)).any()):
                nested.add(term)
        return frozenset(nested)

    def rows(self, chosen: Selection, table: Table | None = None) -> CompleteRows:
        """The variables in some of the fitted rows, or of another table's."""
        whole = (table or self.model.table).complete
        columns = {name: take(variable, chosen) for name, variable in whole.variables.items()}
        return replace(whole, variables=columns, index=whole.index[chosen])

    @cached_property
    def _groupings(self) -> dict[str, set[Any]]:
        codings = getattr(self.model.reader, "codings", ())
        groups = codings[0].groups if codings else ()
        return {each.name: {name for by in each.by for name in by.columns} for each in groups}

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
        if not number and self.is_numeric(name):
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
        """Those that hold a variable; its groups count only if it does nothing else."""
        found = [factor for factor in self._factors if name in factor.expression.columns]
        return [each for each in found if not isinstance(each.expression, Grouping)] or found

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
    """A variable's value as a label. A whole number keeps its digits, since it may be an id."""
    if not isinstance(value, float):
        return str(value)
    return str(int(value)) if value.is_integer() and abs(value) < LONG else f"{value:.10g}"
