"""A model and its results, less the rows."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from bayesglm.analysis.learning.removed import (
    Removed,
    RemovedDesign,
    counted_rows,
    counted_table,
    has_rows,
    refuse,
)
from bayesglm.analysis.learning.update import is_reducible
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.errors import BayesGLMError
from bayesglm.families import Response
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.problem import Problem
from bayesglm.model import GLM
from bayesglm.results import Results


class RowlessGLM(GLM):
    """A model that remembers the few things that it worked out from its rows."""

    start: Array
    momentless: tuple[int, ...]
    _missing_moments: Mapping[str, int]

    @cached_property
    def problem(self) -> Problem:
        joint = self.prior.joint
        return Problem(self.rows, self.layout, self.family, joint, self.start, self.momentless)

    def continued(self, table: Table, rows: Rows) -> Self:
        new = super().continued(table, rows)
        vars(new).update({name: getattr(self, name) for name in RowlessGLM.__annotations__})
        return new

    def _response_of(self, table: Table) -> Response | None:
        if table.response is table.index:  # both removed
            return self.response
        return super()._response_of(table)

    fit = replace = refuse


def without_rows(results: Results) -> Results:
    """Results that hold no rows, but the numbers from them that a summary shows."""
    model = results.model
    if not has_rows(model.rows):
        return results
    problem, table = model.problem, _counts(model)
    reduced = None
    if is_reducible(results):
        reduced = reduce_rows(model.rows, problem.start[model.layout.places[0]])
    rows = counted_rows(table, model.rows, reduced)
    rowless = RowlessGLM.__new__(RowlessGLM)
    vars(rowless).update(
        {name: getattr(model, name) for name in ModelSpec.__annotations__},
        table=table,
        rows=rows,
        response=replace(model.response, y=rows.observed.y, size=rows.observed.size),  # type: ignore[arg-type]
        start=problem.start,
        momentless=problem.momentless,
        _missing_moments=model._missing_moments,
    )
    return Results(rowless, results.fit, results.notes, _from_rows(results))


def _counts(model: GLM) -> Table:
    table, n_rows = model.table, model.rows.n_rows
    if not isinstance(table, PartitionedTable):
        return counted_table(table)
    used: Any = Removed(n_rows, model.nobs)
    offered: Any = Removed(n_rows + table.n_dropped)
    variables = dict.fromkeys(table.example.complete.variables, used)
    complete = CompleteRows(
        variables, offered, used, used if table.n_dropped else None, table.missing
    )
    designs = tuple(RemovedDesign(columns, n_rows) for columns in model.reader.columns)
    given = table.offset, table.freq_weights, table.var_weights
    offset, frequency, weights = (None if each is None else used for each in given)
    return Table(designs, used, offset, frequency, weights, complete)


def _from_rows(results: Results) -> dict[str, Any]:
    names = ["llf", "deviance", "_mode"]
    pools = (pool for columns in results.model.reader.columns for pool in columns.pools.values())
    if any(pool.kind != "group" for pool in pools):
        names.append("edf_shares")
    known = {}
    for name in names:
        with suppress(BayesGLMError):  # not every fit has a mode or a deviance
            known[name] = getattr(results, name)
    return known
