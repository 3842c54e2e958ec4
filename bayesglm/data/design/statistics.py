"""Means and spreads of a design's columns, from one pass over its blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.threads import in_order
from bayesglm.errors import DataError
from bayesglm.linalg.matrix import Matrix, Mixed

_SAMPLE_ROWS = 1024
_BLOCKS_PER_TASK = 8
# A column and its coefficient are both squared, then summed, and floats end near 1e308.
_LARGEST = 1e140


class _Tally(NamedTuple):
    """Weighted sums of each column, and its only two values: NaN where it has more."""

    total: Array
    squares: Array
    low: Array
    high: Array


def column_statistics(design: Design, frequency: Array | None) -> ColumnStatistics:
    """Summarise the columns, with each row counted `frequency` times."""
    tallier = Tallier.of(design, frequency)
    return tallier.statistics([tallier.tally(design, frequency)])


def require_workable(names: Sequence[str], sizes: Array) -> None:
    """Refuse columns of a size, other than zero, at which squares overflow or vanish."""
    workable = (sizes == 0) | ((sizes >= 1 / _LARGEST) & (sizes <= _LARGEST))
    if not workable.all():
        at = int(workable.argmin())
        fault = "too small" if sizes[at] < 1 else "too large"
        raise DataError(
            f"The values of {names[int(at)]!r} are {fault} to square. Change its units."
        )


@dataclass(frozen=True, eq=False)
class Tallier:
    """Makes tallies of separate rows that can be added, once it has seen a few of them."""

    columns: Columns
    dense_at: Array
    shift: Array
    watched: Array

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, design: Design, frequency: Array | None) -> Tallier:
        """Look at a sample of a design's rows."""
        return cls(design.columns, *_first_look(design, frequency))

    @np.errstate(over="ignore", invalid="ignore")
    def tally(self, design: Design, frequency: Array | None) -> tuple[float, _Tally]:
        """The count of some rows, which must not be zero, and their tally."""
        count = design.n_rows if frequency is None else frequency.sum()
        return count, _tally_blocks(design, frequency, self.shift, self.watched)

    def statistics(self, tallies: Sequence[tuple[float, _Tally]]) -> ColumnStatistics:
        """The summaries of all the rows that were tallied."""
        columns, count = self.columns, sum(own for own, _ in tallies)
        with np.errstate(over="ignore", invalid="ignore"):
            tally = _added([own for _, own in tallies])
            excess = tally.total / count
            scatter = np.maximum(tally.squares - excess * tally.total, 0)
            sd = np.sqrt(scatter / (count - 1 if count > 1 else count))
            spread = np.where(np.isnan(tally.low), sd, tally.high - tally.low)
            sizes = np.maximum(spread, np.abs(self.shift + excess))
        # The tail of a basis function may be as small as it likes.
        require_workable(columns.names, np.where(columns.pooled() & (sizes < 1), 0, sizes))
        mean = np.where(columns.pooled("group"), 0.0, self.shift + excess)
        center = np.zeros_like(mean)
        if columns.intercept is not None:
            center[self.dense_at] = mean[self.dense_at]
            center[columns.intercept] = 0
        return ColumnStatistics(mean, spread, center)


def _first_look(design: Design, frequency: Array | None) -> tuple[Array, Array, Array]:
    """The dense columns, a value near the middle of each, and which of them may be two-valued."""
    step = max(design.n_rows // _SAMPLE_ROWS, 1)
    if frequency is None:
        sample = design.take(slice(0, design.n_rows, step))
    else:
        sample = design.take(np.flatnonzero(frequency)[::step])
    dense, dense_at = _dense_part(sample)
    low, _ = _two_values(dense)
    shift = np.zeros(sample.shape[1])
    # Sums about a typical value lose no digits when the mean dwarfs the spread.
    shift[dense_at] = np.where(np.isnan(low), dense.mean(axis=1), low)
    return dense_at, shift, np.flatnonzero(~np.isnan(low))


def _tally_blocks(design: Design, frequency: Array | None, shift: Array, watched: Array) -> _Tally:
    step = design.block_rows

    def blocks(starts: range) -> Iterator[tuple[Matrix, Array | None]]:
        for start in starts:
            rows = slice(start, start + step)
            if frequency is None:
                yield design.take(rows, shift), None
            elif len(counted := start + np.flatnonzero(frequency[rows])):
                block = design.take(rows if frequency[rows].all() else counted, shift)
                yield block, frequency[counted]

    # A tally is as wide as the design, so one of fewer rows would make the cost rows times levels.
    starts, count = range(0, design.n_rows, step), max(_BLOCKS_PER_TASK, len(shift) // step)
    tasks = [blocks(starts[at : at + count]) for at in range(0, len(starts), count)]
    found = in_order(partial(_tally, watched=watched), tasks)
    return _added([each for each in found if each is not None])


def _added(tallies: Sequence[_Tally]) -> _Tally:
    if len(tallies) == 1:
        return tallies[0]
    total, squares, low, high = np.array(tallies).transpose(1, 2, 0)
    return _Tally(total.sum(axis=1), squares.sum(axis=1), *_two_values(np.hstack([low, high])))


def _tally(blocks: Iterable[tuple[Matrix, Array | None]], watched: Array) -> _Tally | None:
    """Of some blocks with their weights, if there are any."""
    tallies, entries, counts = [], [], []
    for block, weights in blocks:
        dense, dense_at = _dense_part(block)
        each = np.ones(block.shape[0]) if weights is None else weights
        ends = np.full((2, len(dense)), np.nan)
        ends[:, watched] = _two_values(dense[watched])
        squares = np.vecdot(dense, dense if weights is None else dense * weights)
        tallies.append(_Tally(dense @ each, squares, *ends))
        if isinstance(block, Mixed):
            entries.append(block.sparse.entries)
            counts.append(each)
    if not tallies:
        return None
    found = np.empty((4, block.shape[1]))
    found[:, dense_at] = _added(tallies)
    if isinstance(block, Mixed):
        found[:, block.sparse_at] = _sparse_tally(sparse.vstack(entries), np.concatenate(counts))
    return _Tally(*found)


def _sparse_tally(entries: sparse.csr_array, weights: Array) -> _Tally:
    n_rows, width = entries.shape
    at, values = entries.indices, entries.data
    weighted = values * np.repeat(weights, np.diff(entries.indptr))
    has_zero = np.bincount(at, minlength=width) < n_rows
    low, high = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(low, at, values)
    np.maximum.at(high, at, values)
    between = at[(values != low[at]) & (values != high[at])]
    many = has_zero & (low != 0) & (high != 0)
    many[between] = True
    low[many] = high[many] = np.nan
    total, squares = np.bincount(at, weighted, width), np.bincount(at, weighted * values, width)
    return _Tally(total, squares, low, high)


def _dense_part(block: Matrix) -> tuple[Array, Array]:
    if isinstance(block, Mixed):
        return block.dense.columns, block.dense_at
    return block.to_array().T, np.arange(block.shape[1])


def _two_values(columns: Array) -> tuple[Array, Array]:
    low, high = columns.min(axis=1), columns.max(axis=1)
    only_those = ((columns == low[:, None]) | (columns == high[:, None])).all(axis=1)
    return np.where(only_those, low, np.nan), np.where(only_those, high, np.nan)
