"""The posterior of an expected response that also depends on the noise or on groups' spread.

Where those are known well enough, a few cumulants describe it, and a row costs a few evaluations.
Any other row is evaluated at every point of the posterior.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from bayesglm.analysis.other_nodes import OtherNodes
from bayesglm.analysis.points import Points
from bayesglm.analysis.predictive import Predictive, rows_at_once
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.draws import DrawnMarginals

# On the link's scale, a mean may depart from a plane by this many sds: a limit then moves by 0.04.
_BEND = 0.018
# Two quadrature rules must agree on the mean and the sd to within this many sds.
_RULES, _AGREEMENT = (4, 7), 0.02
# With fewer points, a limit's Monte Carlo error passes half of its tolerance.
_FEW_POINTS = 2000


def summarise(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails` of each row's expected response, stacked."""
    exact = partial(at_points, tails=tails)
    source = predictive.source
    # Cumulants sort the draws, which takes longer than to evaluate most means at them all.
    if predictive.drawn and (source.correction is not None or not source.over_populations):
        return predictive.once_each(exact)
    found = by_cumulants(predictive, tails)
    predictive.fill(found, np.isnan(found.sum(axis=0)), lambda rest: rest.once_each(exact))
    return found


def by_cumulants(predictive: Predictive, tails: Array) -> Array:
    """`summarise`, in a few evaluations for each row; NaN where those are not enough."""
    if (nodes := predictive.source.other_nodes) is None or predictive.block.bridges:
        return np.full((2 + len(tails), predictive.n_rows), np.nan)
    work = partial(_from_nodes, nodes=nodes, tails=tails)
    return predictive.in_pieces(sum(_RULES) + 3 * len(nodes.weights), work)


def _from_nodes(predictive: Predictive, nodes: OtherNodes, tails: Array) -> Array:
    """On the link's scale, a small product rule gives the mean three cumulants.

    The first predictor's own quantiles give the rest of its shape (Cornish and Fisher 1937).
    """
    typical, rules = without_populations(predictive), [normal_rule(count) for count in _RULES]
    scores = np.r_[rules[0][0], rules[1][0], ndtri(tails)]

    def shape(piece: Predictive) -> Array:
        return np.vstack([piece.marginals.sd, piece.quantile(ndtr(scores)) - piece.center[0]])

    table = typical.in_pieces(typical.node_count(3), shape)
    sd, quantiles = table[0], table[1:] / table[0]
    # The predictor follows the nodes in part; a rule of three points stands for the rest of it.
    along = typical.predictors.along(nodes.theta - predictive.source.posterior.mean)[0] / sd
    left, (z, of_z) = np.sqrt((1 - nodes.weights @ along**2).clip(min=1e-4)), normal_rule(3)
    others = [np.zeros((len(z), 1, 1))] * (len(predictive.center) - 1)
    shifts = [np.outer(z, left * sd)[:, None], *others]
    linked = predictive.source.scale[0](nodes.means(predictive.block, shifts))
    weights, apart = np.outer(of_z, nodes.weights).ravel(), linked.reshape(-1, len(sd))
    apart -= (center := weights @ apart)
    apart /= (spread := np.sqrt(weights @ (apart * apart)))
    slope = nodes.weights @ (linked[2] - linked[0]) / (2 * z[2])
    share = slope / left
    skew = weights @ (apart * apart * apart) - share**3 * (nodes.weights @ (along * along * along))
    flat = (nodes.plane @ np.tensordot(of_z, linked, 1)) ** 2
    bend = np.sqrt((1 - slope**2 - flat.sum(axis=0)).clip(min=0))

    z = scores[:, None]
    steps = z + share**3 * (quantiles - z) + skew * ((z * z - 1) / 6)
    places = slice(_RULES[0]), slice(_RULES[0], sum(_RULES))
    for place, (_, each) in zip(places, rules, strict=True):
        # Quantiles stand in for the nodes, and must have the right mean and sd.
        steps[place] -= each @ steps[place]
        steps[place] /= np.sqrt(each @ steps[place] ** 2)
    values = predictive.source.scale[1](center + spread * steps)
    drawn = (DrawnMarginals(values[at], rule[1]) for at, rule in zip(places, rules, strict=True))
    rough, fine = (np.array([each.mean, each.sd]) for each in drawn)
    serves = (bend < _BEND) & (abs(rough - fine) < _AGREEMENT * fine[1]).all(axis=0)
    return np.where(serves, np.vstack([fine, np.sort(values[sum(_RULES) :], axis=0)]), np.nan)


def at_points(predictive: Predictive, tails: Array, fine: bool = True) -> Array:
    """`summarise`, from every point of the posterior."""
    source = predictive.source
    points = source.points_for_means(fine, whole=bool(predictive.block.bridges))
    if (
        1 < (count := len(points.weights)) < _FEW_POINTS
        and source.posterior.mean.size > _FEW_POINTS
    ):
        warn(
            f"Some of these means rest on {count:,} points of a very large posterior, so "
            "their limits are rough. For finer ones, summarise sample_predictions(new, 10_000).",
            AccuracyWarning,
        )
    return predictive.on_idle_threads(
        lambda some: over_points(some, points, summary(source, tails))
    )


def over_points(predictive: Predictive, points: Points, describe: Callable[..., Array]) -> Array:
    """What `describe` finds in the distribution of each row's expected response at some points."""

    def work(means: Array) -> Array:
        drawn = DrawnMarginals(means.reshape(-1, len(points.weights)).T, points.weights)
        found = describe(drawn)
        found[:, np.isnan(drawn.mean)] = np.nan
        return found.reshape(len(found), *means.shape[:-1])

    width = len(predictive.source.layout.places) * len(points.weights)
    pieces = points.means(predictive.block, rows_at_once(width))
    return np.concatenate(list(map(work, pieces)), axis=-1)


def summary(source: PredictiveModel, tails: Array) -> Callable[[DrawnMarginals], Array]:
    """What stacks the mean, the sd and the quantiles at `tails`."""

    def describe(drawn: DrawnMarginals) -> Array:
        limits = drawn.order_statistic if source.family.has_classes else drawn.quantile
        # Many limits sort the draws, which the moments then need not do in part again.
        ends = limits(tails) if len(tails) else ()
        return np.vstack([drawn.winsorised, *ends])

    return describe


def without_populations(predictive: Predictive) -> Predictive:
    """The same rows with no effect of the groups that are averaged over."""
    estimand = predictive.source.estimand
    if estimand is None or not predictive.source.over_populations:
        return predictive
    return Predictive(predictive.source, estimand.without_populations(predictive.block))
