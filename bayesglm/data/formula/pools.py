"""What curves and group terms learn from the training data, and their columns for any rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.base import PooledColumns
from bayesglm.data.design.parts import Contrasts, Expanded, Indicators, Numbers, Part
from bayesglm.data.design.products import Product
from bayesglm.data.design.statistics import require_workable
from bayesglm.data.formula.bases import CurveBasis
from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.factors import Learned, Values
from bayesglm.data.formula.limits import MAX_CURVES
from bayesglm.data.formula.pooled import Pooled, group_name
from bayesglm.errors import FormulaError
from bayesglm.phrases import brief


class Effect(NamedTuple):
    """One column of a term before the bar: its name, and what it `picks` of each factor.

    That is a column's number for numbers, and a value for each level otherwise.
    """

    name: str
    picks: Mapping[Expression, Any]


@dataclass(frozen=True, eq=False)
class Groups:
    """An effect for each level, and a spare one that stands for any level that is new.

    Attributes
    ----------
    name : str
    slope, by : tuple of Expression
    cells : ndarray
        For each factor in `by`, its code in each of the term's levels.
    levels : tuple
    unit : float
        The spread of what the effects multiply.
    effect, block
        As in `Pool`.
    picks : tuple
        As in `Effect`, for each of `slope`. Without them, a factor stands for its second level.
    """

    schema = "term.groups"

    name: str
    slope: tuple[Expression, ...]
    by: tuple[Expression, ...]
    cells: Array
    levels: tuple[Any, ...]
    unit: float
    effect: str = ""
    block: str | None = None
    picks: tuple[Any, ...] = ()

    @classmethod
    def learn(
        cls,
        term: Pooled,
        effects: list[Effect],
        correlated: bool,
        learned: Mapping[Expression, Learned],
        frequency: Array | None,
    ) -> Iterator[Groups]:
        """Find the levels that occur, and give each of the term's columns an effect in them."""
        cells, named = _cells(term.by, learned)
        block, grouping = term.block if correlated else None, ":".join(f.name for f in term.by)
        for effect, chosen in effects:
            inputs, picks = tuple(chosen), tuple(chosen.values())
            slope = np.ones(len(learned[term.by[0]].values))  # type: ignore[arg-type]
            for part in _multipliers((learned[each].values for each in inputs), picks):
                slope *= part.block(slice(None))[0]
            as_written = not term.inputs or (len(effects) == 1 and not correlated)
            name = term.name if as_written else group_name(effect, grouping, False)
            unit = _spread(effect, slope, frequency)
            yield cls(name, inputs, term.by, cells, named, unit, effect, block, picks)

    def with_levels(self, learned: Mapping[Expression, Learned]) -> Groups:
        """The same term for the levels that occur in other rows."""
        cells, levels = _cells(self.by, learned)
        return replace(self, cells=cells, levels=levels)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        cells = self.levels if len(self.by) > 1 else [(level,) for level in self.levels]
        return [f"{self.name}[{':'.join(map(str, cell))}]" for cell in cells]

    def pool(self, start: int, spare: int) -> PooledColumns:
        """Its description, given where its columns are."""
        return PooledColumns(
            "group",
            np.arange(start, start + len(self.levels)),
            spare,
            self.unit,
            self.levels,
            grouping=":".join(each.name for each in self.by),
            effect=self.effect,
            block=self.block,
        )

    def products(self, values: Mapping[Expression, Values], sparse: bool) -> list[Product]:
        """The levels' columns, and the spare one. Codes past the last level tell new ones apart."""
        count = len(self.levels)
        codes = _numbered(np.hstack([self.cells, np.array([values[f] for f in self.by])]))[count:]
        every = np.arange(codes.max(initial=0) + 1, dtype=np.int32)
        seen = Indicators(codes, np.where(every < count, every, -1), count)
        unseen = Indicators(codes, (every >= count).astype(np.int32) - 1, 1)
        slope = list(_multipliers((values[factor] for factor in self.slope), self.picks))
        return [Product((part, *slope), sparse) for part in (seen, unseen)]


