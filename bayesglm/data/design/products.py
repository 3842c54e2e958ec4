"""A design whose blocks are filled straight from numeric columns and factor codes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.parts import Expanded, Indicators, Numbers, Part, side_by_side
from bayesglm.data.design.statistics import column_statistics
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse

# A basis costs several times what a pass does with it, so it is kept in a design of up to 32 MB.
_MOST_KEPT = 2**22


@dataclass(frozen=True, eq=False)
class Product:
    """Every product of one column from each part, the first part varying fastest.

    With no parts it is the column of ones.
    """

    parts: tuple[Part, ...]
    is_sparse: bool = False

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(part.width for part in self.parts)

    def block(self, rows: Selection) -> Array | float:
        """Some rows, as something that broadcasts to width x m."""
        if not self.parts:
            return 1.0
        product = self.parts[0].block(rows)
        for part in self.parts[1:]:
            product = _pairs(np.multiply, product, part.block(rows))
        return product

    def evaluated(self) -> Product:
        """The same columns, with any basis worked out for all rows."""
        if not any(isinstance(part, Expanded) for part in self.parts):
            return self
        return Product((Numbers(np.asarray(self.block(slice(None)))),))

    def entries(self, rows: Selection, count: int) -> tuple[Array, Array]:
        """The columns and values of each row's possible non-zeros, both e x m."""
        at, values, stride = np.zeros((1, count), np.int32), np.ones((1, count)), 1
        for part in self.parts:
            if isinstance(part, Indicators):
                positions = part.positions(rows)
                at = at + stride * np.maximum(positions, 0)
                values = values * (positions >= 0)
            else:
                at = _pairs(np.add, at, stride * np.arange(part.width, dtype=np.int32)[:, None])
                values = _pairs(np.multiply, values, part.block(rows))
            stride *= part.width
        return at, values


@dataclass(frozen=True, eq=False)
class ProductDesign(Design):
    """Products of parts, side by side."""

    columns: Columns
    n_rows: int
    products: tuple[Product, ...]

    @property
    def block_rows(self) -> int:
        dense_at, sparse_at = self._positions
        return rows_per_block(len(dense_at), len(sparse_at))

    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        if isinstance(rows, slice):
            count = len(range(self.n_rows)[rows])
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            count = len(rows)
        dense_at, sparse_at = self._positions
        filled = np.empty((len(dense_at), count))
        shift = np.zeros((len(dense_at), 1)) if center is None else center[dense_at, None]
        for place, product in self._dense:
            np.subtract(product.block(rows), shift[place], out=filled[place])
        if not len(sparse_at):
            return Dense(filled)
        return Mixed(Dense(filled), self._sparse_block(rows, count), dense_at, sparse_at)

    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        return column_statistics(self, frequency)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached views would be pickled as second copies of the data.
        return ProductDesign, (self.columns, self.n_rows, self.products)

    def _sparse_block(self, rows: Selection, count: int) -> Sparse:
        columns, values = [], []
        for place, product in self._sparse:
            at, found = product.entries(rows, count)
            columns += list(at + place.start)
            values += list(found)
        starts = np.arange(count + 1, dtype=np.int32) * len(values)
        layout = np.stack(values, axis=1).ravel(), np.stack(columns, axis=1).ravel(), starts
        entries = sparse.csr_array(layout, shape=(count, len(self._positions[1])))
        entries.eliminate_zeros()
        return Sparse(entries)

    @cached_property
    def _positions(self) -> tuple[Array, Array]:
        flags = [product.is_sparse for product in self.products]
        is_sparse = np.repeat(flags, [product.width for product in self.products])
        return np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)

    @cached_property
    def _dense(self) -> list[tuple[slice, Product]]:
        joined: list[Product] = []
        dense = (product for product in self.products if not product.is_sparse)
        for plain, run in groupby(dense, _is_plain):
            if plain:
                numbers: list[Any] = [product.parts[0] for product in run]
                joined += [Product((panel,)) for panel in side_by_side(numbers)]
            else:
                joined += run
        if self.n_rows * len(self._positions[0]) <= _MOST_KEPT:
            joined = [product.evaluated() for product in joined]
        return _placed(joined)

    @cached_property
    def _sparse(self) -> list[tuple[slice, Product]]:
        return _placed(product for product in self.products if product.is_sparse)


def rows_per_block(n_dense: int, n_sparse: int) -> int:
    """Dense blocks stay in cache; sparse ones are long, to repay each one's p x p product."""
    if n_sparse:
        return min(max(2**21 // (n_dense + 1), 1024), 65536)
    return 8192 if n_dense < 128 else 4096 if n_dense < 512 else 1024


def _is_plain(product: Product) -> bool:
    return len(product.parts) == 1 and isinstance(product.parts[0], Numbers)


def _placed(products: Iterable[Product]) -> list[tuple[slice, Product]]:
    placed, start = [], 0
    for product in products:
        placed.append((slice(start, start + product.width), product))
        start += product.width
    return placed


def _pairs(combine: np.ufunc, fast: Array, slow: Array) -> Array:
    paired = combine(slow[:, None], fast)
    return paired.reshape(len(slow) * len(fast), paired.shape[-1])
