"""A model's rows, sorted by the levels of its widest term, and the sums that they add up to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array, Jet, Selection
from bayesglm.data.design.base import Columns
from bayesglm.data.design.rows import Block, Outcome
from bayesglm.data.design.threads import in_order
from bayesglm.errors import InputError
from bayesglm.inference.ep.prior import NormalPrior, inner_parts, origin_of
from bayesglm.inference.problem import Problem
from bayesglm.inference.tolerances import FEWEST_ELIMINATED_LEVELS, MOST_IN_CORE
from bayesglm.linalg.arrow import (
    MOST_DENSE_VALUES,
    VALUES_PER_CALL,
    ArrowPrecision,
    Partition,
    SplitRows,
    combined,
)
from bayesglm.linalg.matrix import Dense, Matrix

_BATCH_ROWS = 65_536
# BLAS does about this many dense products in the time that SciPy takes for a sparse one.
_DENSE_ADVANTAGE = 12
# Levels of more rows than this are summed quicker in place than by a sparse product.
_LONG_RUN = 32
_GLANCE_ROWS = 4096

Density = Callable[[Array, int], Jet]


class Quadratic(NamedTuple):
    """`vector @ x - x' precision x / 2`."""

    precision: ArrowPrecision
    vector: Array

    @classmethod
    def blend(cls, parts: Sequence[Quadratic], weights: Array) -> Quadratic:
        """A weighted sum."""

        def total(values: Iterable[Any]) -> Any:
            return sum(weight * each for weight, each in zip(weights, values, strict=True))

        each = [part.precision for part in parts]
        border = tuple(map(total, zip(*(own.border for own in each), strict=True)))
        core, blocks = total(own.core for own in each), total(own.blocks for own in each)
        return cls(ArrowPrecision(core, border, blocks), total(part.vector for part in parts))


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of some whole levels, in order, or some rows that have no level.

    Attributes
    ----------
    positions : ndarray of int
        Where they are among the model's rows.
    rows : SplitRows
    others : Block
        Their observations, with the origin's predictor as the offset, and their other designs.
    levels : slice
        The levels that they cover; empty if they have none.
    """

    positions: Array
    rows: SplitRows
    others: Block
    levels: slice

    @property
    def has_levels(self) -> bool:
        """Whether its rows have a level."""
        return self.levels.stop > self.levels.start

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each cluster."""
        return np.diff(self.starts, append=len(self.positions))

    @cached_property
    def starts(self) -> Array:
        """The first row of each cluster: a level's rows, or one row that has no level."""
        if not self.has_levels:
            return np.arange(len(self.positions))
        return np.flatnonzero(np.diff(self.rows.level, prepend=-1))

    def take(self, rows: Array) -> Batch:
        """Some of the rows, in order."""
        return Batch(
            self.positions[rows], self.rows.take(rows), self.others.take(rows), self.levels
        )

    def by_level(self, values: Array) -> Array:
        """Totals over the rows of each level that it covers, along the last axis."""
        found = np.zeros((*values.shape[:-1], self.levels.stop - self.levels.start))
        if found.size:
            used = self.rows.level[self.starts] - self.levels.start
            found[..., used] = np.add.reduceat(values, self.starts, axis=-1)
        return found

    def border(self, weights: Array, dense: bool) -> Any:
        """The weighted total of each level's rows of the core."""
        core = self.rows.core
        count, levels = len(weights), np.arange(self.levels.start, self.levels.stop + 1)
        bounds = np.searchsorted(self.rows.level, levels)
        if dense and isinstance(core, Dense) and count > _LONG_RUN * len(self.starts):
            if core.columns.size <= VALUES_PER_CALL * len(levels):
                return self.by_level(core.columns * weights).T
            runs = (slice(*ends) for ends in pairwise(bounds.tolist()))
            return np.array([core.columns[:, run] @ weights[run] for run in runs])
        layout = weights, np.arange(count), bounds
        return combined(sparse.csr_array(layout, (len(levels) - 1, count)), core, dense)


