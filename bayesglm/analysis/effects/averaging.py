"""Average a function of the predictors over the rows, at every point of the posterior.

With many rows, the part that is linear in the parameters is summed over all of them. The small
remainder comes from a sample, in which the rows that bend most are the likeliest to be.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.effects.cloud import Cloud
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.forecast import Source
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import add_up
from bayesglm.data.design.threads import in_order
from bayesglm.posterior.rules import systematic_picks

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel

SAMPLED_ROWS = 2048
_VALUES_AT_ONCE = 2**17
_STEP = 1e-4

# From K predictors of one shape, and the rows' sizes, to some outputs stacked on a first axis.
RowFunction = Callable[[list[Array], Array | None], Array]
# Scenarios to add up, each with a factor for all rows or for each.
Blend = Sequence[tuple[Scenario, Array | float]]


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over the fitted rows, each of which counts in proportion to `counts`."""

    source: Source
    cloud: Cloud
    counts: Array

    @classmethod
    def of(cls, results: FittedModel, by_size: bool) -> Averager:
        """Rows count by their frequency and, if `by_size`, by their trials or variance weight."""
        model = results.model
        observed, n_rows = model.rows.observed.whole(), model.rows.n_rows
        counts = (observed if by_size else replace(observed, size=None)).weights(n_rows)
        source = Source(model.family, model.layout, results.fit.posterior)
        return cls(source, Cloud.of(results), counts)

    def means(self, eta: list[Array], size: Array | None = None) -> Array:
        """The mean of each class, or the only mean, as a `RowFunction`."""
        found = self.source.family.mean(eta)
        return found if self.source.family.has_classes else found[None]

    def slopes(self, function: RowFunction, eta: list[Array], size: Array | None, k: int) -> Array:
        """The derivative of a function in predictor k."""
        # A link with a restricted domain bends on the scale of the predictor itself.
        step = _STEP * (abs(eta[k]) + (0 if k == 0 and self.source.restricted else 1))
        high, low = (
            function([*eta[:k], eta[k] + side * step, *eta[k + 1 :]], size) for side in (1, -1)
        )
        return (high - low) / (2 * step)

    def average(self, blend: Blend, function: RowFunction) -> Array:
        """The outputs x points averages of `function` over a blend of scenarios."""
        used = np.flatnonzero(self.counts)
        with np.errstate(all="ignore"):
            if len(used) <= SAMPLED_ROWS:
                some = self._read(blend, function, used)
                return some.total(self.cloud.points, self._shares[used])
            value, gradient, bend = self._survey(blend, function)
            chosen, shares = self._sample(bend)
            some = self._read(blend, function, chosen)
            own_value, own_gradient = some.tangent(self._center, shares)
            missed = (gradient - own_gradient) @ (self.cloud.points - self._center).T
            return some.total(self.cloud.points, shares) + (value - own_value)[:, None] + missed

    def at_center(self, blend: Blend, function: RowFunction) -> Array:
        """The averages at the posterior mean alone, over rows spread through the data."""
        used = np.flatnonzero(self.counts)
        used = used[:: -(-len(used) // (8 * SAMPLED_ROWS))]
        with np.errstate(all="ignore"):
            some = self._read(blend, function, used)
            return some.total(self._center[None], self.counts[used] / self.counts[used].sum())[:, 0]

    def _survey(self, blend: Blend, function: RowFunction) -> tuple[Array, Array, Array]:
        """The average's value and gradient at the centre, and how much each row bends there."""
        picks = systematic_picks(self.cloud.weights, 2, np.random.default_rng(0))
        steps = self.cloud.points[picks] - self._center
        probes = self._center + np.vstack([0 * steps[:1], steps, -steps])
        stride = 4 * blend[0][0].variables.model.rows.block_rows

        def work(first: int) -> tuple[tuple[Array, Array], Array]:
            chosen = slice(first, min(first + stride, len(self.counts)))
            some = self._read(blend, function, chosen)
            values = some.values(probes)
            bend = abs(values[:, 1:3] + values[:, 3:] - 2 * values[:, :1]).sum(axis=(0, 1))
            return some.tangent(self._center, self._shares[chosen]), bend

        tangents, bends = zip(*in_order(work, range(0, len(self.counts), stride)), strict=True)
        value, gradient = add_up(tangents)
        return value, gradient, np.concatenate(bends)

    def _sample(self, bend: Array) -> tuple[Array, Array]:
        """Some rows, and the share of all rows that each stands for."""
        chances = self._shares * np.nan_to_num(bend, posinf=0)
        chances = (chances / (chances.sum() or 1) + self._shares) / (2 if chances.any() else 1)
        picks = systematic_picks(chances, SAMPLED_ROWS, np.random.default_rng(0))
        chosen, times = np.unique(picks, return_counts=True)
        return chosen, times * self._shares[chosen] / chances[chosen] / SAMPLED_ROWS

    def _read(self, blend: Blend, function: RowFunction, chosen: Selection) -> _Rows:
        parts = [
            (
                self.source.layout.predictors(scenario.block(chosen)),
                factor[chosen] if isinstance(factor, np.ndarray) else factor,
            )
            for scenario, factor in blend
        ]
        size = blend[0][0].variables.model.rows.observed.size
        return _Rows(self, function, parts, None if size is None else size[chosen])

    @cached_property
    def _shares(self) -> Array:
        return self.counts / self.counts.sum()

    @cached_property
    def _center(self) -> Array:
        return self.cloud.center


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows in memory, under each scenario of a blend."""

    averager: Averager
    function: RowFunction
    parts: list[tuple[Predictors, Array | float]]
    size: Array | None

    def values(self, theta: Array) -> Array:
        """Outputs x points x rows."""
        return np.asarray(
            sum(factor * self.function(_at(each, theta), self.size) for each, factor in self.parts)
        )

    def total(self, theta: Array, shares: Array) -> Array:
        """Outputs x points."""
        step = max(1, _VALUES_AT_ONCE // len(shares))
        batches = (theta[first : first + step] for first in range(0, len(theta), step))
        return np.concatenate([self.values(batch) @ shares for batch in batches], axis=-1)

    def tangent(self, theta: Array, shares: Array) -> tuple[Array, Array]:
        """The totals at one parameter vector, and their gradients."""

        def of_part(predictors: Predictors, weights: Array) -> tuple[Array, Array]:
            eta = _at(predictors, theta)
            value = self.function(eta, self.size) @ weights
            slopes = [
                self.averager.slopes(self.function, eta, self.size, k) * weights
                for k in range(len(eta))
            ]
            return value, predictors.pull(slopes, (len(value), len(theta)))

        value, gradient = add_up(of_part(each, factor * shares) for each, factor in self.parts)
        return value, gradient


def _at(predictors: Predictors, theta: Array) -> list[Array]:
    shape = *theta.shape[:-1], predictors.n_rows
    return [np.broadcast_to(each, shape) for each in predictors.at(theta)]
