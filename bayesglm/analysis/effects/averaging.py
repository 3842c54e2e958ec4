"""Average a function of the predictors over a scenario's rows, at every point of the posterior.

With many rows, the part that is linear in the parameters is summed over all of them. The small
remainder comes from a sample, in which the rows that bend most are the likeliest to be.
This is the difference estimator of survey sampling (Särndal, Swensson and Wretman 1992).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.cubature import Cubature
from bayesglm.analysis.effects.evaluation import Evaluation, RowFunction
from bayesglm.analysis.effects.row_sample import Bends, RowSample, noise_share
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.new_levels import set_apart
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array, Selection
from bayesglm.data.design.rows import Block, add_up
from bayesglm.data.design.threads import in_order
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.quadrature import systematic_picks

SAMPLED_ROWS = 2048
# A row averaged over groups costs dozens of evaluations, and that average also smooths its bends.
_POPULATION_THINNING = 16
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 2**17, (2**12, 2**16)
_STEP = 1e-4
# Each probe costs two passes over all rows; the pilot only has to rank the posterior's points.
_TYPICAL_PROBES, _FAR_PROBES, _PILOT_ROWS = 3, 2, 128

# Counterfactuals to add up, each with a factor for all rows or for each.
Combination = Sequence[tuple[Counterfactual, Array | float]]
_POINTS = 4096
# Few groups give long tails, whose limits take four times the points. Few rows can afford them.
_MORE_POINTS, _FEW_ROWS, _FEW_PARAMETERS = 4 * _POINTS, 512, 128
# Past so many predictors' values, about a second, a fit's draws are thinned to as many as that.
_MOST_VALUES = 2**26
# In sds. Such noise widens an sd by under 1%, and such a bias is a third of what a mean is allowed.
_MOST_NOISE, _MOST_BIAS = 0.12, 0.015
_PILOT_POINTS = 64
# So many averages first try a sample this many times smaller: a tight posterior bends little.
_MANY_AVERAGES = 8
# Then they try so many rows, weighted to agree with all rows at so many of the posterior's points.
_CALIBRATED_ROWS, _CALIBRATING_POINTS = 640, 384
# Sparse products are slow for fewer points than this.
_FEWEST_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Averager:
    """Weighted averages within a scenario's subgroups, at one batch of the posterior's points.

    `reported` turns the averages at some points into those that are wanted. If `relative`, only
    the differences between these need to be accurate.
    """

    source: PredictiveModel
    scenario: Scenario
    cubature: Cubature
    batch: int = 0
    relative: bool = False
    reported: Callable[[Array, Selection], Array] = lambda averages, points: averages

    @classmethod
    def batches(cls, results: FittedModel, scenario: Scenario) -> Iterator[Averager]:
        """One for each batch. The same batches come on every call."""
        source = PredictiveModel(results.model.family, results.model.layout, results.fit.posterior)
        few = len(scenario.codes) <= _FEW_ROWS and len(source.posterior.mean) <= _FEW_PARAMETERS
        count = _MORE_POINTS if few and results.model.prior.hypers else _POINTS
        for batch, cubature in enumerate(Cubature.batches(results, count)):
            values = len(scenario.codes) * len(source.layout.places) * len(cubature.weights)
            if values > _MOST_VALUES:
                cubature = cubature.thinned(_MORE_POINTS)
            yield cls(source, scenario, cubature, batch)

    def slopes(self, function: RowFunction, rows: Evaluation, k: int) -> Array:
        """The derivative of a function in predictor k."""
        # A link with a restricted domain bends on the scale of the predictor itself.
        step = _STEP * (abs(rows.eta[k]) + (0 if k == 0 and self.source.restricted else 1))
        return (function(rows.moved(k, step)) - function(rows.moved(k, -step))) / (2 * step)

    def average(self, combination: Combination, function: RowFunction) -> Array:
        """The outputs x subgroups x points averages of `function` over some counterfactuals."""
        return self.averages([combination], function)[0]

    @np.errstate(all="ignore")
    def averages(self, combinations: Sequence[Combination], function: RowFunction) -> Array:
        """Those of several, stacked. They share one sample, whose error cancels in differences."""
        codes, size = self.scenario.codes, SAMPLED_ROWS // self._thinning
        least = size // 2 if self._is_costly else size
        large = np.flatnonzero(np.bincount(codes[codes >= 0]) > least)
        # The parameters do not hold the effects of new levels, so no linear part covers those.
        if len(large) and any(map(self._has_new_levels, combinations)):
            large = large[:0]
        sampled = self._sampled(combinations, function, large, size)
        if len(sampled) == len(self.scenario.subgroups):
            return self.reported(np.stack(list(sampled.values()), axis=2), slice(None))
        rest = np.flatnonzero(~np.isin(codes, [-1, *sampled]))
        found = np.stack([self._own(each)._exact(each, function, rest) for each in combinations])
        for at, values in sampled.items():
            found[:, :, at] = values
        return self.reported(found, slice(None))

    def at_center(self, combination: Combination, function: RowFunction) -> Array:
        """The overall averages at the posterior mean alone, over rows spread through the data."""
        used = np.flatnonzero(self.scenario.counts)
        return self._roughly(combination, function, self._center[None], used, 8 * SAMPLED_ROWS)[
            :, 0
        ]

    def _exact(self, combination: Combination, function: RowFunction, used: Array) -> Array:
        """Every row at every point, a few of each at a time."""
        scenario, points, total = self.scenario, self.cubature.points, None
        # A piece stays in the processor's cache, but each one draws all the new levels again.
        new = self._has_new_levels(combination)
        stride = min(8 * scenario.rows.block_rows, _ROWS_AT_ONCE[new])
        step = max(self.values_at_once // min(stride, len(used)), _FEWEST_AT_ONCE)

        def work(some: _Rows, shares: Any, first: int) -> Array:
            values = some.values(points[first : first + step], (self.batch, first) if new else None)
            return np.array([shares @ each.T for each in values])

        # In order of subgroup, most pieces have a single one, and need no sparse product.
        used = used[scenario.codes[used].argsort(kind="stable")]
        for chosen in np.split(used, range(stride, len(used), stride)):
            present, codes = np.unique(scenario.codes[chosen], return_inverse=True)
            shares = sparse.csr_array((scenario.shares[chosen], (codes, np.arange(len(chosen)))))
            shares = shares if len(present) > 1 else shares.toarray()
            some = self._read(combination, function, chosen, whole=True)
            firsts = range(0, len(points), step)
            for first, sums in zip(
                firsts, in_order(partial(work, some, shares), firsts), strict=True
            ):
                if total is None:
                    total = np.zeros((len(sums), len(scenario.subgroups), len(points)))
                total[:, present, first : first + step] += sums
        assert total is not None
        return total

    def _has_new_levels(self, combination: Combination) -> bool:
        return any(case.new_levels(self.cubature.points[:1], (0,)) for case, _ in combination)

    def _own(self, combination: Combination) -> Averager:
        """With the points as the first counterfactual sees them."""
        points = combination[0][0].points(self.cubature.points, (self.batch,))
        if points is self.cubature.points:
            return self
        return replace(self, cubature=replace(self.cubature, points=points))

    def _sampled(
        self, combinations: Sequence[Combination], function: RowFunction, large: Array, size: int
    ) -> dict[int, Array]:
        """The averages in those `large` subgroups for which a sample is quiet enough."""
        subgroups = {at: _Subgroup.of(self, combinations, function, at) for at in large}
        picks = systematic_picks(self.cubature.weights, _PILOT_POINTS, np.random.default_rng(0))

        def tried(size: int, calibrated: bool = False) -> tuple[dict[int, RowSample], float]:
            samples = {at: each.bends.sample(size) for at, each in subgroups.items()}
            if calibrated:
                samples = {at: each.calibrated(samples[at]) for at, each in subgroups.items()}
            pilots = [each.pilot(samples[at], picks, calibrated) for at, each in subgroups.items()]
            values, errors = np.stack(pilots, axis=3)
            values, moved = (self.reported(each, picks) for each in (values, values + errors))
            return samples, noise_share(values, moved - values, self.relative)

        many = len(subgroups) * len(combinations) >= _MANY_AVERAGES and self._thinning == 1
        hopes = [(size // _MANY_AVERAGES, False), (_CALIBRATED_ROWS, True)]
        for hope in hopes if subgroups and (many or self._is_costly) else ():
            samples, noise = tried(*hope)
            if noise <= 2 * _MOST_BIAS:
                return {at: each.averages(samples[at], picks[:0]) for at, each in subgroups.items()}
        subgroups = {at: each for at, each in subgroups.items() if len(each.used) > size}
        while subgroups:
            samples, noise = tried(size)
            if not noise > _MOST_NOISE:
                break
            size = int(size * np.clip(1.3 * (noise / _MOST_NOISE) ** 2, 1.5, 8))
            subgroups = {at: each for at, each in subgroups.items() if len(each.used) > 1.5 * size}
        if not subgroups:
            return {}
        # The error that all points share is about as large, and all rows at a few points show it.
        checked = picks[: int((noise / _MOST_BIAS) ** 2) * (noise > 2 * _MOST_BIAS)]
        return {at: each.averages(samples[at], checked) for at, each in subgroups.items()}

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
    def values_at_once(self) -> int:
        """How many rows times points stay in the processor's cache, with all their predictors."""
        return _VALUES_AT_ONCE // len(self.source.layout.places)

    @property
    def _is_costly(self) -> bool:
        """Whether it has so many points that a small sample of rows is always worth a try."""
        return len(self.cubature.weights) > 2 * _POINTS and self._thinning == 1

    @property
    def _thinning(self) -> int:
        return _POPULATION_THINNING if len(self.scenario.estimand.spares("population")) else 1

    @cached_property
    def _center(self) -> Array:
        return self.cubature.center


