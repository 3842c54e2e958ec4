"""Everything that a model knows about its rows, as arrays, served in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from bayesglm.arrays import Array, Selection
from bayesglm.data.design.base import Design
from bayesglm.data.design.bridges import Bridge
from bayesglm.data.design.threads import in_order
from bayesglm.linalg.matrix import Dense, Matrix
from bayesglm.progress import report

Outcome = TypeVar("Outcome")

# Enough that handing a task to a thread costs little beside the work.
_ROWS_PER_TASK = 32_768


@dataclass(frozen=True, eq=False)
class Observations:
    """The vectors that go with a design's rows; None stands for the neutral value.

    Attributes
    ----------
    y : ndarray or None
        The response as the family reads it; None for new rows without one.
    size : ndarray or None
        The number of trials, or the weight that divides the variance.
    frequency : ndarray or None
        How many times each row counts.
    offset : ndarray or None
        Added to the first linear predictor; it includes the log of the exposure.
    """

    y: Array | None = None
    size: Array | None = None
    frequency: Array | None = None
    offset: Array | None = None

    def take(self, rows: Selection) -> Observations:
        """The same vectors for some of the rows."""
        vectors = self.y, self.size, self.frequency, self.offset
        return Observations(*(None if vector is None else vector[rows] for vector in vectors))

    def weights(self, n_rows: int) -> Array:
        """Each row's frequency times its size."""
        given = (vector for vector in (self.size, self.frequency) if vector is not None)
        return reduce(np.multiply, given, np.ones(n_rows))

    def whole(self) -> Observations:
        """Itself, for work that needs every row at once; refused if they are not in memory."""
        return self

    def each_part(self, work: Callable[[Observations], Outcome]) -> list[Outcome]:
        """`work` on each part that can be in memory at once, unless none of its rows count."""
        return [work(self)]

    def median(self, of: Callable[[Observations], Array]) -> float:
        """The median of a value for each row, with the rows counted by their frequencies."""
        values, weights = of(self), self.frequency
        if weights is None:
            return float(np.median(values))
        low, high = np.quantile([values, -values], 0.5, 1, weights=weights, method="inverted_cdf")
        return float(low - high) / 2


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows in memory: one centred matrix per design, and their observations."""

    matrices: tuple[Matrix, ...]
    observed: Observations
    bridges: tuple[Bridge, ...] = ()

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.matrices[0].shape[0]

    def take(self, rows: Selection) -> Block:
        """Some of the rows."""
        matrices = tuple(matrix.take(rows) for matrix in self.matrices)
        return Block(matrices, self.observed.take(rows), tuple(b.take(rows) for b in self.bridges))

    def distinct(self) -> tuple[Array, Array]:
        """The first of each set of rows that differ only in frequency, and each row's set."""
        observed, rng = self.observed, np.random.default_rng(0)
        times = [row for each in self.bridges for row in (*each.columns, *each.gaps)]
        responses = () if observed.y is None else np.atleast_2d(observed.y.T)
        given = (*responses, observed.size, observed.offset, *times)
        vectors = [np.broadcast_to(each, self.n_rows) for each in given if each is not None]
        matrices = *self.matrices, Dense(np.reshape(vectors, (len(vectors), self.n_rows)))
        _, first, places = np.unique(sum(each.hashes(rng) for each in matrices), True, True)
        return first, places


@dataclass(frozen=True, eq=False)
class Rows:
    """All rows of a data set: the mean's design, then the dispersion's if there is one."""

    designs: tuple[Design, ...]
    centers: tuple[Array, ...]
    observed: Observations
    bridges: tuple[Bridge, ...] = field(default=(), kw_only=True)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.designs[0].n_rows

    @property
    def block_rows(self) -> int:
        """How many rows make a block."""
        return min(design.block_rows for design in self.designs)

    def take(self, rows: Selection) -> Block:
        """The chosen rows as one block."""
        pairs = zip(self.designs, self.centers, strict=True)
        matrices = tuple(design.take(rows, center) for design, center in pairs)
        return Block(matrices, self.observed.take(rows), tuple(b.take(rows) for b in self.bridges))

    def blocks(self, positions: Array | None = None) -> list[Block]:
        """The rows at some positions, or all rows, in blocks."""
        if positions is None:
            return self.map(lambda block: block)
        step = self.block_rows
        return [self.take(positions[at : at + step]) for at in range(0, len(positions), step)]

    def each_part(self, work: Callable[[Rows, int], Outcome]) -> Iterator[Outcome]:
        """`work(part, position of its first row)` for each part that can be in memory at once.

        Here that is all rows. Whatever has a value for every row belongs inside `work`.
        """
        yield work(self, 0)

    def map(self, work: Callable[[Block], Outcome]) -> list[Outcome]:
        """`work(block)` for each block, in row order. Only rows in memory can do this."""
        return list(chain.from_iterable(self._run(work, list)))

    def tabulate(self, work: Callable[[Block], Array], joined: int = 1) -> Array:
        """The same for numbers with the rows on their last axis, as one array.

        Up to so many short blocks are `joined`, for work that makes many calls on each.
        """
        found, done = np.empty(0), 0
        # Copied as they come, the pieces are never all held, and the threads work meanwhile.
        for piece in chain.from_iterable(self._run(work, list, joined)):
            found = found if done else np.empty((*piece.shape[:-1], self.n_rows))
            found[..., done : (done := done + piece.shape[-1])] = piece
        assert done == self.n_rows
        return found

    def sum(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The item-by-item total of `work(block)`, added in a fixed order."""
        return add_up(self._run(work, add_up))

    def _run(
        self, work: Callable[[Block], Any], gather: Callable[..., Any], joined: int = 1
    ) -> Iterator[Any]:
        step = self.block_rows * min(joined, max(_ROWS_PER_TASK // self.block_rows, 1))
        if self.n_rows <= step:
            yield gather([work(self._whole)])
            return

        stride = step * max(_ROWS_PER_TASK // step, 1)

        def task(first: int) -> Any:
            starts = range(first, min(first + stride, self.n_rows), step)
            return gather(work(self.take(slice(start, start + step))) for start in starts)

        firsts = range(0, self.n_rows, stride)
        for first, outcome in zip(firsts, in_order(task, firsts), strict=True):
            report("Passing over the rows", first / self.n_rows)
            yield outcome

    @cached_property
    def _whole(self) -> Block:
        return self.take(slice(0, self.n_rows))


def add_up(terms: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add tuples item by item."""
    remaining = iter(terms)
    total = next(remaining)
    for term in remaining:
        total = tuple(left + right for left, right in zip(total, term, strict=True))
    return total
