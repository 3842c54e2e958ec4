"""Weighted points of a posterior, and the expected responses of rows at them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout, Predictors
from bayesglm.data.design.rows import Block
from bayesglm.families.base import Family
from bayesglm.posterior.row_points import RowPoints


@dataclass(frozen=True, eq=False)
class Points:
    """m parameter vectors, or their `values` at some `positions` alone.

    Some predictors then come row by row, from the points that `by_rows` holds for each.
    """

    family: Family
    layout: Layout
    estimand: Estimand | None
    values: Array
    weights: Array
    positions: Array | None = None
    by_rows: Mapping[int, RowPoints] = field(default_factory=dict)

    def take(self, picks: Array) -> Points:
        """Some of them, with equal weights."""
        even = np.full(len(picks), 1 / len(picks))
        by_rows = {k: each.take(picks) for k, each in self.by_rows.items()}
        return replace(self, values=self.values[picks], weights=even, by_rows=by_rows)

    @cached_property
    def theta(self) -> Array:
        """Whole parameter vectors, in which only those at the `positions` mean anything."""
        if (at := self.positions) is None:
            return self.values
        # Overlapping rows take no room, however many levels there are.
        stride = next(step for step in count(len(at)) if len(set(at % step)) == len(at))
        starts, width = stride * np.arange(len(self.values)), at.max() + 1
        flat = np.zeros(starts[-1] + width)
        flat[starts[:, None] + at] = self.values
        return sliding_window_view(flat, width)[::stride]

    def means(self, block: Block, step: int) -> Iterator[Array]:
        """The n x m expected responses of each `step` rows in turn, after any axis for classes."""
        starts = range(0, block.n_rows, step)
        pieces = (block.take(slice(at, at + step)) for at in starts) if len(starts) > 1 else [block]
        if not self.by_rows:
            return map(self._of_whole_points, pieces)
        matrices = self._typical(block).matrices
        values = {k: each.values(matrices[k], step) for k, each in self.by_rows.items()}
        return (self._given(piece, {k: next(v) for k, v in values.items()}) for piece in pieces)

    def _of_whole_points(self, block: Block) -> Array:
        if self.estimand is not None:
            return self._asked(block).mT
        shape, eta = (len(self.weights), block.n_rows), self._typical(block).at(self.theta)
        # With each row's values side by side, the passes over them are quick.
        return self.family.mean([np.broadcast_to(each, shape).T for each in eta])

    def _given(self, block: Block, known: dict[int, Array]) -> Array:
        own = self._typical(block)
        eta = [
            known[k] if k in known else matrix.dot(self.theta[:, place])
            for k, (matrix, place) in enumerate(zip(own.matrices, own.places, strict=True))
        ]
        eta[0] = eta[0] if own.offset is None else eta[0] + own.offset
        return (self.family.mean(eta) if self.estimand is None else self._asked(block, eta)).mT

    def _typical(self, block: Block) -> Predictors:
        typical = block if self.estimand is None else self.estimand.without_populations(block)
        return self.layout.predictors(typical)

    @cached_property
    def _asked(self) -> Callable[..., Array]:
        assert self.estimand is not None
        return (self.estimand.means_given if self.by_rows else self.estimand.means_at)(self.theta)
