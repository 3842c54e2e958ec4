"""The posterior of an expected response that also depends on the noise or on groups' spread.

Where those are known well enough, their effect is as good as a shift of the linear predictor, and
a row costs a few evaluations. Any other row is evaluated at every point of the posterior, unless
there are so many that the shift's error is better learned from some of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis.predictive import Predictive
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.draws import DrawnMarginals

# Two sds out, the other parameters' effect may depart from a line by this many sds of the row.
_BEND = 0.05
# Two quadrature rules must agree on the mean and the sd to within this many sds.
_RULES, _AGREEMENT = (4, 7), 0.02
# With fewer points, a limit's Monte Carlo error passes half of its tolerance.
_FEW_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Correction:
    """The error of a quick summary, in sds, as a quadratic in the traits of rows within a range."""

    low: Array
    high: Array
    weights: Array

    @classmethod
    def of(cls, survey: Predictive, rows: Array, tails: Array) -> Correction | None:
        """Fitted to some rows and the `extremes`; None if a shift serves all as it is."""
        found, serves, traits = _as_shift(survey, tails)
        if serves.all() or not np.isfinite(traits).all():
            return None
        rows = np.union1d(rows, extremes(traits))
        return cls.between(found[:, rows], at_points(survey.take(rows), tails), traits[:, rows])

    @classmethod
    def between(cls, found: Array, exact: Array, traits: Array) -> Correction:
        """By least squares."""
        errors = (exact - found) / found[1]
        low, high = traits.min(axis=1, keepdims=True), traits.max(axis=1, keepdims=True)
        margin = 0.1 * (high - low) + 1e-6
        empty = cls(low - margin, high + margin, np.empty(0))
        weights = np.linalg.lstsq(empty._terms(traits).T, np.nan_to_num(errors.T), rcond=1e-4)[0]
        return replace(empty, weights=weights.T)

    def applied(self, found: Array, traits: Array) -> Array:
        """The corrected summaries; NaN outside the range."""
        inside = ((self.low <= traits) & (traits <= self.high)).all(axis=0)
        errors = self.weights[: len(found)] @ self._terms(traits)
        return np.where(inside, found + found[1] * errors, np.nan)

    def _terms(self, traits: Array) -> Array:
        unit = (2 * traits - self.low - self.high) / (self.high - self.low)
        unit = np.vstack([np.ones(traits.shape[1]), unit])
        first, second = np.triu_indices(len(unit))
        return unit[first] * unit[second]


def extremes(traits: Array) -> Array:
    """The rows that have the least or the most of some trait."""
    return np.unique([traits.argmin(axis=-1), traits.argmax(axis=-1)])


def summarise(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails` of each row's expected response, stacked."""
    exact, source = partial(at_points, tails=tails), predictive.source
    if source.other_axes is None or predictive.block.bridges:
        return predictive.once_each(exact)

    def work(piece: Predictive) -> Array:
        found, serves, traits = _as_shift(piece, tails)
        if source.correction is None:
            return np.where(serves, found, np.nan)
        return np.where(serves, found, source.correction.applied(found, traits))

    found = predictive.in_pieces(sum(_RULES) + 3 * len(source.other_axes), work)
    predictive.fill(found, np.isnan(found.sum(axis=0)), lambda rest: rest.once_each(exact))
    return found


