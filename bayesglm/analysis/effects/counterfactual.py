"""A scenario's rows with some of their variables changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.variables import Variables
from bayesglm.analysis.new_levels import NewLevels, draw_new_levels, redrawn
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.rows import Block, Rows
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.vectors import floats
from bayesglm.linalg.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """Each changed variable has one value for all rows, or an array with a value for each.

    In the group terms that are `kept`, every row stays in its own group. The new levels of the
    `moved` terms are those of this `draw` alone; all counterfactuals share any others.
    """

    variables: Variables
    scenario: Scenario
    changes: Mapping[Any, Any] = field(default_factory=dict)
    kept: frozenset[str] = frozenset()
    moved: frozenset[str] = frozenset()
    draw: int = 0

    def block(self, chosen: Selection) -> Block:
        """Some of the rows, coded and centred as the training data were."""
        if self._is_plain:
            return self.part(chosen)
        return self.scenario.estimand.regroup(self._read_again(chosen)[0]).take(slice(None))

    def part(self, chosen: Selection) -> Block:
        """As `block`, for passes over all rows: they are read once."""
        rows = self._regrouped
        block = rows.take(chosen)
        matrix, *others = block.matrices
        for name, value in self._changes_in(chosen).items() if self._is_plain else ():
            column = self.variables.plain[name]
            unit = (np.arange(matrix.shape[1]) == column).astype(float)
            matrix = _Shifted(matrix, column, value - rows.centers[0][column] - matrix.dot(unit))
        return replace(block, matrices=(matrix, *others))

    def points(self, theta: Array, seed: tuple[int, ...]) -> Array:
        """One spare coefficient stands for any new group, but two new groups are not the same."""
        if not (self.draw and self.moved):
            return theta
        rng = np.random.default_rng([*seed, self.draw, 2])
        return redrawn(self.variables.model, sorted(self.moved), theta, rng)

    def new_levels(self, theta: Array, seed: tuple[int, ...]) -> list[NewLevels]:
        """An effect at each point for each unseen level, if there are several."""
        model, estimand = self.variables.model, self.scenario.estimand
        regrouped = any(map(self.variables.group_terms, self.changes))
        if not estimand.terms("observed") or (self.scenario.is_fitted and not regrouped):
            return []
        unobserved = [*estimand.spares("typical"), *estimand.spares("population")]
        unobserved += [*estimand.spares("new")]
        places = model.layout.places[: len(model.family.mean_labels)]
        pools = model.reader.columns[0].pools
        moved = {place.start + pools[term].spare for term in self.moved for place in places}
        others = set(estimand.spares("observed")) - moved
        return [
            each
            for skipped, key in ((moved, (0, 0)), (others, (self.draw, 1)))
            for each in draw_new_levels(
                model,
                self._whole[1],
                theta,
                np.random.default_rng([*seed, *key]),
                [*unobserved, *skipped],
            )
        ]

    @property
    def _is_plain(self) -> bool:
        return self.changes.keys() <= self.variables.plain.keys()

    @cached_property
    def _whole(self) -> tuple[Rows, Rows]:
        """All rows as the model takes them, and with the formula's own columns."""
        if not self._is_plain:
            return self._read_again(slice(None))
        return self.scenario.rows, replace(self.scenario.rows, designs=self.scenario.table.designs)

    @cached_property
    def _regrouped(self) -> Rows:
        return self.scenario.estimand.regroup(self._whole[0])

    def _changes_in(self, chosen: Selection) -> dict[Any, Any]:
        return {
            name: value[chosen] if isinstance(value, np.ndarray) else value
            for name, value in self.changes.items()
        }

    def _read_again(self, chosen: Selection) -> tuple[Rows, Rows]:
        scenario, reader = self.scenario, self.scenario.estimand.reader
        some = self.variables.rows(chosen, scenario.table)
        columns, data = some.variables, replace(scenario.table, complete=some).data
        vectors: dict[str, Any] = {
            role: floats(role, columns[Argument(role)])
            for role in ("offset", "exposure")
            if Argument(role) in columns
        }
        before = data.copy(deep=False)
        for name, value in self._changes_in(chosen).items():
            data[name] = value
        table = reader.read(data, **vectors)
        if self.kept:
            own = reader.read(before, **vectors).designs[0]
            designs = _regrouped(table.designs[0], own, self.kept), *table.designs[1:]
            table = replace(table, designs=designs)
        rows, size = self.variables.model.rows_of(table), scenario.rows.observed.take(chosen).size
        rows = replace(rows, observed=replace(rows.observed, size=size))
        return rows, replace(rows, designs=table.designs)


def _regrouped(design: Any, own: Any, terms: frozenset[str]) -> Any:
    """A design with the groups that the rows have in `own`, and its own slopes."""
    products, columns = list(design.products), design.columns
    spares = len(columns.names) - columns.n_reported
    for term in terms:
        spare = columns.pools[term].spare - len(columns.names)
        for at in spare, spare - spares:
            parts = own.products[at].parts[0], *products[at].parts[1:]
            products[at] = replace(products[at], parts=parts)
    return replace(design, products=tuple(products))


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

    def pullback(self, values: Array) -> Array:
        total = self.base.pullback(values)
        total[..., self.column] += values @ self.shift
        return total

    def take(self, rows: Selection) -> _Shifted:
        return _Shifted(self.base.take(rows), self.column, self.shift[rows])

    def masked(self, kept: Array) -> _Shifted:
        return _Shifted(self.base.masked(kept), self.column, self.shift * kept[self.column])

    def to_array(self) -> Array:
        whole = self.base.to_array().copy()
        whole[:, self.column] += self.shift
        return whole
