"""The rows of a fit as a file holds them: a model frame, as in R, from which the designs follow."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.data.design.base import Columns, Design
from bayesglm.data.design.products import Product, ProductDesign
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.stacked import FilledDesign
from bayesglm.data.formula import Reader, Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.formula_reader import FormulaReader
from bayesglm.errors import BayesGLMError
from bayesglm.linalg.matrix import Dense, Mixed, Sparse
from bayesglm.storage.schema import build, fields_of

# Two ways to the same column differ by rounding, some five orders of magnitude below this.
_SAME = 1e-11


def describe_rows(reader: Reader, table: Table) -> dict[str, Any]:
    """The variables in use and the value of each factor, so that loading need run no code.

    Where those do not give the fitted designs, the designs themselves are stored: for a sparse
    `exog`, or when a function in the formula has changed its meaning since the fit.
    """
    rows = replace(table.complete, variables=dict(table.complete.variables))
    found = {
        "labels": rows.input_index,
        **fields_of(rows, "input_index", "index"),
        "response": fields_of(table.response, "index"),
        "vectors": fields_of(table, "designs", "response", "complete"),
    }
    predictors = reader.predictors if isinstance(reader, FormulaReader) else ()
    with suppress(BayesGLMError, KeyError), warnings.catch_warnings(action="ignore"):
        factors = tuple(replace(each, portable=True).read(rows) for each in predictors)
        if all(map(_same, _designs(reader, rows, factors), table.designs)):
            return found | {"factors": factors}
    return found | {"matrices": tuple(map(_describe_matrix, table.designs))}


def restore_rows(reader: Reader, saved: Mapping[str, Any]) -> Table:
    """The inverse of `describe_rows`."""
    rest = dict(saved)
    labels, response, vectors = map(rest.pop, ("labels", "response", "vectors"))
    factors, matrices = rest.pop("factors", ()), rest.pop("matrices", None)
    index = labels if rest["kept"] is None else labels[rest["kept"]]
    if len(index) != len(response["values"]):
        raise ValueError("its labels do not match its rows")
    rows = build(CompleteRows, rest, input_index=labels, index=index)
    if matrices is None:
        designs = _designs(reader, rows, factors)
    else:
        designs = tuple(map(_restore_matrix, reader.columns, matrices))
    raw = build(RawResponse, response, index=index)
    return build(Table, vectors, designs=designs, response=raw, complete=rows)


def _designs(reader: Reader, rows: CompleteRows, factors: Sequence[Any]) -> tuple[Design, ...]:
    if isinstance(reader, FormulaReader):
        values = dict(zip((each.expression for each in reader.predictors), factors, strict=True))
        return tuple(coding.design(values, len(rows.index)) for coding in reader.codings)
    parts: Any = (tuple(rows.variables[x] for x in names) for names in reader.variables.values())
    return (ProductDesign(reader.columns[0], len(rows.index), tuple(map(Product, parts))),)


def _same(one: Design, other: Design) -> bool:
    """Whether a few random sums of the rows agree, in each column's own units."""
    rng = np.random.default_rng(0)
    for start in range(0, one.n_rows, one.block_rows):
        rows = slice(start, min(start + one.block_rows, one.n_rows))
        weights = rng.normal(size=(4, rows.stop - start))
        first, second = (each.take(rows).pullback(weights) for each in (one, other))
        if (np.abs(first - second) > _SAME * np.abs(first).max(axis=0)).any():
            return False
    return True


def _describe_matrix(design: Design) -> dict[str, Any]:
    matrix = design.take(slice(0, design.n_rows))
    if not isinstance(matrix, Mixed):
        return {"dense": matrix.to_array()}
    thin = {"sparse": matrix.sparse.entries, "sparse_at": matrix.sparse_at}
    return {"dense": matrix.dense.to_array(), **thin}


def _restore_matrix(columns: Columns, saved: Mapping[str, Any]) -> Design:
    dense = Dense(saved["dense"].T)
    if "sparse" not in saved:
        return FilledDesign(columns, dense.shape[0], dense)
    dense_at = np.setdiff1d(np.arange(len(columns.names)), saved["sparse_at"])
    matrix = Mixed(dense, Sparse(saved["sparse"]), dense_at, saved["sparse_at"])
    return FilledDesign(columns, dense.shape[0], matrix)
