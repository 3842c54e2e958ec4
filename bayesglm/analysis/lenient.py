"""Read new rows that lack a group's column, or hold levels that a plain factor has not seen."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.products import ProductDesign
from bayesglm.data.design.statistics import column_statistics
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.expression import Expression, Grouping
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.formula_reader import FormulaReader
from bayesglm.data.formula.table import Table
from bayesglm.data.formula.variables import take
from bayesglm.fitting.spec import ModelSpec
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse


@dataclass(frozen=True, eq=False)
class LenientReader(FormulaReader):
    """Gives every row the first level of the `unread` groupings, and follows the rule `unseen`."""

    model: ModelSpec
    unread: Collection[Expression]
    unseen: str

    @classmethod
    def of(cls, model: ModelSpec, unread: Collection[Expression], unseen: str) -> LenientReader:
        """The model's own reader, made lenient."""
        own = {each.name: getattr(model.reader, each.name) for each in fields(FormulaReader)}
        own["predictors"] = tuple(
            replace(factor, expression=replace(factor.expression, columns=()))
            if factor.expression in unread
            else factor
            for factor in own["predictors"]
        )
        return cls(**own, model=model, unread=unread, unseen=unseen)

    def evaluate(
        self, rows: CompleteRows, given: Mapping[str, Any], outcomes: tuple[Factor, ...]
    ) -> Table:
        values = {factor.expression: self._values(factor, rows) for factor in self.predictors}
        unknown = {
            factor: mask
            for factor in self.predictors
            if _is_plain(factor)
            and (mask := values[factor.expression] >= len(factor.levels or ())).any()
        }
        anywhere = np.any(list(unknown.values()), axis=0)
        if unknown and self.unseen == "nan":
            return self.evaluate(_only(rows, np.flatnonzero(~anywhere)), given, outcomes)
        values |= {f.expression: values[f.expression] * ~mask for f, mask in unknown.items()}
        table = self.table(rows, given, values, [factor.read(rows) for factor in outcomes])
        if not unknown:
            return table
        blends = {id(values[f.expression]): (mask, self._shares(f)) for f, mask in unknown.items()}
        designs = tuple(_Averaged.of(design, blends, anywhere) for design in table.designs)
        return replace(table, designs=designs)

    def _values(self, factor: Factor, rows: CompleteRows) -> Any:
        if factor.expression in self.unread:
            return np.zeros(len(rows.index), np.int32)
        if self.unseen != "error" and _is_plain(factor):
            factor = replace(factor, expression=Grouping(**vars(factor.expression)))
        return factor.read(rows)

    def _shares(self, factor: Factor) -> Array:
        """Each level's share of the fitted rows; a main effect's means tell it without the rows."""
        for coding, statistics in zip(self.codings, self.model.statistics, strict=False):
            for piece in (pieces[0] for pieces in coding.products if len(pieces) == 1):
                place = coding.columns.terms.get(factor.name)
                if piece.expression == factor.expression and piece.is_indicators and place:
                    means = statistics.mean[place]
                    return np.append(means, 1 - means.sum())[piece.contrast]

        def count(table: Table, *_: Any) -> Array:
            codes: Any = factor.read(table.complete)
            return np.bincount(codes, table.freq_weights, len(factor.levels or ()))

        self.model.require_rows()
        counts = np.sum(list(self.model.each_part(count)), axis=0)
        return counts / counts.sum()


@dataclass(frozen=True, eq=False)
class _Blend:
    """A factor's columns, which take their `average` in the rows of an `unknown` level."""

    part: Any
    unknown: Array
    average: Array

    @classmethod
    def of(cls, part: Any, unknown: Array, shares: Array) -> _Blend:
        if hasattr(part, "matrix"):
            return cls(part, unknown, shares @ part.matrix)
        return cls(part, unknown, np.bincount(part.column_of_level + 1, shares)[1:])

    @property
    def width(self) -> int:
        return len(self.average)

    def block(self, rows: Selection) -> Array:
        return np.where(self.unknown[rows], self.average[:, None], self.part.block(rows))


@dataclass(frozen=True, eq=False)
class _Averaged(Design):
    """The rows of `blended` where `unknown`, and elsewhere those of `plain`, which stay sparse."""

    columns: Columns
    n_rows: int
    plain: ProductDesign
    blended: ProductDesign
    unknown: Array

    @classmethod
    def of(cls, plain: Any, blends: Mapping[int, tuple[Array, Array]], unknown: Array) -> _Averaged:
        def blend(part: Any) -> Any:
            found = blends.get(id(getattr(part, "codes", None)))
            return part if found is None else _Blend.of(part, *found)

        products = (replace(each, parts=tuple(map(blend, each.parts))) for each in plain.products)
        blended = replace(plain, products=tuple(products))
        return cls(plain.columns, plain.n_rows, plain, blended, unknown)

    @property
    def block_rows(self) -> int:
        return self.plain.block_rows

    @property
    def products(self) -> Any:
        return self.plain.products

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        matrix, at = self.plain.take(rows, center), np.flatnonzero(self.unknown[rows])
        if not len(at):
            return matrix
        other: Any = self.blended.take(np.arange(self.n_rows)[rows][at], center)
        if not isinstance(matrix, Mixed):
            columns = matrix.to_array().T
            columns[:, at] = other.columns
            return Dense(columns)
        matrix.dense.columns[:, at] = other.dense.columns
        order = np.arange(matrix.shape[0])
        order[at] = len(order) + np.arange(len(at))
        entries = sparse.vstack([matrix.sparse.entries, other.sparse.entries], format="csr")
        return replace(matrix, sparse=Sparse(entries[order]))

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)


def _is_plain(factor: Factor) -> bool:
    return factor.levels is not None and not isinstance(factor.expression, Grouping)


def _only(rows: CompleteRows, at: Array) -> CompleteRows:
    variables = {name: take(variable, at) for name, variable in rows.variables.items()}
    kept = at if rows.kept is None else rows.kept[at]
    return replace(rows, variables=variables, index=rows.index[at], kept=kept)