@dataclass(frozen=True, eq=False)
class Curve:
    """Basis functions of some inputs, for all rows or for each of the `levels` of `by`.

    A `by` without levels is a number that multiplies them, and `unit` is its spread.
    """

    schema = "term.curve"

    name: str
    kind: str
    inputs: tuple[Expression, ...]
    by: tuple[Expression, ...]
    levels: tuple[Any, ...]
    basis: CurveBasis
    unit: float = 1.0

    @classmethod
    def learn(
        cls, term: Pooled, learned: Mapping[Expression, Learned], frequency: Array | None
    ) -> Curve:
        """Fit the basis to the inputs."""
        x, name = [], brief(term.name)
        for factor, values, _ in (learned[each] for each in term.inputs):
            if not isinstance(values, Numbers) or values.width > 1:
                raise FormulaError(
                    f"In {name!r}, {factor.name!r} must be one column of numbers. For a curve per "
                    "level of a factor, pass it as by=; convert dates to numbers first."
                )
            x.append(values.floats())
        levels = learned[term.by[0]].factor.levels or () if term.by else ()
        if len(levels) > MAX_CURVES:
            raise FormulaError(
                f"In {name!r}, by= has {len(levels):,} levels, each of which would get a curve; "
                f"the limit is {MAX_CURVES}."
            )
        by = learned[term.by[0]].values if term.by else None
        unit = _spread(term.by[0].name, by.floats(), frequency) if isinstance(by, Numbers) else 1.0
        require_workable([each.name for each in term.inputs], np.abs(x).max(axis=1))
        try:
            with np.errstate(all="raise", under="ignore"):
                basis = BASES[term.kind].learn(np.array(x), **term.options)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise FormulaError(f"{name!r} cannot be computed: {error}") from None
        return cls(term.name, term.kind, term.inputs, term.by, levels, basis, unit)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        lines = (own.format(*(x.name for x in self.inputs)) for own in self.basis.unpenalized)
        own = [*lines, *map(str, range(self.basis.width - self._lines))]
        prefixes = [f"{level}, " for level in self.levels] or [""]
        return [f"{self.name}[{prefix}{each}]" for prefix in prefixes for each in own]

    def pool(self, start: int) -> PooledColumns:
        """Its description, given where its columns start."""
        columns = start + np.arange(len(self.names)).reshape(-1, self.basis.width)
        inputs = tuple(each.name for each in self.inputs)
        shrunk = columns[:, self._lines :].ravel()
        return PooledColumns(self.kind, shrunk, None, self.unit, self.levels, self.basis, inputs)

    def product(self, values: Mapping[Expression, Any]) -> Product:
        """Its columns, which are computed a block of rows at a time."""
        inputs = tuple(values[each] for each in self.inputs)
        for axis, numbers in enumerate(inputs):
            self.basis.check_reach(self.name, self.inputs[axis].name, axis, numbers.stored())
        every = np.arange(len(self.levels), dtype=np.int32)
        by = [
            Indicators(values[f], every, len(every)) if self.levels else values[f] for f in self.by
        ]
        return Product((Expanded(inputs, self.basis), *by))

    @property
    def _lines(self) -> int:
        return len(self.basis.unpenalized)


def _cells(
    by: tuple[Expression, ...], learned: Mapping[Expression, Learned]
) -> tuple[Array, tuple[Any, ...]]:
    """The combinations that occur, in order: as codes, and as levels."""
    codes = np.array([learned[factor].values for factor in by])
    cells = codes[:, np.unique(_numbered(codes), return_index=True)[1]]
    cells = cells[:, np.lexsort(cells[::-1])]
    known: list[Any] = [learned[factor].factor.levels for factor in by]
    each = [map(own.__getitem__, row.tolist()) for own, row in zip(known, cells, strict=True)]
    return cells, tuple(zip(*each, strict=True) if len(by) > 1 else each[0])


def _numbered(codes: Array) -> Array:
    """A number for each distinct column of `codes`, in order of first appearance."""
    numbers = np.zeros(codes.shape[1], np.int64)
    for row in codes:
        numbers = pd.factorize(numbers * (int(row.max()) + 1) + row)[0]
    return numbers.astype(np.int32)


def _multipliers(factors: Iterable[Values], picks: tuple[Any, ...]) -> Iterator[Part]:
    """One column of each of a slope's factors."""
    for at, values in enumerate(factors):
        if not isinstance(values, Numbers):
            yield Contrasts(values, (picks[at] if picks else np.arange(2.0))[:, None])
        elif values.width > 1:
            yield Numbers(values.values[picks[at]], values.kept)
        else:
            yield values


def _spread(name: str, x: Array, frequency: Array | None) -> float:
    """As for any column: the sd, the range of two values, or the size of a constant."""
    weights = np.ones(len(x)) if frequency is None else frequency
    counted = x[weights > 0]
    low, high = counted.min(), counted.max()
    require_workable([name], np.abs(x).max(keepdims=True))
    if ((counted == low) | (counted == high)).all():
        return float(high - low or abs(high) or 1.0)
    total = weights.sum()
    return float(np.sqrt(weights @ (x - weights @ x / total) ** 2 / (total - (total > 1))))
