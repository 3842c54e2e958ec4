"""The rows of a model whose data stay in their partitions, which are read again at every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Columns, Design
from bayesglm.data.design.rows import Block, Observations, Outcome, Rows, add_up
from bayesglm.data.design.stacked import FilledDesign, StackedDesign
from bayesglm.data.formula import Table
from bayesglm.data.partitioned import ranks
from bayesglm.data.partitioned.partitions import Partitions, pack
from bayesglm.data.partitioned.remote import Remote, refuse
from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.errors import UndefinedError

# 400 MB, which is twice what the rows of a fold can come to.
MOST_GATHERED_VALUES = 50_000_000


@dataclass(frozen=True, eq=False)
class _Parts:
    """The partitions, and the way from one to its rows."""

    partitions: Partitions
    read: Callable[[pd.DataFrame], Table]
    rows_of: Callable[[Table], Rows]

    def rows(self, frame: pd.DataFrame) -> Rows:
        return self.rows_of(self.read(frame))

    def each(self, work: Callable[[Rows, int], Outcome]) -> Iterator[Outcome]:
        return self.partitions.each(lambda frame, first: work(self.rows(frame), first))


@dataclass(frozen=True, eq=False)
class _RemoteDesign(Design):
    columns: Columns
    n_rows: int
    rows_per_block: int

    take = statistics = refuse

    @property
    def block_rows(self) -> int:
        return self.rows_per_block


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedObservations(Observations):
    """Observations that can only be summarised. A summary costs a pass, so each is remembered."""

    parts: _Parts
    remembered: dict[bytes, Any] = field(default_factory=dict)

    take = whole = refuse

    def each_part(self, work: Callable[[Observations], Outcome]) -> list[Outcome]:
        return self._once(work, lambda: list(self._each(work)))

    def median(self, of: Callable[[Observations], Array]) -> float:
        def spread(work: Callable[[Array, Any], Any]) -> Iterator[Any]:
            return self._each(lambda part: work(of(part), part.frequency))

        return self._once(of, lambda: ranks.median(spread))

    def _each(self, work: Callable[[Observations], Outcome]) -> Iterator[Outcome]:
        def if_counted(rows: Rows, _: int) -> list[Outcome]:
            frequency = rows.observed.frequency
            return [work(rows.observed)] if frequency is None or frequency.any() else []

        return (outcome for found in self.parts.each(if_counted) for outcome in found)

    def _once(self, work: Callable[..., Any], compute: Callable[[], Outcome]) -> Outcome:
        if (key := pack(work)) not in self.remembered:
            self.remembered[key] = compute()
        return self.remembered[key]


@dataclass(frozen=True, eq=False)
class PartitionedRows(Rows):
    """Rows that give sums and bounded selections, but never something for every row.

    Attributes
    ----------
    values_per_row : float
        How many numbers a row takes up once it is gathered.
    """

    parts: _Parts
    values_per_row: float

    map = refuse

    @classmethod
    def of(cls, table: PartitionedTable, rows_of: Callable[[Table], Rows]) -> PartitionedRows:
        """The rows of all partitions, given the way from a table in memory to its rows."""
        parts, example = _Parts(table.partitions, table.read, rows_of), rows_of(table.example)
        n_rows = sum(table.partitions.counts)
        designs = [_RemoteDesign(each.columns, n_rows, each.block_rows) for each in example.designs]
        vectors = {name: Remote.like(vector) for name, vector in vars(example.observed).items()}
        observed = PartitionedObservations(**vectors, parts=parts)
        width = sum(each.entries_per_row + 1 for each in example.take(slice(0, 256)).matrices)
        return cls(tuple(designs), example.centers, observed, parts, width)

    def each_part(self, work: Callable[[Rows, int], Outcome]) -> Iterator[Outcome]:
        return self.parts.each(work)

    def sum(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        return add_up(self.each_part(lambda part, _: part.sum(work)))

    def take(self, rows: Selection) -> Block:
        if isinstance(rows, slice):
            span = range(self.n_rows)[rows]
            self._check_size(len(span))
            rows = np.arange(span.start, span.stop, span.step)
        self._check_size(len(rows))
        positions, order = np.unique(rows, return_inverse=True)
        parts = self.parts
        wanted = positions if len(positions) else np.zeros(1, int)
        blocks = list(parts.partitions.at(lambda frame, own: parts.rows(frame).take(own), wanted))
        matrices = []
        for at, design in enumerate(self.designs):
            pieces = [FilledDesign(design.columns, b.n_rows, b.matrices[at]) for b in blocks]
            matrices.append(StackedDesign(design.columns, len(wanted), tuple(pieces)).take(order))
        vectors = zip(*(vars(block.observed).values() for block in blocks), strict=True)
        joined = [None if each[0] is None else np.concatenate(each)[order] for each in vectors]
        return Block(tuple(matrices), Observations(*joined))

    def blocks(self, positions: Array | None = None) -> list[Block]:
        gathered = self.take(slice(None) if positions is None else positions)
        firsts = range(0, gathered.n_rows, self.block_rows)
        return [gathered.take(np.arange(at, min(at + firsts.step, firsts.stop))) for at in firsts]

    def _check_size(self, count: int) -> None:
        if count * self.values_per_row > MOST_GATHERED_VALUES:
            raise UndefinedError(
                f"This fit would bring {count:,} rows of a Dask DataFrame into memory; the limit "
                f"for this model is {MOST_GATHERED_VALUES / self.values_per_row:,.0f}. Use fewer "
                "columns, or fit data.compute() or a sample of it."
            )
