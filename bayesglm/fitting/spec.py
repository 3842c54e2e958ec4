"""A model's specification: the one place that joins data, family and priors."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from bayesglm import families
from bayesglm.arrays import Array
from bayesglm.data.design.base import ColumnStatistics
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Reader, Table
from bayesglm.data.partitioned.remote import Remote
from bayesglm.data.partitioned.rows import PartitionedRows
from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.families import Family, Response
from bayesglm.families.limited import for_response
from bayesglm.fitting import notes
from bayesglm.fitting.centring import centred
from bayesglm.fitting.coded import CodedModel, coded_rows, frames_of, read_rows
from bayesglm.fitting.parameters import lay_out, name_coefficients
from bayesglm.fitting.priors import PriorChoices, build_prior, given_columns
from bayesglm.fitting.remnant import Remnant, refuse, vectors_of
from bayesglm.fitting.source import Source
from bayesglm.fitting.start import feasible_start
from bayesglm.inference.fit import Fit
from bayesglm.inference.linear_data import LinearData
from bayesglm.inference.problem import Problem
from bayesglm.priors import report
from bayesglm.priors.compiled import ModelPrior
from bayesglm.priors.target import Coefficients
from bayesglm.progress import showing


class ModelSpec(CodedModel):
    """The rows, their coding, the family and the priors. `GLM` is its public face."""

    updated: bool
    _source: Source
    _given_family: Family
    _choices: PriorChoices
    # Set if the rows are gone; `table` and `rows` then hold only their counts.
    remnant: Remnant | None = None

    @showing(None)
    def _build(
        self,
        source: Source,
        family: str | Family,
        choices: PriorChoices,
        like: ModelSpec | None = None,
    ) -> Self:
        """Set every attribute, taking the data as `like` read them if it is given."""
        given = families.resolve(family)
        reader, table = (like.reader, like.table) if like else source.read()
        at_hand = table.example if isinstance(table, PartitionedTable) else table
        assert at_hand.response is not None
        family = for_response(given, at_hand.response)
        response = family.read(at_hand.response, at_hand.var_weights)
        family = family.bound_to(response).fitted_to(reader.columns[0])
        layout = lay_out(family, reader)
        statistics = like.statistics if like and not like.updated else table.statistics()
        coefficients = tuple(
            centred(among, at, given_columns(choices, family, layout, among, at), reader, table)
            for at, among in enumerate(
                name_coefficients(family, layout, reader.columns, statistics)
            )
        )
        frames = frames_of(coefficients)
        rows: Rows
        if isinstance(table, PartitionedTable):
            response = replace(response, y=Remote.like(response.y), size=Remote.like(response.size))
            rows = PartitionedRows.of(table, partial(read_rows, family, response, frames))
        else:
            rows = coded_rows(table, response, frames)
        nobs, family = _count(rows), family.tuned_to(rows.observed)
        vars(self).update(
            family=family,
            nobs=nobs,
            reader=reader,
            table=table,
            response=response,
            statistics=statistics,
            rows=rows,
            layout=layout,
            coefficients=coefficients,
            prior=build_prior(choices, family, rows, layout, coefficients, float(nobs)),
            updated=False,
            _source=source,
            _given_family=given,
            _choices=choices,
        )
        return self

    @classmethod
    def restored(
        cls,
        reader: Reader,
        data: Table | Remnant,
        statistics: tuple[ColumnStatistics, ...],
        family: Family,
        response: Response,
        prior: Callable[[int, tuple[Coefficients, ...]], ModelPrior],
        centring: Mapping[int, Mapping[str, Any]],
        **given: Any,
    ) -> Self:
        """A model from what an earlier `_build` learned, and the attributes that it was `given`."""
        layout = lay_out(family, reader)
        named = name_coefficients(family, layout, reader.columns, statistics)
        coefficients = tuple(replace(each, **centring.get(at, {})) for at, each in enumerate(named))
        new = cls.__new__(cls)
        vars(new).update(
            given,
            family=family,
            reader=reader,
            response=response,
            statistics=statistics,
            layout=layout,
            coefficients=coefficients,
            prior=prior(layout.size, coefficients),
        )
        vars(new).update(new._holding(data))
        return new

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A model is immutable; model.replace({name}=...) gives a new one.")

    def __repr__(self) -> str:
        what = (
            self.reader.formula or f"{self.response.name} on {self.coefficients[0].width} columns"
        )
        return f"<GLM {what}: {self.family.name}, {self.family.link.name} link, n = {self.nobs:,}>"

    def continued(self, data: Table | Remnant, **changes: Any) -> Self:
        """The model with more rows, and with its coding, centring and priors as they are."""
        new = type(self).__new__(type(self))
        names = CodedModel.__annotations__ | ModelSpec.__annotations__
        vars(new).update({name: getattr(self, name) for name in names})
        vars(new).update(
            self._holding(data), updated=True, _source=self._source.without_rows(), **changes
        )
        return new

    def _holding(self, data: Table | Remnant) -> dict[str, Any]:
        """The attributes that follow from the rows, or from what is left of them."""
        if isinstance(data, Table):
            response = self._response_of(data)
            rows = coded_rows(data, response, frames_of(self.coefficients))
            return {"table": data, "rows": rows, "response": response, "nobs": _count(rows)}
        table, rows = data.stand_ins(self.reader.columns, frames_of(self.coefficients)[1])
        gone: dict[str, Any] = {"y": rows.observed.y, "size": rows.observed.size}
        found = {"table": table, "rows": rows, "response": replace(self.response, **gone)}
        return found | {"nobs": _whole(data.nobs), "remnant": data}

    def less_rows(self, reduced: LinearData | None) -> Remnant:
        """What would be left of the rows; `reduced` stands for them in the likelihood."""
        table = self.table
        at_hand = table.example if isinstance(table, PartitionedTable) else table
        return Remnant(
            self.rows.n_rows,
            table.n_dropped,
            self.nobs,
            table.missing,
            tuple(at_hand.complete.variables),
            vectors_of(table, self.rows),
            self.trials_columns,
            self.problem.start,
            self._missing_moments,
            reduced,
        )

    def require_rows(self) -> None:
        """Refuse if the model was saved without its rows."""
        if self.remnant:
            refuse()

    @cached_property
    def trials_columns(self) -> tuple[Hashable, ...]:
        """The response's columns that were the number of trials in the training data."""
        if self.remnant:
            return self.remnant.trials
        table = self.table.example if isinstance(self.table, PartitionedTable) else self.table
        trials = (self.rows if table is self.table else self.rows_of(table)).observed.size
        if trials is None or not self.family.discrete:
            return ()
        factors = self.reader.response  # type: ignore[attr-defined]
        columns = table.select(name for factor in factors for name in factor.expression.columns)
        return tuple(name for name, column in columns.items() if np.array_equal(column, trials))

    @property
    def response_name(self) -> str:
        """The response's name, less any function that only says how it was seen or is ordered."""
        if not (self.reader.formula and (self.family.limited or self.family.cut_names)):
            return self.response.name
        code = self.reader.response[0].expression.code  # type: ignore[attr-defined]
        return _wrapped_column(ast.parse(code, mode="eval").body) or self.response.name

    @property
    def missing(self) -> str:
        """What is done with rows that have missing values: "drop" or "raise"."""
        return str(self._source.arguments["missing"])

    @cached_property
    def problem(self) -> Problem:
        """The model as the fitting routes see it."""
        if self.remnant:
            start = self.remnant.start
        else:
            start = feasible_start(self.family, self.rows, self.layout, self.coefficients)
            start = np.r_[start, self.prior.start]
        lacking = self._missing_moments
        momentless = tuple(
            among.start + at
            for among in (self.coefficients if lacking else ())
            for at, name in enumerate(among.names)
            if name in lacking
        )
        return Problem(self.rows, self.layout, self.family, self.prior.joint, start, momentless)

    @property
    def fixed_hyperparameters(self) -> Mapping[str, float]:
        """The family's extra parameters that are fixed to a number."""
        return {each.name: each.fixed for each in self.family.extras if each.fixed is not None}

    def undefined_moments(self, fit: Fit) -> Mapping[str, int]:
        """The parameters known to have no posterior mean (1), or a mean but no sd (2)."""
        return {} if fit.maximum_likelihood else self._missing_moments

    @cached_property
    def _missing_moments(self) -> Mapping[str, int]:
        return self.remnant.missing_moments if self.remnant else notes.missing_moments(self)

    def prior_summary(self) -> pd.DataFrame:
        """Each parameter's prior, with the numbers that defaults and `autoscale` came to."""
        return report.table(self.prior, self.fixed_hyperparameters)

    def prior_lines(self) -> list[str]:
        """The priors in a few short strings."""
        return report.lines(self.prior, self.fixed_hyperparameters)

    def prior_density(self, name: str, x: Array) -> Array | None:
        """A reported parameter's marginal prior density; None where it has no closed form."""
        return report.density(self.prior, name, np.asarray(x, float))


def _wrapped_column(node: ast.expr) -> str | None:
    """The column that a response's code censors, truncates or orders, if that is all it does."""
    match node:
        case ast.Call(ast.Name("Q" | "_stored"), [ast.Constant(column)]):
            return str(column)
        case ast.Call(ast.Name("censored" | "truncated" | "C" | "factor"), [inner, *_]):
            return _wrapped_column(inner)
        case ast.Call(ast.Name("Surv"), arguments, keywords):
            given = dict(zip(("time", "time2", "event"), arguments, strict=False))
            given |= {str(each.arg): each.value for each in keywords}
            return _wrapped_column(given["time2" if len(given) == 3 else "time"])
    return None


def _count(rows: Rows) -> float:
    total = float(rows.n_rows)
    if rows.observed.frequency is not None:
        total = float(sum(rows.observed.each_part(lambda part: np.asarray(part.frequency).sum())))
    return _whole(total)


def _whole(total: float) -> float:
    return int(total) if total % 1 == 0 else total
