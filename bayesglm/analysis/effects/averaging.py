"""Average a function of the predictors over a scenario's rows, at every point of the posterior.

With many rows, the part that is linear in the parameters is summed over all of them. The small
remainder comes from a sample, in which the rows that bend most are the likeliest to be.
This is the difference estimator of survey sampling (Särndal, Swensson and Wretman 1992).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.new_levels import set_apart
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.analysis.predictive import PredictiveModel
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.rows import Block, add_up
from bayesglm.data.design.threads import in_order
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals, Draws

SAMPLED_ROWS = 2048
# A row averaged over groups costs dozens of evaluations, and that average also smooths its bends.
_POPULATION_THINNING = 16
_VALUES_AT_ONCE = 2**17
_STEP = 1e-4
# Each probe costs two passes over all rows; the pilot only has to rank the posterior's points.
_TYPICAL_PROBES, _FAR_PROBES, _PILOT_ROWS = 3, 2, 128

# Counterfactuals to add up, each with a factor for all rows or for each.
Combination = Sequence[tuple[Counterfactual, Array | float]]
_POINTS = 4096
# Few groups give long tails, whose limits take four times the points. Few rows can afford them.
_MORE_POINTS, _FEW_ROWS, _FEW_PARAMETERS = 4 * _POINTS, 512, 128
# Past so many rows times draws, about a second, a fit's draws are thinned to as many as that.
_MOST_VALUES = 2**26
_DELTA_METHOD = 1e-3
# A sampled row's own group adds noise to the remainder, unless each group has several such rows.
_ROWS_PER_LEVEL = 8
# Past this many parameters the points are drawn a batch at a time, of about 32 MB.
_MOST_HELD, _BATCH_VALUES = 8192, 2**22
# The error of a mean is then 0.03 sds and that of a 95% limit 0.09, within the fit's tolerances.
STREAMED_DRAWS = 1024
# Sparse products are slow for fewer points than this.
_FEWEST_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some rows at some points of the posterior, with a `shift` added to each predictor."""

    estimand: Estimand
    block: Block
    theta: Array
    shift: list[Any] | None = None

    @cached_property
    def eta(self) -> list[Array]:
        """The predictors, each of shape points x rows."""
        eta = self.estimand.predictors(self.block).at(self.theta)
        eta = eta if self.shift is None else list(map(np.add, eta, self.shift))
        return [np.broadcast_to(each, (len(self.theta), self.block.n_rows)) for each in eta]

    def means(self) -> Array:
        """The mean of each class, or the only mean, as a `RowFunction`."""
        if self.estimand.plain:
            found = self.estimand.expectation.given(self.eta, self.block.observed.size)
        else:
            found = self.estimand.means(self.block, self.theta, self.shift)
        return found if found.ndim == 3 else found[None]

    def moved(self, k: int, step: Array) -> Evaluation:
        """The same with a step added to predictor k."""
        shift, eta = list(self.shift or [0.0] * len(self.eta)), list(self.eta)
        shift[k], eta[k] = shift[k] + step, eta[k] + step
        found = replace(self, shift=shift)
        vars(found)["eta"] = eta
        return found


# Gives some outputs for each point and row, stacked on a first axis.
RowFunction = Callable[[Evaluation], Array]


