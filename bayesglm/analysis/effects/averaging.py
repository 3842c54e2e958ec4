"""Average a function of the predictors over the rows, at every point of the posterior.

With many rows, the part that is linear in the parameters is summed over all of them. The small
remainder comes from a sample, in which the rows that bend most are the likeliest to be.
This is the difference estimator of survey sampling (Särndal, Swensson and Wretman 1992).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.analysis.effects.variables import Counterfactual
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.analysis.predictive import OUTSIDE, PredictiveModel
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import add_up
from bayesglm.data.design.threads import in_order
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import DrawnMarginals

SAMPLED_ROWS = 2048
_VALUES_AT_ONCE = 2**17
_STEP = 1e-4
# Each probe costs two passes over all rows; the pilot only has to rank the posterior's points.
_TYPICAL_PROBES, _FAR_PROBES, _PILOT_ROWS = 3, 2, 128

# From K predictors of one shape, and the rows' sizes, to some outputs stacked on a first axis.
RowFunction = Callable[[list[Array], Array | None], Array]
# Counterfactuals to add up, each with a factor for all rows or for each.
Combination = Sequence[tuple[Counterfactual, Array | float]]
_POINTS = 4096
_DELTA_METHOD = 1e-3


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over the fitted rows, each of which counts in proportion to `counts`."""

    source: PredictiveModel
    cubature: Cubature
    counts: Array

    @classmethod
    def of(cls, results: FittedModel, by_size: bool) -> Averager:
        """Rows count by their frequency and, if `by_size`, by their trials or variance weight."""
        model = results.model
        observed, n_rows = model.rows.observed.whole(), model.rows.n_rows
        counts = (observed if by_size else replace(observed, size=None)).weights(n_rows)
        source = PredictiveModel(model.family, model.layout, results.fit.posterior)
        return cls(source, Cubature.of(results), counts)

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

    def average(self, combination: Combination, function: RowFunction) -> Array:
        """The outputs x points averages of `function` over a combination of counterfactuals."""
        used = np.flatnonzero(self.counts)
        with np.errstate(all="ignore"):
            if len(used) <= SAMPLED_ROWS:
                some = self._read(combination, function, used)
                return some.total(self.cubature.points, self._shares[used])
            value, gradient, curvature = self._linearise(combination, function)
            chosen, shares = self._sample(curvature)
            some = self._read(combination, function, chosen)
            own_value, own_gradient = some.tangent(self._center, shares)
            missed = (gradient - own_gradient) @ (self.cubature.points - self._center).T
            return some.total(self.cubature.points, shares) + (value - own_value)[:, None] + missed

    def at_center(self, combination: Combination, function: RowFunction) -> Array:
        """The averages at the posterior mean alone, over rows spread through the data."""
        return self._roughly(combination, function, self._center[None], 8 * SAMPLED_ROWS)[:, 0]

    def _roughly(
        self, combination: Combination, function: RowFunction, points: Array, n_rows: int
    ) -> Array:
        """The averages at some points, over about `n_rows` rows spread through the data."""
        used = np.flatnonzero(self.counts)
        used = used[:: -(-len(used) // n_rows)]
        with np.errstate(all="ignore"):
            some = self._read(combination, function, used)
            return some.total(points, self.counts[used] / self.counts[used].sum())

    def _probes(self, combination: Combination, function: RowFunction) -> tuple[Array, Array]:
        """Steps from the centre at which to see how rows bend, and the weight of each.

        Typical points miss the rows that rule a long tail, so the farthest averages join them.
        """
        points, weights = self.cubature.points, self.cubature.weights
        rough = np.nan_to_num(self._roughly(combination, function, points, _PILOT_ROWS))
        spread = np.sqrt(weights) * abs(rough - (rough @ weights)[:, None]).sum(axis=0)
        far = np.argsort(spread)[-_FAR_PROBES:]
        typical = systematic_picks(weights, _TYPICAL_PROBES, np.random.default_rng(0))
        shares = np.r_[np.full(len(typical), 1 / len(typical)), weights[far]]
        return points[np.r_[typical, far]] - self._center, shares

    def _linearise(
        self, combination: Combination, function: RowFunction
    ) -> tuple[Array, Array, Array]:
        """The average's value and gradient at the centre, and how much each row bends there."""
        steps, weights = self._probes(combination, function)
        probes = self._center + np.vstack([0 * steps[:1], steps, -steps])
        stride = 4 * combination[0][0].variables.model.rows.block_rows

        def work(first: int) -> tuple[tuple[Array, Array], Array]:
            chosen = slice(first, min(first + stride, len(self.counts)))
            some = self._read(combination, function, chosen)
            middle, ahead, behind = np.split(some.values(probes), [1, 1 + len(steps)], axis=1)
            curvature = np.sqrt(weights) @ abs(ahead + behind - 2 * middle).sum(axis=0)
            return some.tangent(self._center, self._shares[chosen]), curvature

        tangents, curvatures = zip(*in_order(work, range(0, len(self.counts), stride)), strict=True)
        value, gradient = add_up(tangents)
        return value, gradient, np.concatenate(curvatures)

    def _sample(self, curvature: Array) -> tuple[Array, Array]:
        """Some rows, and the share of all rows that each stands for (Horvitz-Thompson)."""
        sizes = self._shares * np.nan_to_num(curvature, posinf=0)
        # Half of the sample ignores the probes. A row that is due once or more is simply taken.
        chances = np.minimum(SAMPLED_ROWS / 2 * (sizes / (sizes.sum() or 1) + self._shares), 1)
        # A systematic sample in order of size holds its due of each size.
        order = np.argsort(sizes, kind="stable")
        passed = np.floor(np.cumsum(chances[order]) + 0.5)
        chosen = np.sort(order[np.diff(passed, prepend=0) > 0])
        return chosen, self._shares[chosen] / chances[chosen]

    def _read(self, combination: Combination, function: RowFunction, chosen: Selection) -> _Rows:
        parts = [
            (
                self.source.layout.predictors(counterfactual.block(chosen)),
                factor[chosen] if isinstance(factor, np.ndarray) else factor,
            )
            for counterfactual, factor in combination
        ]
        size = combination[0][0].variables.model.rows.observed.size
        return _Rows(self, function, parts, None if size is None else size[chosen])

    @cached_property
    def _shares(self) -> Array:
        return self.counts / self.counts.sum()

    @cached_property
    def _center(self) -> Array:
        return self.cubature.center


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows in memory, under each counterfactual of a combination."""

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


@dataclass(frozen=True, eq=False)
class Cubature:
    """Weighted parameter vectors.

    For a maximum-likelihood fit they are drawn in towards the estimate by `shrink`, and `restore`
    spreads an effect's values out again, which is the delta method.
    """

    points: Array
    weights: Array
    shrink: float = 1.0

    @classmethod
    def of(cls, results: FittedModel) -> Cubature:
        """The points that stand for a fit."""
        points, weights = results.fit.posterior.points(_POINTS)
        if not results.fit.maximum_likelihood:
            return cls(points[weights > 0], weights[weights > 0])
        center = weights @ points
        return cls(center + _DELTA_METHOD * (points - center), weights, _DELTA_METHOD)

    @property
    def center(self) -> Array:
        """The mean of the points."""
        return self.weights @ self.points

    def restore(self, values: Array) -> Array:
        """The distribution of effects, from their values at the points (on the last axis)."""
        if self.shrink == 1:
            return values
        center = (values @ self.weights)[..., None]
        return center + (values - center) / self.shrink


def describe(values: Array, weights: Array, alpha: float, null: float = 0.0) -> Array:
    """The `COLUMNS` of one quantity; NaN unless it has a value nearly everywhere."""
    valid = np.isfinite(values)
    if weights @ ~valid > OUTSIDE:
        return np.full(len(COLUMNS), np.nan)
    drawn = DrawnMarginals(values[valid, None], weights[valid] / weights[valid].sum())
    quantiles = drawn.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))[:, 0]
    with np.errstate(over="ignore"):
        return np.r_[drawn.mean, drawn.sd, quantiles, 1 - drawn.cdf(np.array([null]))]
