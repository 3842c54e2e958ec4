"""Fit products and powers about their numbers' means, where their priors are the defaults.

The parameters are then the coefficients of the centred formula. Their priors stay independent,
and a cubic in calendar years is as well conditioned as any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.base import ColumnStatistics
from bayesglm.data.design.recombined import RecombinedDesign, unit_inverse
from bayesglm.data.formula import Reader, Table
from bayesglm.data.formula.centring import centred_columns
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.formula_reader import FormulaReader
from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.errors import DataWarning, warn
from bayesglm.linalg.matrix import Dense, Matrix, Mixed
from bayesglm.priors.target import Coefficients

# Rounding in a column as written may be this share of what is left once it is centred.
_MOST_ROUNDING = 0.01


def centred(
    among: Coefficients, design: int, given: Array, reader: Reader, table: Table | PartitionedTable
) -> Coefficients:
    """The coefficients in the centred basis, but for the columns that were `given` a prior."""
    intercept, written = among.columns.intercept, among.statistics
    printed = given | (np.arange(among.width) == intercept)
    if not isinstance(reader, FormulaReader) or printed.all():
        return among
    full = centred_columns(reader.codings[design], reader.predictors, partial(_origins, table))
    if full is None:
        return among
    spread = _summaries(table, partial(_blocks, design, sparse.csr_array(full)))[1]
    rounding = np.finfo(float).eps * ((np.abs(written.mean) + written.spread) @ abs(full))
    if (lost := ~printed & (spread > 0) & (rounding > _MOST_ROUNDING * spread)).any():
        warn(
            f"{among.columns.names[lost.argmax()]!r} is so large beside its variation that "
            "rounding blurs it. Subtract a typical value from its variables, or use poly().",
            DataWarning,
        )
    own = given & (np.arange(among.width) != intercept)
    keep, rest = (sparse.diags_array(mask.astype(float)) for mask in (own, ~own))
    basis = sparse.csr_array(keep + rest @ full @ unit_inverse(keep @ full + rest))
    mean = written.mean @ basis
    example = table.example if isinstance(table, PartitionedTable) else table
    center = mean * (intercept is not None) * (np.arange(among.width) != intercept)
    if isinstance(sample := example.designs[design].take(slice(0, 1)), Mixed):
        center[sample.sparse_at] = 0
    center[among.columns.pooled("group")] = 0
    changed = np.diff(sparse.csc_array(full).indptr) > 1
    spread = np.where(changed & ~printed, spread, written.spread)
    return replace(among, statistics=ColumnStatistics(mean, spread, center), basis=basis)


def _origins(table: Table | PartitionedTable, numbers: list[Factor]) -> list[float]:
    def blocks(part: Table) -> Iterable[tuple[slice, Matrix]]:
        values: list[Any] = [number.read(part.complete) for number in numbers]
        yield slice(None), Dense(np.array([each.floats() for each in values]))

    return _summaries(table, blocks)[0].tolist()


def _blocks(design: int, basis: sparse.csr_array, part: Table) -> Iterable[tuple[slice, Matrix]]:
    own = RecombinedDesign.of(part.designs[design], basis)
    for first in range(0, own.n_rows, own.block_rows):
        yield (rows := slice(first, first + own.block_rows)), own.take(rows)


def _summaries(
    table: Table | PartitionedTable, blocks: Callable[[Table], Iterable[tuple[slice, Matrix]]]
) -> tuple[Array, Array]:
    """Each column's mean and sd or, if it has two values but for rounding, its least and range."""

    def of_part(part: Table, _: int) -> list[Array]:
        found: list[Array] = []
        frequency = part.freq_weights
        for rows, matrix in blocks(part):
            weights = np.ones(matrix.shape[0]) if frequency is None else frequency[rows]
            if len(counted := np.flatnonzero(weights)):
                kept = matrix if weights.all() else matrix.take(counted)
                found = [_pooled([*found, _tally(kept, weights[counted])])]
        return found

    parts = table.each(of_part) if isinstance(table, PartitionedTable) else [of_part(table, 0)]
    count, mean, scatter, low, high = _pooled([each for part in parts for each in part])
    # Bhatia and Davis (2000): only two values reach this bound on the variance.
    two = scatter / count >= (1 - 1e-7) * (high - mean) * (mean - low)
    sd = np.sqrt(scatter / (count - (count > 1)))
    return np.where(two, low, mean), np.where(two, high - low, sd)


def _tally(matrix: Matrix, weights: Array) -> Array:
    """Each column's count, mean, sum of squared deviations, least and greatest value."""
    count, found = weights.sum(), np.empty((5, matrix.shape[1]))
    found[0], found[1] = count, matrix.pullback(weights) / count
    at: Any = slice(None)
    if isinstance(matrix, Mixed):
        thin, own = matrix.sparse.entries, matrix.sparse_at
        found[2, own] = (weights @ thin.power(2) - count * found[1, own] ** 2).clip(0)
        found[3:, own] = thin.min(axis=0).toarray().ravel(), thin.max(axis=0).toarray().ravel()
        at, matrix = matrix.dense_at, matrix.dense
    x = matrix.to_array().T
    found[2:, at] = (x - found[1, at, None]) ** 2 @ weights, x.min(axis=1), x.max(axis=1)
    return found


def _pooled(tallies: list[Array]) -> Array:
    count, mean, scatter, low, high = np.array(tallies).transpose(1, 0, 2)
    center = np.average(mean, axis=0, weights=count)
    scatter = (scatter + count * (mean - center) ** 2).sum(axis=0)
    return np.array([count.sum(axis=0), center, scatter, low.min(axis=0), high.max(axis=0)])
