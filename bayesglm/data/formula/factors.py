"""A factor of a formula, with all that it learned from the training data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.clock import Clock
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Expression, Grouping, Memory, Times
from bayesglm.data.formula.functions import Coded
from bayesglm.data.formula.levels import codes_among, open_codes, plain_levels, sorted_levels
from bayesglm.data.formula.limits import MAX_LEVELS
from bayesglm.data.formula.scope import can_change
from bayesglm.data.formula.text import refuse_misread, warn_of_lookalikes
from bayesglm.data.formula.transforms import Transform
from bayesglm.data.formula.variables import Labels, Variable, as_labels, as_numbers, take
from bayesglm.errors import DataError, DataWarning, FormulaError, InputError, warn

# A numeric factor's columns, or a categorical one's codes.
Values: TypeAlias = Numbers | Array
# Enough to notice a threshold that moves past 2% of the rows.
_PROBES = 64


@dataclass(frozen=True, eq=False)
class Factor:
    """An expression whose meaning the training data have fixed.

    Attributes
    ----------
    expression : Expression
    learned : tuple of Transform
        The state of its transforms, in the order that it calls them.
    levels : tuple or None
        None for a numeric factor.
    width : int
        The number of columns of a numeric factor.
    portable : bool
        Whether a row has the same value alone as among the training rows.
    probe : tuple or None
        If it calls the user's code: some inputs, and its values for them when it was learned.
    """

    schema = "formula.factor"

    expression: Expression
    learned: tuple[Transform, ...]
    levels: tuple[Any, ...] | None
    width: int = 1
    portable: bool = True
    probe: tuple[dict[Hashable, Variable], Array] | None = None

    @property
    def name(self) -> str:
        """How column names spell it."""
        return self.expression.name

    def read(self, rows: CompleteRows) -> Values:
        """Its values in new rows."""
        if not self.portable:
            raise FormulaError(
                f"{self.name!r} depends on the other rows, so it has no fixed meaning for new "
                "data. Use a form that remembers the training data, such as center(x), "
                "standardize(x) or pd.cut(x, edges), or compute it as a column before fitting."
            )
        if not len(rows.index):
            shape = (0,) if self.width == 1 else (self.width, 0)
            return np.empty(0, np.int32) if self.levels else Numbers(np.empty(shape))
        if self.probe is not None:
            self._check_unchanged(*self.probe)
        return self._values(rows.variables, rows.index)

    def has_new_group(self, rows: CompleteRows) -> bool:
        """Whether it names groups, and one in these rows is not among its levels."""
        is_grouping = isinstance(self.expression, Grouping)
        return is_grouping and _as_array(self.read(rows)).max() >= len(self.levels or ())

    @cached_property
    def _clock(self) -> Clock:
        return Clock.of(self.name, self.levels or ())

    def _check_unchanged(self, inputs: dict[Hashable, Variable], expected: Array) -> None:
        found = _as_array(self._values(inputs, pd.RangeIndex(_PROBES)))
        # The slack allows for single precision on another machine.
        slack = 1e-6 * np.ptp(expected, axis=1) + 1e-12 * np.abs(expected).max(axis=1)
        if (np.abs(found - expected).max(axis=1) > slack).any():
            raise FormulaError(
                f"{self.name!r} no longer gives the values that it gave when the model was built: "
                "a function in it, or something that the function reads, has changed. Restore "
                "it, or build the model again."
            )

    def _values(self, variables: Mapping[Hashable, Variable], index: pd.Index) -> Values:
        found = self.expression.evaluate(variables, index, Memory(self.learned))
        variable = found.labels if isinstance(found, Coded) else found
        if self.levels is not None:
            if isinstance(self.expression, Times):
                return self._clock.codes(self.name, as_labels(variable))
            coder = open_codes if isinstance(self.expression, Grouping) else codes_among
            return coder(self.name, as_labels(variable), self.levels)
        numbers = as_numbers(variable)
        if numbers is None or numbers.width != self.width:
            raise DataError(
                f"{self.name!r} gave {self.width} numeric column(s) when the model was built, "
                "but gives something else for the new data."
            )
        return numbers


class Learned(NamedTuple):
    """A new factor, its values in the training rows, and the contrast that the user asked for."""

    factor: Factor
    values: Values
    contrast: Any = None


def learn_factor(
    expression: Expression,
    rows: CompleteRows,
    is_response: bool = False,
    known: tuple[Transform, ...] = (),
    weights: Array | None = None,
) -> Learned:
    """Evaluate an expression on the training rows, learning the transforms that are not `known`."""
    memory = Memory(known, weights)
    found = expression.evaluate(rows.variables, rows.index, memory)
    if isinstance(expression, Grouping) and not isinstance(found, Coded):
        found = Coded(_as_groups(expression, found))
    if is_response and isinstance(found, Labels) and _is_zero_one_text(found):
        found = Coded(found, levels=("0", "1"))
    if isinstance(found, Labels):
        _refuse_accidents(expression, found, rows)
        found = Coded(found)
    if isinstance(found, Coded):
        levels = _levels(expression.name, found, rows, is_response)
        factor = Factor(expression, memory.learned, levels)
        learned = Learned(factor, codes_among(factor.name, found.labels, levels), found.contrast)
    else:
        learned = Learned(Factor(expression, memory.learned, None, found.width), found)
    if expression.row_wise or _same_alone(learned, rows):
        return learned._replace(factor=_with_probe(learned.factor, rows))
    if weights is not None and (weights != 1).any():
        warn(
            f"{expression.name!r} depends on the other rows, and counts each of them once whatever "
            "its freq_weights. center() and standardize() use the weights.",
            DataWarning,
        )
    return learned._replace(factor=replace(learned.factor, portable=False))


def _with_probe(factor: Factor, rows: CompleteRows) -> Factor:
    """Record what the user's code gives now, since it cannot be copied as a constant is."""
    if not any(map(can_change, factor.expression.captured.values())):
        return factor
    inputs = {name: _typical(rows.variables[name]) for name in factor.expression.columns}
    try:
        values = factor._values(inputs, pd.RangeIndex(_PROBES))
    except InputError:  # it is defined only for the combinations that occur
        return factor
    return replace(factor, probe=(inputs, _as_array(values)))


