"""Read a further batch of training rows as the first one was read."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.stacked import FilledDesign
from bayesglm.data.formula import Reader, Table, vectors
from bayesglm.data.formula.complete import Argument, CompleteRows, complete_rows
from bayesglm.data.formula.exog import as_exog
from bayesglm.data.formula.formula_reader import FormulaReader
from bayesglm.data.formula.frames import Frame
from bayesglm.data.formula.variables import take
from bayesglm.errors import DataError
from bayesglm.fitting.spec import ModelSpec


def read_batch(model: ModelSpec, data: Any, given: Mapping[str, Any]) -> Table:
    """The complete rows of `data`; `given` holds the offset, exposure and weights passed."""
    reader = model.reader
    if reader.formula is None and isinstance(data, tuple) and len(data) == 2:
        data = _like_first_exog(model, *data)
    table = _read(reader, data, given)
    passed = {role: given[role] for role in ("freq_weights", "var_weights")}
    if any(role in reader.sources or value is not None for role, value in passed.items()):
        frame = replace(_frame(model, data), index=table.input_index)
        table = _weighted(
            table, frame, vectors.for_new_data(reader.sources, frame, False, **passed)
        )
    if table.missing and model.missing == "raise":
        name, count = next(iter(table.missing.items()))
        raise DataError(
            f"{name!r} is missing in {count:,} of the new rows, and the model has missing='raise'. "
            "Fill in the values, or drop those rows."
        )
    # A vector that stands in for a named column continues that column.
    names: dict[Any, Any] = {
        Argument(role): column for role, column in reader.sources.items() if column
    }
    found = table.complete.variables
    rows = replace(table.complete, variables={names.get(k, k): v for k, v in found.items()})
    parts = data if isinstance(data, tuple) else (data,)
    if not any(isinstance(part, pd.DataFrame | pd.Series) for part in parts):
        first = len(model.table.input_index)
        labels = pd.RangeIndex(first, first + len(rows.input_index))
        kept = labels if rows.kept is None else labels[rows.kept]
        rows = replace(rows, input_index=labels, index=kept)
    return replace(table, complete=rows)


def _read(reader: Reader, data: Any, given: Mapping[str, Any]) -> Table:
    """As at the fit, rows of weight zero are kept only if the model reaches them all."""
    offsets = {role: given[role] for role in ("offset", "exposure")}
    weighted = "freq_weights" in reader.sources or given["freq_weights"] is not None
    if not (weighted and isinstance(reader, FormulaReader)):
        return reader.read(data, response=True, **offsets)
    with suppress(DataError):
        if not terms_with_new_levels(table := reader.read(data, response=True, **offsets)):
            return table
    return reader.read_counted(data, given["freq_weights"], **offsets)


def terms_with_new_levels(table: Table) -> list[str]:
    """The group terms whose spare column some row uses, which a fit would take for one group."""
    found = []
    for design in table.designs:
        for term, pool in design.columns.pools.items():
            if pool.spare is not None:
                spare = 1.0 * (np.arange(len(design.columns.names)) == pool.spare)
                starts = range(0, design.n_rows, design.block_rows)
                blocks = (design.take(slice(at, at + design.block_rows)) for at in starts)
                found += [term] * any(block.dot(spare).any() for block in blocks)
    return found


def _like_first_exog(model: ModelSpec, endog: Any, exog: Any) -> tuple[Any, Any]:
    if sparse.issparse(exog) and Argument("exog") not in model.table.complete.variables:
        exog = exog.toarray()
    return [endog] if np.isscalar(endog) else endog, exog


def _frame(model: ModelSpec, data: Any) -> Frame:
    if model.reader.formula is not None:
        return model.reader.frame(data)
    return as_exog(data[1] if isinstance(data, tuple) else data, model.coefficients[0].width).frame


def _weighted(table: Table, frame: Frame, given: Mapping[str, Any]) -> Table:
    """The table with its weights, less the rows in which one is missing."""
    everywhere = vectors.gather(given, frame)
    kept = np.arange(len(frame.index)) if table.kept is None else table.kept
    own = complete_rows({key: take(each, kept) for key, each in everywhere.items()}, table.index)
    if own.kept is not None:
        table = _some(table, own.kept, kept[own.kept])
    rows = replace(
        table.complete,
        variables={**table.complete.variables, **own.variables},
        missing={**table.missing, **complete_rows(everywhere, frame.index).missing},
    )
    weights = vectors.checked(given, own) if len(own.index) else {}
    return replace(table, complete=rows, **weights)  # type: ignore[arg-type]


def _some(table: Table, rows: Array, kept: Array) -> Table:
    """Some rows of a table without weights; `kept` is where they stand in the input."""
    assert table.response is not None
    index = table.index[rows]
    variables = {key: take(each, rows) for key, each in table.complete.variables.items()}
    return replace(
        table,
        designs=tuple(FilledDesign.of(design, rows) for design in table.designs),
        response=replace(table.response, values=table.response.values[rows], index=index),
        offset=None if table.offset is None else table.offset[rows],
        complete=CompleteRows(variables, table.input_index, index, kept, table.missing),
    )