@dataclass(frozen=True, eq=False)
class _Subgroup:
    """The rows of a large subgroup, and the value and gradient of each combination's average."""

    averager: Averager
    combinations: Sequence[Combination]
    function: RowFunction
    used: Array
    tangents: Sequence[tuple[Array, Array]]
    bends: Bends

    @classmethod
    def of(
        cls, averager: Averager, combinations: Sequence[Combination], function: RowFunction, at: int
    ) -> _Subgroup:
        used, tangents = np.flatnonzero(averager.scenario.codes == at), []
        bends = Bends.even(averager.scenario.shares[used])
        for each in combinations:
            value, gradient, curvature = averager._own(each)._linearise(each, function, used)
            tangents.append((value, gradient))
            bends = bends.plus(curvature)
        return cls(averager, combinations, function, used, tangents, bends)

    def calibrated(self, sample: RowSample) -> RowSample:
        """With shares that make it exact at some points, each for one combination and output."""
        weights, rng = self.averager.cubature.weights, np.random.default_rng(1)
        picks, values, totals = systematic_picks(weights, _CALIBRATING_POINTS, rng), [], []
        for at, (each, own, some) in enumerate(self._read(sample)):
            if len(chosen := picks[at :: len(self.combinations)]):
                exact, turns = self._exact(each, own, chosen), np.arange(len(chosen))
                values.append(some.values(own.cubature.points[chosen])[turns % len(exact), turns])
                totals.append(exact[turns % len(exact), turns])
        return sample.calibrated(np.vstack(values), np.concatenate(totals))

    def pilot(self, sample: RowSample, picks: Array, exactly: bool) -> Array:
        """The estimates at some points, and errors like theirs, or `exactly` theirs."""
        found = []
        for (each, own, some), tangent in zip(self._read(sample), self.tangents, strict=True):
            values = some.total(points := own.cubature.points[picks], sample.shares, beside=tangent)
            if exactly:
                found.append([values, values - self._exact(each, own, picks)])
            else:
                found.append([values, some.total(points, sample.halves, beside=(0.0, 0.0))])
        return np.swapaxes(found, 0, 1)

    def averages(self, sample: RowSample, checked: Array) -> Array:
        """The estimates at all points, less their mean error at those `checked`."""
        found = []
        for (each, own, some), tangent in zip(self._read(sample), self.tangents, strict=True):
            found.append(some.total(own.cubature.points, sample.shares, beside=tangent))
            if len(checked):
                errors = found[-1][:, checked] - self._exact(each, own, checked)
                found[-1] -= np.nan_to_num(errors, posinf=0, neginf=0).mean(axis=1, keepdims=True)
        return np.stack(found)

    def _exact(self, combination: Combination, own: Averager, picks: Array) -> Array:
        few = replace(own, cubature=replace(own.cubature, points=own.cubature.points[picks]))
        found = few._exact(combination, self.function, self.used)
        return found[:, own.scenario.codes[self.used[0]]]

    def _read(self, sample: RowSample) -> Iterator[tuple[Combination, Averager, _Rows]]:
        for each in self.combinations:
            own = self.averager._own(each)
            yield each, own, own._read(each, self.function, self.used[sample.chosen])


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

    def total(self, theta: Array, shares: Array, beside: tuple[Any, Any] | None = None) -> Array:
        """Outputs x points; with another value and gradient at the centre, if given `beside`."""
        step = max(self.averager.values_at_once // len(shares), 1)
        batches = [theta[first : first + step] for first in range(0, len(theta), step)]
        found = np.concatenate([*in_order(lambda at: self.values(at) @ shares, batches)], axis=-1)
        if beside is not None:
            own = self.tangent(center := self.averager._center, shares)
            value, gradient = map(np.subtract, beside, own)
            found += gradient @ theta.T + (value - gradient @ center)[:, None]
        return found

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
