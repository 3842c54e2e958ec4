"""The term `ar1(t, by=)`: a group term whose levels are times, and which knows their distances."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.base import PooledColumns
from bayesglm.data.design.parts import Indicators
from bayesglm.data.design.products import Product
from bayesglm.data.formula.clock import Clock, steps_of
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.factors import Learned, Values
from bayesglm.data.formula.pooled import Pooled
from bayesglm.data.formula.pools import Effect, Groups
from bayesglm.errors import DataError


@dataclass(frozen=True, eq=False)
class NewTimes(Indicators):
    """The spare column of an `ar1()` term.

    `known` and `new` give each level as series + 1j * step, so that they sort by series and then
    by time. A row's new level is its code less the number of known ones.
    """

    known: Array
    new: Array


@dataclass(frozen=True, eq=False)
class Series(Groups):
    """The last of `by` is the time, and `steps` places each of that factor's levels."""

    schema = "term.ar1"

    steps: Array = field(kw_only=True)

    @classmethod
    def of(cls, term: Pooled, learned: Mapping[Expression, Learned]) -> Series:
        """Find the times that occur in each series."""
        (groups,) = Groups.learn(term, [Effect("Intercept", {})], False, learned, None)
        return cls(**vars(groups), steps=_steps(term.by[-1], learned))

    def with_levels(self, learned: Mapping[Expression, Learned]) -> Groups:
        found: Any = super().with_levels(learned)
        found = replace(found, steps=_steps(self.by[-1], learned))
        now = dict(zip(found.levels, found.steps[found.cells[-1]], strict=True))
        if np.ptp([now[level] for level in self.levels] - self.steps[self.cells[-1]]):
            raise DataError(
                f"The new times fall between the steps of {self.name}, which would change what "
                "rho means. Fit a new model to all the rows."
            )
        return found

    def pool(self, start: int, spare: int) -> PooledColumns:
        apart = np.diff(self._places(self.cells))
        return replace(super().pool(start, spare), gaps=np.where(apart.real, np.inf, apart.imag))

    def products(self, values: Mapping[Expression, Values], sparse: bool) -> list[Product]:
        seen, spare = super().products(values, sparse)
        unseen: Any = spare.parts[0]
        rows = np.flatnonzero(unseen.codes >= len(self.levels))
        firsts = rows[np.unique(unseen.codes[rows], return_index=True)[1]]
        new = self._places(np.array([values[factor] for factor in self.by])[:, firsts])
        times = NewTimes(**vars(unseen), known=self._places(self.cells), new=new)
        return [seen, replace(spare, parts=(times,))]

    def _places(self, cells: Array) -> Array:
        return cells[:-1].sum(axis=0) + 1j * steps_of(cells[-1], self.steps)


def _steps(time: Expression, learned: Mapping[Expression, Learned]) -> Array:
    return Clock.of(time.name, learned[time].factor.levels or ()).steps