@dataclass(frozen=True, eq=False)
class Averager:
    """Weighted averages within a scenario's subgroups, at one batch of the posterior's points."""

    source: PredictiveModel
    scenario: Scenario
    cubature: Cubature
    batch: int = 0

    @classmethod
    def batches(cls, results: FittedModel, scenario: Scenario) -> Iterator[Averager]:
        """One for each batch. The same batches come on every call."""
        source = PredictiveModel(results.model.family, results.model.layout, results.fit.posterior)
        few = len(scenario.codes) <= _FEW_ROWS and len(source.posterior.mean) <= _FEW_PARAMETERS
        count = _MORE_POINTS if few and results.model.prior.hypers else _POINTS
        for batch, cubature in enumerate(Cubature.batches(results, count)):
            if len(scenario.codes) * len(cubature.weights) > _MOST_VALUES:
                cubature = cubature.thinned(_MORE_POINTS)
            yield cls(source, scenario, cubature, batch)

    def slopes(self, function: RowFunction, rows: Evaluation, k: int) -> Array:
        """The derivative of a function in predictor k."""
        # A link with a restricted domain bends on the scale of the predictor itself.
        step = _STEP * (abs(rows.eta[k]) + (0 if k == 0 and self.source.restricted else 1))
        return (function(rows.moved(k, step)) - function(rows.moved(k, -step))) / (2 * step)

    def average(self, combination: Combination, function: RowFunction) -> Array:
        """The outputs x subgroups x points averages of `function` over some counterfactuals."""
        codes = self.scenario.codes
        large = np.flatnonzero(np.bincount(codes[codes >= 0]) > self._sample_size)
        # The parameters do not hold the effects of new levels, so no linear part covers those.
        if len(large) and combination[0][0].new_levels(self._center[None], (0,)):
            large = large[:0]
        with np.errstate(all="ignore"):
            sampled = [
                self._sampled(combination, function, np.flatnonzero(codes == at)) for at in large
            ]
            if len(large) == len(self.scenario.subgroups):
                return np.stack(sampled, axis=1)
            found = self._exact(
                combination, function, np.flatnonzero(~np.isin(codes, [-1, *large]))
            )
        for at, values in zip(large, sampled, strict=True):
            found[:, at] = values
        return found

    def at_center(self, combination: Combination, function: RowFunction) -> Array:
        """The overall averages at the posterior mean alone, over rows spread through the data."""
        used = np.flatnonzero(self.scenario.counts)
        return self._roughly(combination, function, self._center[None], used, 8 * SAMPLED_ROWS)[
            :, 0
        ]

    def _exact(self, combination: Combination, function: RowFunction, used: Array) -> Array:
        """Every row at every point, a few of each at a time."""
        scenario, points, total = self.scenario, self.cubature.points, None
        stride = min(8 * scenario.rows.block_rows, 2**16)
        step = max(_VALUES_AT_ONCE // min(stride, len(used)), _FEWEST_AT_ONCE)
        for chosen in np.split(used, range(stride, len(used), stride)):
            present, codes = np.unique(scenario.codes[chosen], return_inverse=True)
            shares = sparse.csr_array((scenario.shares[chosen], (codes, np.arange(len(chosen)))))
            some = self._read(combination, function, chosen, whole=True)
            for first in range(0, len(points), step):
                values = some.values(points[first : first + step], (self.batch, first))
                if total is None:
                    total = np.zeros((len(values), len(scenario.subgroups), len(points)))
                for at, each in enumerate(values):
                    total[at, present, first : first + step] += shares @ each.T
        assert total is not None
        return total

    def _sampled(self, combination: Combination, function: RowFunction, used: Array) -> Array:
        value, gradient, curvature = self._linearise(combination, function, used)
        chosen, shares = self._sample(self.scenario.shares[used], curvature)
        some = self._read(combination, function, used[chosen])
        own_value, own_gradient = some.tangent(self._center, shares)
        missed = (gradient - own_gradient) @ (self.cubature.points - self._center).T
        return some.total(self.cubature.points, shares) + (value - own_value)[:, None] + missed

    def _roughly(
        self,
        combination: Combination,
        function: RowFunction,
        points: Array,
        used: Array,
        count: int,
    ) -> Array:
        """The averages at some points, over about `count` rows spread through those used."""
        used = used[:: -(-len(used) // count)]
        counts = self.scenario.counts[used]
        with np.errstate(all="ignore"):
            return self._read(combination, function, used).total(points, counts / counts.sum())

    def _probes(
        self, combination: Combination, function: RowFunction, used: Array
    ) -> tuple[Array, Array]:
        """Steps from the centre at which to see how rows bend, and the weight of each.

        Typical points miss the rows that rule a long tail, so the farthest averages join them.
        """
        points, weights = self.cubature.points, self.cubature.weights
        rough = np.nan_to_num(
            self._roughly(combination, function, points, used, _PILOT_ROWS // self._thinning)
        )
        spread = np.sqrt(weights) * abs(rough - (rough @ weights)[:, None]).sum(axis=0)
        far = np.argsort(spread)[-_FAR_PROBES:]
        typical = systematic_picks(weights, _TYPICAL_PROBES, np.random.default_rng(0))
        shares = np.r_[np.full(len(typical), 1 / len(typical)), weights[far]]
        return points[np.r_[typical, far]] - self._center, shares

    def _linearise(
        self, combination: Combination, function: RowFunction, used: Array
    ) -> tuple[Array, Array, Array]:
        """The average's value and gradient at the centre, and each row's signed bend there."""
        steps, weights = self._probes(combination, function, used)
        probes = self._center + np.vstack([0 * steps[:1], steps, -steps])
        stride, shares = 4 * self.scenario.rows.block_rows, self.scenario.shares

        def work(first: int) -> tuple[tuple[Array, Array], Array]:
            rows = used[first : first + stride]
            in_a_run = rows[-1] - rows[0] == len(rows) - 1
            chosen = slice(rows[0], rows[-1] + 1) if in_a_run else rows
            some = self._read(combination, function, chosen)
            middle, ahead, behind = np.split(some.values(probes), [1, 1 + len(steps)], axis=1)
            bends = ahead + behind - 2 * middle
            curvature = np.copysign(np.sqrt(weights) @ abs(bends).sum(axis=0), weights @ bends[0])
            return some.tangent(self._center, shares[chosen]), curvature

        tangents, curvatures = zip(*in_order(work, range(0, len(used), stride)), strict=True)
        value, gradient = add_up(tangents)
        return value, gradient, np.concatenate(curvatures)

    def _sample(self, shares: Array, curvature: Array) -> tuple[Array, Array]:
        """Some rows, and the share of all rows that each stands for (Horvitz-Thompson)."""
        sizes = shares * np.nan_to_num(abs(curvature), posinf=0)
        # Half of the sample ignores the probes. A row that is due once or more is simply taken.
        chances = np.minimum(self._sample_size / 2 * (sizes / (sizes.sum() or 1) + shares), 1)
        # A systematic sample in order of bend holds its due of each size and sign.
        order = np.argsort(np.copysign(sizes, curvature), kind="stable")
        passed = np.floor(np.cumsum(chances[order]) + 0.5)
        chosen = np.sort(order[np.diff(passed, prepend=0) > 0])
        return chosen, shares[chosen] / chances[chosen]

    def _read(
        self,
        combination: Combination,
        function: RowFunction,
        chosen: Selection,
        whole: bool = False,
    ) -> _Rows:
        parts = [
            (
                case,
                case.part(chosen) if whole else case.block(chosen),
                factor[chosen] if isinstance(factor, np.ndarray) else factor,
            )
            for case, factor in combination
        ]
        return _Rows(self, function, parts, chosen)

    @property
    def _sample_size(self) -> int:
        levels = sum(len(term.levels) for _, term in self.scenario.estimand.terms("observed"))
        return max(SAMPLED_ROWS // self._thinning, _ROWS_PER_LEVEL * levels)

    @property
    def _thinning(self) -> int:
        return _POPULATION_THINNING if len(self.scenario.estimand.spares("population")) else 1

    @cached_property
    def _center(self) -> Array:
        return self.cubature.center


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows in memory, under each counterfactual of a combination."""

    averager: Averager
    function: RowFunction
    parts: list[tuple[Counterfactual, Block, Array | float]]
    chosen: Any

    def values(self, theta: Array, seed: tuple[int, ...] | None = None) -> Array:
        """Outputs x points x rows. With a seed, each new level has an effect of its own."""
        zeros: list[Any] = [0.0] * len(self.averager.source.layout.places)
        total = None
        for case, block, factor in self.parts:
            levels = case.new_levels(theta, seed) if seed else []
            shift = set_apart(zeros, levels, self.chosen) if levels else None
            found = self.function(Evaluation(case.scenario.estimand, block, theta, shift))
            found = factor * found if np.any(factor != 1) else found
            total = found if total is None else total + found
        return np.asarray(total)

    def total(self, theta: Array, shares: Array) -> Array:
        """Outputs x points."""
        step = max(1, _VALUES_AT_ONCE // len(shares))
        batches = (theta[first : first + step] for first in range(0, len(theta), step))
        return np.concatenate(
            [*in_order(lambda at: self.values(at) @ shares, list(batches))], axis=-1
        )

    def tangent(self, theta: Array, shares: Array) -> tuple[Array, Array]:
        """The totals at one parameter vector, and their gradients."""
        estimand = self.averager.scenario.estimand

        def of_part(block: Block, weights: Array) -> tuple[Array, Array]:
            rows = Evaluation(estimand, block, theta[None])
            value = self.function(rows)[:, 0] @ weights
            slopes = [
                self.averager.slopes(self.function, rows, k)[:, 0] * weights
                for k in range(len(rows.eta))
            ]
            return value, estimand.predictors(block).pullback(slopes, (len(value), len(theta)))

        value, gradient = add_up(of_part(block, by * shares) for _, block, by in self.parts)
        if len(spares := estimand.spares("population")):
            # The groups' scales then move the mean, and a new level's own effect does not.
            hypers = estimand.hyperparameters
            steps = _STEP * (hypers[:, None] == np.arange(len(theta)))
            totals = self.total(np.vstack([theta, theta + steps]), shares)
            gradient[:, hypers], gradient[:, spares] = (totals[:, 1:] - totals[:, :1]) / _STEP, 0
        return value, gradient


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
    def batches(cls, results: FittedModel, count: int) -> Iterator[Cubature]:
        """The points that stand for a fit: all at once, unless they would fill the memory."""
        posterior = results.fit.posterior
        step = int(2 ** np.log2(max(_BATCH_VALUES / len(posterior.mean), 8)).round())
        rng = np.random.default_rng(0)
        for _ in range(STREAMED_DRAWS // step if is_streamed(results) else 1):
            if is_streamed(results):
                points, weights = posterior.sample(step, rng), np.full(step, 1 / step)
            else:
                points, weights = posterior.points(count)
            if results.fit.maximum_likelihood:
                center = posterior.mean if is_streamed(results) else weights @ points
                yield cls(center + _DELTA_METHOD * (points - center), weights, _DELTA_METHOD)
            else:
                yield cls(points[weights > 0], weights[weights > 0])

    @classmethod
    def joined(cls, batches: Sequence[Cubature]) -> Cubature:
        """The weights of several batches, without their points."""
        weights = np.concatenate([each.weights for each in batches]) / len(batches)
        return cls(np.empty((len(weights), 0)), weights, batches[0].shrink)

    def thinned(self, count: int) -> Cubature:
        """With at most `count` of its points."""
        if len(self.weights) <= count:
            return self
        few = Draws(self.points, self.weights).resampled(count, np.random.default_rng(0))
        return replace(self, points=few.values, weights=few.weights)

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


def is_streamed(results: FittedModel) -> bool:
    """Whether a fit has too many parameters for its points to be held together."""
    posterior = results.fit.posterior
    return len(posterior.mean) > _MOST_HELD and not isinstance(posterior, Draws)


def measure(
    results: FittedModel, scenario: Scenario, work: Callable[[Averager], dict[Any, Array]]
) -> tuple[dict[Any, Array], Cubature]:
    """Whatever `work` finds for every batch of points, joined on the last axis."""
    found, cubatures = [], []
    for averager in Averager.batches(results, scenario):
        found.append(work(averager))
        cubatures.append(Cubature.joined([averager.cubature]))
    keys = [key for key in found[0] if all(key in each for each in found)]
    joined = {key: np.concatenate([each.pop(key) for each in found], axis=-1) for key in keys}
    return joined, Cubature.joined(cubatures)


def describe(values: Array, weights: Array, alpha: float, null: float = 0.0) -> Array:
    """The `COLUMNS` of one quantity; NaN unless it has a value nearly everywhere."""
    valid = np.isfinite(values)
    if weights @ ~valid > OUTSIDE:
        return np.full(len(COLUMNS), np.nan)
    drawn = DrawnMarginals(values[valid, None], weights[valid] / weights[valid].sum())
    quantiles = drawn.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))[:, 0]
    with np.errstate(over="ignore"):
        return np.r_[drawn.winsorised[:, 0], quantiles, 1 - drawn.cdf(np.array([null]))]
