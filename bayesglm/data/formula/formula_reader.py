"""Read a table through a formula, the same way for fitting and for prediction."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bayesglm.data.design.base import Columns
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import censoring, vectors
from bayesglm.data.formula.coding import Coding, learn_coding
from bayesglm.data.formula.complete import Argument, CompleteRows, complete_rows
from bayesglm.data.formula.expression import Expression, Grouping
from bayesglm.data.formula.factors import Factor, Values, learn_factor
from bayesglm.data.formula.frames import Frame, as_frame
from bayesglm.data.formula.kinds import Kind
from bayesglm.data.formula.messages import no_column
from bayesglm.data.formula.multipliers import with_multipliers
from bayesglm.data.formula.response import join_response
from bayesglm.data.formula.scope import Scope
from bayesglm.data.formula.sides import DISPERSION, Formula, parse_formula, parse_side
from bayesglm.data.formula.table import Reader, Table
from bayesglm.data.formula.transforms import Transform
from bayesglm.data.formula.variables import Variable, read_variable
from bayesglm.errors import DataError, DataWarning, FormulaError, InputError


@dataclass(frozen=True, eq=False)
class FormulaReader(Reader):
    """A formula with the kinds, levels, knots and codings that the training data gave it."""

    schema = "formula"

    formula: str
    dispersion_formula: str | None
    sources: Mapping[str, str | None]
    kinds: Mapping[Hashable, Kind]
    response: tuple[Factor, ...]
    predictors: tuple[Factor, ...]
    codings: tuple[Coding, ...]
    parameter_formulas: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def side_formulas(self) -> Mapping[str, str]:
        first = {} if self.dispersion_formula is None else {DISPERSION: self.dispersion_formula}
        return {**first, **self.parameter_formulas}

    @property
    def columns(self) -> tuple[Columns, ...]:
        return tuple(coding.columns for coding in self.codings)

    @property
    def variables(self) -> Mapping[str, tuple[str, ...]]:
        return {term: names for coding in self.codings for term, names in coding.variables.items()}

    def frame(self, new: Any) -> Frame:
        return as_frame(new, self.kinds)

    def read(
        self,
        new: Any,
        *,
        response: bool = False,
        weights: bool = False,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        frame = self.frame(new)
        if not response:
            self._require_groups(frame)
        given = vectors.for_new_data(self.sources, frame, weights, offset=offset, exposure=exposure)
        return self._read(frame, given, self.response if response else ())

    def _require_groups(self, frame: Frame) -> None:
        """Name the way to predict without the column of a group term."""
        groupings = (f.expression for f in self.predictors if isinstance(f.expression, Grouping))
        for name in (name for each in groupings for name in each.columns):
            if name not in frame.counts and name not in frame.index.names:
                raise DataError(
                    f"{no_column(name, frame.names, new=True)} For no group in particular, pass "
                    'groups="population", "typical" or "new".'
                )

    def read_training(self, data: Any) -> Table:
        """Read part of the training data, less its rows of weight zero, without the weights."""
        return self._read(as_frame(data), self.sources, self.response, unchecked="freq_weights")

    def read_counted(self, new: Any, freq_weights: Any, **passed: Any) -> Table:
        """Read new rows with their responses, less those of weight zero, without the weights."""
        frame = self.frame(new)
        given = vectors.for_new_data(
            self.sources, frame, False, freq_weights=freq_weights, **passed
        )
        return self._read(frame, given, self.response, unchecked="freq_weights")

    def _read(
        self,
        frame: Frame,
        given: Mapping[str, Any],
        outcomes: tuple[Factor, ...],
        unchecked: str | None = None,
    ) -> Table:
        raw = _read_columns(frame, (factor.expression for factor in outcomes + self.predictors))
        alike = {name: self.kinds[name].conform(name, variable) for name, variable in raw.items()}
        alike = censoring.with_open_ends((factor.expression.code for factor in outcomes), alike)
        rows = complete_rows(vectors.gather(given, frame) | alike, frame.index)
        if unchecked in (named := vectors.sources(given)):
            rows = vectors.counted(rows, named[unchecked] or Argument(unchecked))
        given = {role: value for role, value in given.items() if role != unchecked}
        return self.evaluate(rows, given, outcomes)

    def evaluate(
        self, rows: CompleteRows, given: Mapping[str, Any], outcomes: tuple[Factor, ...]
    ) -> Table:
        """The table of complete rows."""
        values = {factor.expression: factor.read(rows) for factor in self.predictors}
        return self.table(rows, given, values, [factor.read(rows) for factor in outcomes])

    def table(
        self,
        rows: CompleteRows,
        given: Mapping[str, Any],
        values: Mapping[Expression, Values],
        outcomes: list[Values],
    ) -> Table:
        """The table of rows whose factors have been evaluated."""
        designs = tuple(coding.design(values, len(rows.index)) for coding in self.codings)
        response = join_response(self.response, outcomes, rows) if outcomes else None
        offsets = []
        for expression, found in values.items():
            if expression.is_offset:
                if not isinstance(found, Numbers) or found.width > 1:
                    raise FormulaError(f"{expression.name} must give one number for each row.")
                offsets.append(found.floats())
        return Table.assemble(designs, response, rows, given, offsets)


def read_formula(
    formula: str,
    data: Any,
    *,
    sides: Mapping[str, str] | None = None,
    offset: Any = None,
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    missing: str = "drop",
    scope: Mapping[str, Any] | None = None,
) -> tuple[Reader, Table]:
    """Read training data through a formula.

    Parameters
    ----------
    formula : str
    data : DataFrame, polars DataFrame, Arrow table or dict of columns
    sides : mapping of str to str, optional
        Right-hand sides for a family's parameters, that of "dispersion" first. Each gives a design.
    offset, exposure, freq_weights, var_weights : str or array_like, optional
        A column's name, or one value per row.
    missing : {"drop", "raise"}
    scope : mapping, optional
        Where the formula finds functions, modules and constants.

    Returns
    -------
    Reader
        Reads new data the same way.
    Table
        The training data.
    """
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError("The formula comes first, then the data.")
    frame = as_frame(data)
    given = vectors.by_role(offset, exposure, freq_weights, var_weights)
    names = Scope(frame.counts, len(frame.index), {} if scope is None else scope)
    parsed = parse_sides(formula, sides or {}, names, vectors.sources(given))
    return learn_formula((formula, sides or {}), parsed, frame, given, missing, {})


def parse_sides(
    formula: str, sides: Mapping[str, str], names: Scope, sources: Mapping[str, str | None]
) -> list[Formula]:
    """The mean's formula, then those of the family's other parameters."""
    mean = parse_formula(formula, names, sources.values())
    return [
        mean,
        *(parse_side(*each, names, mean.response, sources.values()) for each in sides.items()),
    ]


def learn_formula(
    texts: tuple[str, Mapping[str, str]],
    parsed: Sequence[Formula],
    frame: Frame,
    given: Mapping[str, Any],
    missing: str,
    known: Mapping[Expression, tuple[Transform, ...]],
) -> tuple[FormulaReader, Table]:
    """Learn the levels, codings and whichever transforms are not `known` from these rows."""
    mean, sources = parsed[0], vectors.sources(given)
    raw = _read_columns(frame, [*mean.response, *(x for side in parsed for x in side.expressions)])
    raw = censoring.with_open_ends((each.code for each in mean.response), raw)
    every = complete_rows(raw | vectors.gather(given, frame), frame.index, str(missing))
    frequency = vectors.checked({"freq_weights": given["freq_weights"]}, every).get("freq_weights")
    key = None if frequency is None else sources["freq_weights"] or Argument("freq_weights")
    rows = vectors.counted(every, key)
    weights = vectors.counts(rows, key)
    parsed = [with_multipliers(side, rows) for side in parsed]
    expressions = list(dict.fromkeys(each for side in parsed for each in side.expressions))
    frequency = None if frequency is None else frequency[frequency > 0]
    outcomes = [learn_factor(y, rows, True, known.get(y, ()), weights) for y in mean.response]
    learned = {x: learn_factor(x, rows, False, known.get(x, ()), weights) for x in expressions}
    reader = FormulaReader(
        texts[0],
        texts[1].get(DISPERSION),
        sources,
        {name: Kind.of(variable) for name, variable in raw.items()},
        tuple(found.factor for found in outcomes),
        tuple(found.factor for found in learned.values()),
        tuple(
            learn_coding(side.terms, side.pooled, learned, len(rows.index), frequency)
            for side in parsed
        ),
        parameter_formulas={name: x for name, x in texts[1].items() if name != DISPERSION},
    )
    if rows is not every:
        # Rows of weight zero taught nothing, but get fitted values if the model reaches them all.
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=DataWarning):
            if not any(factor.has_new_group(every) for factor in reader.predictors):
                return reader, reader.evaluate(every, given, reader.response)
    values = {expression: found.values for expression, found in learned.items()}
    return reader, reader.table(rows, given, values, [found.values for found in outcomes])


def _read_columns(frame: Frame, expressions: Iterable[Expression]) -> dict[Hashable, Variable]:
    names = dict.fromkeys(name for expression in expressions for name in expression.columns)
    return {name: read_variable(name, frame.column(name)) for name in names}