def _typical(variable: Variable) -> Variable:
    """Values across a column's range. They are saved, so they must not give its rows away."""
    if isinstance(variable, Labels):
        used = variable.used()
        codes = used[np.linspace(0, len(used) - 1, _PROBES).round().astype(int)]
        if variable.kind in ("category", "boolean"):
            return replace(variable, codes=codes)
        shown, codes = np.unique(codes, return_inverse=True)
        return replace(variable, codes=codes, levels=variable.levels[shown])
    values = variable.stored()
    found = np.quantile(values, np.linspace(0, 1, _PROBES), method="nearest")
    if (found % 1).any() and 2 * len(np.unique(found)) > min(len(values), _PROBES):
        # A measurement, not codes: take points between the values.
        edges = np.quantile(values, np.linspace(0, 1, _PROBES + 1))
        found = (edges[:-1] + edges[1:]) / 2
    return Numbers(found)


def _as_groups(expression: Expression, variable: Variable) -> Labels:
    if isinstance(variable, Numbers) and variable.width > 1:
        raise FormulaError(f"{expression.name!r} has several columns, so it cannot name groups.")
    labels = as_labels(variable)
    if len(labels.used()) < 2:
        raise DataError(f"{expression.name!r} has only one level. Remove its group term.")
    measured = isinstance(variable, Numbers) and not isinstance(expression, Times)
    if measured and (labels.levels.to_numpy() % 1).any():
        warn(
            f"{expression.name!r} holds fractions, and each of its {len(labels.levels):,} values "
            "becomes a group. The groups go after the bar, as in (0 + x | g); if these are "
            "groups, wrap them in C().",
            DataWarning,
        )
    return labels


def _is_zero_one_text(labels: Labels) -> bool:
    return labels.kind == "text" and len(labels.levels) <= 2 and set(labels.levels) <= {"0", "1"}


def _refuse_accidents(expression: Expression, labels: Labels, rows: CompleteRows) -> None:
    """Check values that would become a factor although the user did not ask for one."""
    refuse_misread(expression.columns[0] if expression.is_column else expression.name, labels)
    count = len(labels.used())
    if labels.kind == "boolean" and count == 1 and re.search("[=!]=", expression.code):
        warn(
            f"{expression.name!r} is {bool(labels.codes[0])} in every row. Check the spelling of "
            "the value, and whether the column holds text or numbers.",
            DataWarning,
        )
    if labels.kind == "text" and 30 <= count <= MAX_LEVELS and count > 0.9 * len(rows.index):
        warn(
            f"{expression.name!r} has {count:,} distinct values in {len(rows.index):,} rows, like "
            "an identifier, and each becomes a level. Remove it, or wrap it in C() to keep it.",
            DataWarning,
        )


def _levels(name: str, coded: Coded, rows: CompleteRows, is_response: bool) -> tuple[Any, ...]:
    labels = coded.labels
    count = len(labels.used() if coded.levels is None else coded.levels)
    if count > MAX_LEVELS:
        raise DataError(
            f"{name!r} has {count:,} levels; the limit is {MAX_LEVELS:,}. If it is an identifier, "
            "leave it out of the formula; otherwise merge its levels. A continuous number cannot "
            "be a factor, a group or a curve's by=."
        )
    levels = sorted_levels(labels) if coded.levels is None else coded.levels
    if is_response and len(levels) == 1 and labels.kind == "category" and len(labels.levels) == 2:
        # The declared order still says whether the one value seen is the event.
        levels = plain_levels(labels.levels)
    if len(levels) < 2:
        after = " once rows with missing values are left out" if rows.missing else ""
        after = after or " among the rows that have weight" * (rows.kept is not None)
        cure = "Code it as 0 and 1" if is_response else "Remove it from the formula"
        raise DataError(
            f"{name!r} has only one level{after}: {', '.join(map(repr, levels))}. {cure}, or list "
            "all of its levels in C(..., levels=[...])."
        )
    warn_of_lookalikes(name, levels)
    return levels


def _same_alone(learned: Learned, rows: CompleteRows) -> bool:
    """Rebuild a few rows singly: the extremes, which summaries of a batch affect most, and more."""
    factor, values, _ = learned
    whole = _as_array(values)
    used = {name: rows.variables[name] for name in factor.expression.columns}
    probes = set(np.linspace(0, len(rows.index) - 1, 4).astype(int))
    for column in [whole[0], *(_raw(variable) for variable in list(used.values())[:4])]:
        probes |= {column.argmin(), column.argmax()}
    tolerance = 1e-9 * np.ptp(whole, axis=1) + 1e-13 * np.abs(whole).max(axis=1)
    for at in sorted(probes):
        row = slice(at, at + 1)
        alone = {name: take(variable, row) for name, variable in used.items()}
        try:
            again = factor.read(replace(rows, variables=alone, index=rows.index[row]))
        except InputError:
            return False
        if (np.abs(_as_array(again)[:, 0] - whole[:, at]) > tolerance).any():
            return False
    return True


def _as_array(values: Values) -> Array:
    return values.block(slice(None)) if isinstance(values, Numbers) else values[None]


def _raw(variable: Variable) -> Array:
    return variable.stored() if isinstance(variable, Numbers) else variable.codes
