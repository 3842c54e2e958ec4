"""The columns of the data as plots use them: along an axis, or held at one value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.checks.replicates import choose_rows
from bayesglm.analysis.effects.variables import Variables as EffectVariables
from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.series import Series
from bayesglm.errors import InputError
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing
from bayesglm.report.plots import style

# Typical values come from at most this many rows.
_ENOUGH = 50_000
_MOST_NAMED = 6
# About the pixels across a panel.
_MOST_TIMES = 600
_NEW_LEVEL = "(a new level)"


@dataclass(frozen=True, eq=False)
class Column:
    """One column of the fitted rows.

    Attributes
    ----------
    name : hashable
    values : ndarray
        Numbers, or positions in `levels`.
    levels : list or None
        None for a column that varies continuously.
    times : Series or None
        For the time of an `ar1()` term: the number that stands for each time, which is the index.
    """

    name: Hashable
    values: Array
    levels: list[Any] | None
    times: pd.Series | None = None

    def grid(self, count: int) -> list[Any]:
        """Its levels, or evenly spaced values across its range."""
        if self.times is not None:
            return self.times.index.tolist()
        return self.levels or np.linspace(self.values.min(), self.values.max(), count).tolist()

    def typical(self, rows: Array) -> Any:
        """Its most common level in some rows, or its median there."""
        if self.levels is None:
            return float(np.quantile(self.values[rows], 0.5, method="lower"))
        return self.levels[np.bincount(self.values[rows]).argmax()]


@dataclass(frozen=True, eq=False)
class Variables:
    """The predictors of a model, and new rows in which most of them are held fixed."""

    model: ModelSpec
    asked: Estimand | None = None

    @cached_property
    def estimand(self) -> Estimand:
        """What is plotted: as `asked`, or else by the defaults."""
        return self.asked or Estimand.of(self.model)

    @cached_property
    def names(self) -> list[Hashable]:
        """The columns behind the terms; none where the design is a sparse matrix."""
        every = (name for names in self.model.reader.variables.values() for name in names)
        present = self.model.table.complete.variables
        found: list[Hashable] = [n for n in dict.fromkeys(every) if n in present]
        reader: Any = self.estimand.reader
        if reader is self.model.reader:
            return found
        return [n for n in found if any(n in f.expression.columns for f in reader.predictors)]

    @cached_property
    def some_rows(self) -> Array:
        """Rows that stand for the data."""
        return choose_rows(self.model, _ENOUGH, np.random.default_rng(0))

    def column(self, name: Hashable) -> Column:
        """A predictor by its name in the data."""
        if name not in self.names and name in self.estimand.groups:
            raise InputError(
                f"With {self.estimand.label}, every level of {name!r} gives the same curve. "
                'Plot another column, or use groups="observed".'
            )
        if not self.names:
            raise InputError(
                "This plot needs a predictor that is a column of a table or of a dense array, "
                "and the model has none."
            )
        if name not in self.names:
            raise InputError(
                f"The model has no predictor {name!r}. Name a column of the data: "
                f"{listing(self.names, 12)}."
            )
        return self._read(name)

    def along(self, name: Hashable) -> Column:
        """A predictor for an axis, on which the times of an `ar1()` term keep their distances."""
        column = self.column(name)
        if not (column.levels and self._is_time(name)):
            return column
        times = pd.Index(column.levels)
        numbers = pd.Series(style.time_axis(times)[0], times)
        some = np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES).round().astype(int))
        return Column(name, numbers.to_numpy()[column.values], None, numbers.iloc[some])

    def held(self, varying: list[Hashable], at: Mapping[Any, Any] | None) -> dict[Hashable, Any]:
        """A value for every other column: the one in `at`, or a typical one."""
        if not isinstance(at, Mapping | None):
            raise InputError(f"at must be a dict from columns to values; got {at!r}.")
        others = [name for name in self._needed if name not in varying]
        for name, value in (at or {}).items():
            if name not in others:
                can = f"It can hold {listing(others, 12)}" if others else "Leave it out"
                raise InputError(f"at cannot hold {name!r}, which is plotted or unused. {can}.")
            if np.ndim(value) or pd.isna(value):
                raise InputError(f"at needs one value for {name!r}; got {value!r}.")
        return {name: at[name] if at and name in at else self._typical(name) for name in others}

    def rows(self, varying: Mapping[Hashable, Any], held: Mapping[Hashable, Any]) -> Rows:
        """New rows, with the typical number of trials or weight."""
        new = {name for name, value in held.items() if value is _NEW_LEVEL}
        for _, term in self.estimand.terms("observed"):
            new |= {by.name for by in term.by if new.intersection(by.columns)}
        meanings = {key: "new" if key in new else to for key, to in self.estimand.groups.items()}
        estimand = replace(self.estimand, groups=meanings)
        frame = pd.DataFrame({**varying, **held})
        sources = self.model.reader.sources
        vectors = {
            role: np.full(len(frame), self._read(Argument(role)).typical(self.some_rows), float)
            for role in ("offset", "exposure")
            if sources.get(role, "") is None
        }
        table = estimand.reader.read(frame, **vectors)  # type: ignore[arg-type]
        rows = estimand.regroup(self.model.rows_of(table))
        if self.size is None:
            return rows
        return replace(rows, observed=replace(rows.observed, size=np.full(len(frame), self.size)))

    @cached_property
    def size(self) -> float | None:
        """The median number of trials, or variance weight."""
        size = self.model.rows.observed.size
        return None if size is None else Column("", size, None).typical(self.some_rows)

    def describe(self, held: Mapping[Hashable, Any], labels: Mapping[Any, str] | None) -> str:
        """A sentence that says where the other columns are held, and one on the groups."""
        parts = [
            f"{style.label(name, labels)} = {shown(value)}"
            for name, value in list(held.items())[:_MOST_NAMED]
        ]
        if (more := len(held) - _MOST_NAMED) > 0:
            parts.append(f"and {more:,} more at given or typical values")
        for role in "offset", "exposure":
            if self.model.reader.sources.get(role, "") is None:
                parts.append(
                    f"{role} = {shown(self._read(Argument(role)).typical(self.some_rows))}"
                )
        said = f"Held at {', '.join(parts)}." if parts else ""
        return f"{said} {self.estimand.note}".strip()

    def is_group(self, name: Hashable) -> bool:
        """Whether a column only names the groups of terms such as `(1 | g)`."""
        return EffectVariables(self.model).names_groups(name)

    @cached_property
    def _needed(self) -> list[Hashable]:
        """The predictors, then the columns that only offsets and exposures read."""
        reader = self.estimand.reader
        in_formula = (n for f in getattr(reader, "predictors", ()) for n in f.expression.columns)
        named = filter(None, map(reader.sources.get, ("offset", "exposure")))
        return list(dict.fromkeys([*self.names, *in_formula, *named]))

    def _is_time(self, name: Hashable) -> bool:
        """Whether a column, as it stands, is the time of an `ar1()` term."""
        series = (term for _, term in self.estimand.terms("observed") if isinstance(term, Series))
        return any(each.by[-1].is_column and each.by[-1].columns == (name,) for each in series)

    def _typical(self, name: Hashable) -> Any:
        if self.is_group(name):
            return _NEW_LEVEL
        return self._read(name).typical(self.some_rows)

    def _read(self, name: Hashable) -> Column:
        series = self.model.table.select([name]).iloc[:, 0]
        if series.dtype == np.float64 and not self._is_factor(name, series.to_numpy()):
            return Column(name, series.to_numpy(), None)
        codes, levels = pd.factorize(series, sort=True)
        return Column(name, codes, levels.tolist())

    def _is_factor(self, name: Hashable, values: Array) -> bool:
        """Whether numbers are labels: of groups, of a factor's levels, or just 0 and 1."""
        first = set(values[:1000].tolist())
        factors = getattr(self.model.reader, "predictors", ())
        levels = (f.levels for f in factors if f.levels and f.expression.columns == (name,))
        binary = first <= {0, 1} and bool(((values == 0) | (values == 1)).all())
        return binary or self.is_group(name) or any(first <= set(each) for each in levels)


def shown(value: Any) -> str:
    """A value of a column, as a caption or legend prints it."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return style.shortened(str(value), 30)