@dataclass(frozen=True, eq=False)
class SortedRows:
    """A model in the form that expectation propagation works on.

    The mean's coefficients are measured from `origin`; all other parameters are held fixed.
    """

    problem: Problem
    prior: NormalPrior
    origin: Array
    batches: tuple[Batch, ...]

    @classmethod
    def of(cls, problem: Problem, merge: bool = False) -> SortedRows:
        """Gather the rows that count, and eliminate the widest term that allows it.

        With `merge`, one row may stand for all that equal it.
        """
        block, size = problem.rows.take(slice(None)), problem.layout.places[0].stop
        origin, positions = origin_of(problem, size), np.arange(block.n_rows)
        if (frequency := block.observed.frequency) is not None and not frequency.all():
            block = block.take(positions := np.flatnonzero(frequency))
        if merge and _often_repeats(block):
            first, sets = block.distinct()
            counts = np.bincount(sets, block.observed.frequency).astype(float)[first.argsort()]
            block, positions = block.take(first := np.sort(first)), positions[first]
            block = replace(block, observed=replace(block.observed, frequency=counts))
        matrix, offset = block.matrices[0], block.observed.offset
        start = matrix.dot(origin) + (0.0 if offset is None else offset)
        others = Block(block.matrices[1:], replace(block.observed, offset=start))
        for levels in _candidates(problem.rows.designs[0].columns, matrix):
            prior = NormalPrior(inner_parts(problem), Partition.of(size, levels))
            if prior.fits and (batches := _batches(positions, matrix, others, prior.partition)):
                break
        if (width := len(prior.partition.core)) > MOST_IN_CORE:
            raise InputError(
                f"Beside the levels of its widest term, this model has {width:,} coefficients; the "
                f"limit is {MOST_IN_CORE:,}. Merge the levels of a second factor or group term, or "
                "leave it out."
            )
        return cls(problem, prior, origin, batches)

    @property
    def partition(self) -> Partition:
        """Which coefficients are levels."""
        return self.prior.partition

    @property
    def n_rows(self) -> int:
        """The number of rows that count."""
        return sum(len(batch.positions) for batch in self.batches)

    @cached_property
    def n_observations(self) -> float:
        """The number of rows, with their repeats."""
        counts = ((len(each.positions), each.others.observed.frequency) for each in self.batches)
        return sum(count if repeats is None else repeats.sum() for count, repeats in counts)

    def each(self, work: Callable[..., Outcome], *lists: Sequence[Any]) -> list[Outcome]:
        """`work(batch, ...)` for each batch, with its item of each of the lists."""
        tasks = list(zip(self.batches, *lists, strict=True))
        if self.n_rows <= _BATCH_ROWS / 8:
            return [work(*task) for task in tasks]
        return list(in_order(lambda task: work(*task), tasks))

    def density(self, batch: Batch, theta: Array, chosen: Selection = slice(None)) -> Density:
        """Some rows' log density, as a function of their first predictor less the origin's."""
        layout, observed = self.problem.layout, batch.others.observed.take(chosen)
        held = [
            theta[place] if at is None else batch.others.matrices[at - 1].dot(theta[place])[chosen]
            for at, place in zip(layout.designs[1:], layout.places[1:], strict=True)
        ]
        y, counts = observed.y, observed.frequency
        assert y is not None

        def evaluate(x: Array, order: int) -> Jet:
            jet = self.problem.family.evaluate(
                y, [x + observed.offset, *held], observed.size, order
            )
            if counts is None:
                return jet
            hessian = [[counts * row[0]] for row in jet.hessian[:1]]
            return Jet(counts * jet.value, [counts * slope for slope in jet.gradient], hessian)

        return evaluate

    def quadratic(self, sites: Sequence[Array]) -> Quadratic:
        """The sum over rows of b x - w x^2 / 2, given w and b for each batch."""
        partition = self.partition
        dense = partition.levels.size * len(partition.core) <= 4 * MOST_DENSE_VALUES
        entries = self.batches[0].rows.core.entries_per_row * self.n_rows
        dense &= partition.levels.shape[1] * len(partition.core) <= _DENSE_ADVANTAGE / 4 * entries

        def sums(batch: Batch, own: Array) -> tuple[Any, ...]:
            (w, b), core, values = own, batch.rows.core, batch.rows.values
            weighted = values * w
            border = [batch.border(each, dense) for each in weighted] if batch.has_levels else None
            blocks, levels = batch.by_level(weighted[:, None] * values), batch.by_level(values * b)
            return core.gram(w), core.pullback(b), border, blocks, levels

        grams, scores, borders, blocks, levels = zip(*self.each(sums, sites), strict=True)
        stack = np.vstack if dense else _stack
        border = tuple(map(stack, zip(*filter(None, borders), strict=True)))
        depth, count = partition.levels.shape
        joined = np.concatenate(blocks, axis=-1).reshape(depth, depth, count)
        vector = partition.join(
            np.sum(scores, 0), np.concatenate(levels, axis=-1).reshape(depth, count)
        )
        return Quadratic(ArrowPrecision(sum(grams[1:], grams[0]), border, joined), vector)


