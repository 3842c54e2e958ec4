"""Weighted points of a posterior, and the expected responses of rows at them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block
from bayesglm.families.base import Family
from bayesglm.posterior.mixture import RowPoints


@dataclass(frozen=True, eq=False)
class Points:
    """m parameter vectors; given `first`, they start after the first predictor's coefficients."""

    family: Family
    layout: Layout
    estimand: Estimand | None
    values: Array
    weights: Array
    first: RowPoints | None = None

    def take(self, picks: Array) -> Points:
        """Some of them, with equal weights."""
        even, first = np.full(len(picks), 1 / len(picks)), self.first and self.first.take(picks)
        return replace(self, values=self.values[picks], weights=even, first=first)

    @cached_property
    def theta(self) -> Array:
        """Whole parameter vectors, in which those that `first` stands for mean nothing."""
        if self.first is None:
            return self.values
        # Overlapping rows take no room, however many levels there are.
        width, count = self.layout.places[0].stop, self.values.shape[1]
        return sliding_window_view(np.r_[np.zeros(width), self.values.ravel()], width + count)[
            ::count
        ]

    def means(self, block: Block) -> Array:
        """The n x m expected responses, after an axis for any classes."""
        if self.first is None and self.estimand is None:
            shape, eta = (
                (len(self.weights), block.n_rows),
                self.layout.predictors(block).at(self.theta),
            )
            # With each row's values side by side, the passes over them are quick.
            return self.family.mean([np.broadcast_to(each, shape).T for each in eta])
        if self.first is None:
            return self._asked(block).mT
        typical = block if self.estimand is None else self.estimand.without_populations(block)
        own = self.layout.predictors(typical)
        (matrix, _), *others = zip(own.matrices, own.places, strict=True)
        first = self.first.of(matrix, self.layout.places[0])
        eta = [first if own.offset is None else first + own.offset]
        eta += [each.dot(self.theta[:, place]) for each, place in others]
        return (self.family.mean(eta) if self.estimand is None else self._asked(block, eta)).mT

    @cached_property
    def _asked(self) -> Callable[..., Array]:
        assert self.estimand is not None
        return (self.estimand.means_given if self.first else self.estimand.means_at)(self.theta)
