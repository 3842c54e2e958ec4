"""Priors that the data contradict.

Either the data win, and the estimate lies far out in the prior's tail, or the prior wins, and the
likelihood still pulls hard at the posterior mean.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.coded import CodedModel
from bayesglm.posterior.base import Posterior
from bayesglm.priors.assign import Assignment
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.compiled import ExtraPrior

# A default prior is worth a note only if it moves the estimate by this many posterior sds.
_NOTICEABLE = 0.5
_TAIL = 1e-4
_MOST_SCORED = 50


def conflicting(model: CodedModel, posterior: Posterior, exempt: Collection[str]) -> list[str]:
    """The parameters, other than the exempt ones, whose priors conflict with the data."""
    mean, variance = posterior.mean, posterior.variances
    # About 3.5 sds for one parameter, and more for the largest of many.
    limit = math.sqrt(12 + 2 * math.log(len(mean)))
    in_tail, dominated = np.zeros((2, len(mean)), bool)
    for each in model.prior.assignments:
        at = each.target.positions
        in_tail[at], dominated[at] = _judge(each, mean, variance, limit)
    for extra in model.prior.extras:
        in_tail[extra.position] = _in_tail(extra, mean[extra.position], variance[extra.position])
    if len(suspects := np.flatnonzero(dominated & ~in_tail)[:_MOST_SCORED]) > 0:
        in_tail[suspects] = _pull(model, mean, suspects) > limit
    return [name for name in _names(model, np.flatnonzero(in_tail)) if name not in exempt]


def _judge(each: Assignment, mean: Array, variance: Array, limit: float) -> tuple[Array, Array]:
    """Whether each estimate is far in its prior's tail, and whether the prior dominates it."""
    target, among = each.target, each.target.among
    if (marginal := each.prior.marginal(target)) is None:
        return np.zeros(len(target), bool), np.zeros(len(target), bool)
    value = mean[target.positions]
    for at in np.flatnonzero(target.is_intercept):
        first = target.positions[at] - target.columns[at]
        value[at] = among.intercept_row(each.prior.at_means) @ mean[first : first + among.width]
    share = variance[target.positions] / marginal.scale**2
    z = (value - marginal.loc) / marginal.scale
    jet, centre = marginal.density.evaluate(z, 1), marginal.density.evaluate(np.zeros(1), 0)
    # Before the data, an estimate varies by the prior's variance less the posterior's.
    in_tail = 2 * (centre.value - jet.value) > limit**2 * np.maximum(1 - share, 0.5)
    if each.default:
        in_tail &= np.abs(jet.gradient[0]) * np.sqrt(share) > _NOTICEABLE
    return in_tail, share > 0.5


def _in_tail(extra: ExtraPrior, log_mean: float, log_variance: float) -> bool:
    if not isinstance(extra.prior, PositivePrior):
        return False
    loc, scale, density = extra.law
    slope = density.evaluate(np.array([(log_mean - loc) / scale]), 1).gradient[0][0] / scale
    if math.fabs(slope) * math.sqrt(log_variance) < _NOTICEABLE:
        return False
    with np.errstate(all="ignore"):
        return not _TAIL < extra.prior.cdf(extra.prior.natural(log_mean)) < 1 - _TAIL


def _pull(model: CodedModel, theta: Array, positions: Array) -> Array:
    """The likelihood's score for some parameters, in units of its spread between rows."""
    directions = np.zeros((len(positions), len(theta)))
    directions[np.arange(len(positions)), positions] = 1.0

    def work(block: Block) -> tuple[Array, Array]:
        predictors, observed = model.layout.predictors(block), block.observed
        assert observed.y is not None
        jet = model.family.evaluate(observed.y, predictors.at(theta), observed.size, 1)
        pairs = zip(jet.gradient, predictors.along(directions), strict=True)
        scores = sum(slope * change for slope, change in pairs)
        counts = np.ones(block.n_rows) if observed.frequency is None else observed.frequency
        return scores @ counts, scores**2 @ counts

    with np.errstate(all="ignore"):
        total, squares = model.rows.sum(work)
        return np.abs(total) / np.sqrt(squares)


def _names(model: CodedModel, positions: Array) -> Iterator[str]:
    names = {extra.position: extra.name for extra in model.prior.extras}
    for at in positions:
        own = (each for each in model.coefficients if 0 <= at - each.start < len(each.names))
        among = next(own, None)
        yield among.names[at - among.start] if among else names[at]