def widest_term(columns: Columns) -> int:
    """The most coefficients that could be eliminated, judged by the terms' widths alone."""
    groups = [len(pool.shrunk) for pool in columns.pools.values() if pool.spare is not None]
    plain = [at.stop - at.start for name, at in columns.terms.items() if name not in columns.pools]
    return max([0, *plain, *(width * groups.count(width) for width in groups)])


def factor_columns(columns: Columns) -> int:
    """The number of columns in plain terms that have several, as factors do."""
    widths = [at.stop - at.start for name, at in columns.terms.items() if name not in columns.pools]
    return sum(width for width in widths if width > 1)


def _often_repeats(block: Block) -> bool:
    """Whether about a fifth of the rows repeat another, judged by a sample of them."""
    total, count = block.n_rows, min(block.n_rows, _GLANCE_ROWS)
    some = block.take(np.random.default_rng(0).choice(total, count, replace=False))
    return (count - len(some.distinct()[0])) * total > count * count / 5


def _candidates(columns: Columns, matrix: Matrix) -> Iterator[Array | None]:
    """The d x L positions of terms that share their levels, widest first, and at last none."""
    every, by_levels = np.arange(matrix.shape[1]), []
    for name, place in columns.terms.items():
        pool = columns.pools.get(name)
        least = FEWEST_ELIMINATED_LEVELS if pool is None or pool.spare is None else 1
        if len(every[place]) >= least and (pool is None or pool.levels):
            by_levels.append(every[place])
    found = []
    for at, own in enumerate(by_levels):
        # Terms of one width may be the intercepts and slopes of the same levels.
        joined = own[None]
        for other in by_levels[at + 1 :]:
            if len(other) == len(own):
                more = np.vstack([joined, other])
                joined = more if Partition.of(len(every), more).split_rows(matrix) else joined
        found += [joined, own[None]] if len(joined) > 1 else [joined]
    yield from sorted(found, key=lambda levels: -levels.size)
    yield None


def _batches(
    positions: Array, matrix: Matrix, others: Block, partition: Partition
) -> tuple[Batch, ...]:
    """None at all if some row has several levels."""
    width, (depth, n_levels) = len(partition.core), partition.levels.shape
    # A batch must repay the p x p product that it returns.
    step = max(_BATCH_ROWS, width * width // 8)
    keys = partition.levels_of(matrix)
    # Short integers are sorted by radix.
    order = np.argsort(keys.astype(np.min_scalar_type(n_levels)), kind="stable")
    keys = keys[order]
    with_level = int(np.searchsorted(keys, n_levels))
    count = -(-with_level // step)
    # An odd batch would leave threads idle.
    count += count % 2 * (with_level > step / 2)
    marks = np.linspace(0, with_level, count, endpoint=False).astype(int)
    firsts = np.unique(np.r_[0, keys[marks[1:]], n_levels]) if depth else marks[:0]
    spans = [(*np.searchsorted(keys, ends), slice(*ends)) for ends in pairwise(firsts)]
    spans += [(at, at + step // 2, slice(0, 0)) for at in range(with_level, len(keys), step // 2)]
    dense = width <= _DENSE_ADVANTAGE * (matrix.entries_per_row - depth)
    dense &= width * len(keys) <= 4 * MOST_DENSE_VALUES

    def gathered(span: tuple[Any, ...]) -> Batch | None:
        if (own := partition.split_rows(matrix.take(chosen := order[span[0] : span[1]]))) is None:
            return None
        if dense:
            own = replace(own, core=Dense(np.ascontiguousarray(own.core.to_array().T)))
        return Batch(positions[chosen], own, others.take(chosen), span[2])

    found = tuple(filter(None, in_order(gathered, spans)))
    return found if len(found) == len(spans) else ()


def _stack(matrices: Sequence[sparse.csr_array]) -> sparse.csr_array:
    return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, format="csr")