def _as_shift(predictive: Predictive, tails: Array) -> tuple[Array, Array, Array]:
    """Each row's summary by a shift, whether that serves, and the traits that set its error."""
    source, axes = predictive.source, predictive.source.other_axes
    assert source.estimand is not None
    assert axes is not None
    typical = without_populations(predictive)
    means, theta = partial(source.estimand.means, predictive.block), source.posterior.mean
    others = [np.zeros(1)] * (len(predictive.center) - 1)
    rules = [normal_rule(count) for count in _RULES]
    shares = np.r_[ndtr(rules[0][0]), ndtr(rules[1][0]), tails]

    def shape(piece: Predictive) -> Array:
        return np.vstack([piece.marginals.sd, piece.quantile(shares) - piece.center[0]])

    table = typical.in_pieces(typical.node_count(3), shape)
    sd, steps = table[0], table[1:]
    near = np.outer([-1e-3, 0, 1e-3, 2, 2 + 1e-3], sd)
    low, middle, high, aside, beyond = means(theta[None], [near, *others])
    slope = (high - low) / (2e-3 * sd)
    # Each axis moves the predictor too; what it does beyond that is found with the move undone.
    moves = 2 * np.vstack([axes, -axes])
    along = np.broadcast_to(typical.predictors.along(moves)[0], (len(moves), len(sd)))
    up, down = np.split((means(theta + moves, [-along, *others]) - middle) / slope, 2)
    own = (up - down) / 4
    # A shift brings the link's own curve with it, which the true effect need not have.
    curves = 2 * own**2 * (high - 2 * middle + low) / (1e-3 * sd) ** 2 / slope
    bends = (up + down) / 2 - curves
    # Nor need it be the same two sds aside: a population's spread does nothing at even odds.
    there = means(theta + 2 * axes, [2 * sd - along[: len(axes)], *others])
    twists = (there - aside) * 1e-3 * sd / (beyond - aside) - up
    total = np.sqrt(sd**2 + (own * (own + along[: len(axes)])).sum(axis=0))
    places = slice(_RULES[0]), slice(_RULES[0], sum(_RULES))
    for place, (_, weights) in zip(places, rules, strict=True):
        # Quantiles stand in for the nodes, and must have the predictor's own mean and sd.
        steps[place] -= weights @ steps[place]
        steps[place] *= sd / np.sqrt(weights @ steps[place] ** 2)
    values = means(theta[None], [steps * (total / sd) + bends.sum(axis=0) / 4, *others])
    each = (DrawnMarginals(values[at], rule[1]) for at, rule in zip(places, rules, strict=True))
    rough, fine = (np.array([drawn.mean, drawn.sd]) for drawn in each)
    serves = (abs(bends) + abs(curves) + abs(twists) / 2).sum(axis=0) < _BEND * total
    serves &= (abs(rough - fine) < _AGREEMENT * fine[1]).all(axis=0)
    traits = [own.sum(axis=0) / total, bends.sum(axis=0) / total, sd / total, total]
    traits.append((fine[0] - middle) / fine[1])
    return np.vstack([fine, np.sort(values[sum(_RULES) :], axis=0)]), serves, np.array(traits)


def at_points(predictive: Predictive, tails: Array, fine: bool = True) -> Array:
    """`summarise`, from every point of the posterior."""
    source = predictive.source
    points, weights = source.fine_cubature if fine else source.cubature
    if 1 < len(points) < _FEW_POINTS and source.posterior.mean.size > _FEW_POINTS:
        warn(
            f"Some of these means rest on {len(points):,} points of a very large posterior, so "
            "their limits are rough. For finer ones, summarise sample_predictions(new, 10_000).",
            AccuracyWarning,
        )

    def work(piece: Predictive) -> Array:
        if source.estimand is None:
            means = source.family.mean(piece.at(points))
        else:
            means = source.estimand.means(piece.block, points)
        drawn = DrawnMarginals(np.moveaxis(means, -2, 0).reshape(len(points), -1), weights)
        limits = drawn.order_statistic if source.family.has_classes else drawn.quantile
        found = np.vstack([drawn.mean, drawn.sd, *(limits(tails) if len(tails) else ())])
        found[:, np.isnan(drawn.mean)] = np.nan
        return found.reshape(len(found), *means.shape[:-2], piece.n_rows)

    return predictive.in_pieces(len(weights), work)


def without_populations(predictive: Predictive) -> Predictive:
    """The same rows with no effect of the groups that are averaged over."""
    source, (first, *rest) = predictive.source, predictive.block.matrices
    if source.estimand is None or not len(spares := source.estimand.spares("population")):
        return predictive
    return Predictive(source, replace(predictive.block, matrices=(_less(first, spares), *rest)))


def _less(matrix: Matrix, columns: Array) -> Matrix:
    """The matrix with zeros in some columns."""
    kept = ~np.isin(np.arange(matrix.shape[1]), columns)
    if not isinstance(matrix, Mixed):
        return Dense(matrix.to_array().T * kept[:, None])
    thin = matrix.sparse.entries.copy()
    thin.data *= kept[matrix.sparse_at][thin.indices]
    thin.eliminate_zeros()
    dense = Dense(matrix.dense.columns * kept[matrix.dense_at, None])
    return replace(matrix, dense=dense, sparse=Sparse(thin))
