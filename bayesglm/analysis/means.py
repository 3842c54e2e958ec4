"""The posterior of each row's mean: its expectation, sd and limits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtri

from bayesglm.analysis.classes import summarise_classes
from bayesglm.analysis.derived import summarise
from bayesglm.analysis.dispatch import on_block, over_rows
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.design.threads import in_order
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals

# Nodes for a row, and the largest sd of the linear predictor that they integrate accurately.
# A bounded mean tends to a step, which needs close nodes; any other needs far-reaching ones.
_FOR_BOUNDED = ((3, 0.2), (12, 0.9), (48, 2.5), (400, np.inf))
_FOR_UNBOUNDED = ((3, 0.15), (12, 0.9), (40, np.inf))
# A log-normal's log sd, and its sd over that of a Normal curve with the same 95% limits; wider
# limits would hide its tail. At a kurtosis of 230, 10,000 independent draws give the sd to only 8%.
_FOR_DRAWS = 1.1, 1.3
# A stand-in knows a row's skewness but not its tail, and misses by 5% from a kurtosis of about 45.
_FOR_STAND_INS = 0.85, 1.15
# Toward a link's pole a tail falls only as a power, and from here on a few draws decide the sd.
_FOR_POLES = 0.6, 1.05
# A log-normal mean of so many times the median comes from 3.7 sds out, which few draws reach.
_FROM_TAILS = 1000.0
# The outermost node's mean is then at most about ten times the central one.
_NEAR_POLE = 0.1


def linear_means(predictive: Predictive) -> Array:
    """The posterior mean of each of the mean's linear predictors."""
    count = len(predictive.family.mean_labels)
    return (
        np.stack(predictive.center[:count]) if predictive.family.by_class else predictive.center[0]
    )


def expected_means(predictive: Predictive) -> Array:
    """The posterior expectation of each row's mean."""
    return _quickly(predictive, lambda some: _expected(some)[None])[0]


def checked_means(predictive: Predictive) -> Array:
    """`expected_means`, and whether each is seen to rest on a far tail."""
    if (source := predictive.source).has_pole and source.estimand is None:
        summary = mean_summary(predictive, 0.05)
        return np.stack([summary[0], far_tailed(summary, 0.05, pole=True)])
    found = expected_means(predictive)
    if source.estimand is None:
        central = source.family.mean(predictive.center)
    else:
        central = source.estimand.means(predictive.block, source.posterior.mean)
    return np.stack([found, (central > 0) & (found > _FROM_TAILS * central) & (found < np.inf)])


def mean_summary(predictive: Predictive, alpha: float, whole: bool = True) -> Array:
    """The expectation, sd, lower limit and upper limit of each row's expected response.

    Unless it must be `whole`, the rows that a stand-in leaves are NaN.
    """
    if not whole and predictive.source.correction is None and _leaves_few(predictive.source):
        return np.full((4, predictive.n_rows), np.nan)
    work = partial(_summary, tails=np.array([alpha / 2, 1 - alpha / 2]))
    return _quickly(predictive, work, alpha, whole)


def mean_summaries(source: PredictiveModel, rows: Rows, alpha: float) -> Array:
    """The same for a table. The few rows that a stand-in leaves cost least all together."""
    found = over_rows(source, rows, partial(mean_summary, alpha=alpha, whole=False))
    left = np.flatnonzero(np.isnan(found.reshape(-1, rows.n_rows)).any(axis=0))
    if (source.correction is not None or _leaves_few(source)) and len(left):
        work = partial(on_block, source, work=partial(mean_summary, alpha=alpha))
        shares = np.array_split(left, min(len(left), 2 + len(left) // rows.block_rows))
        found[..., left] = np.concatenate(list(in_order(work, list(map(rows.take, shares)))), -1)
    return found


def _leaves_few(source: PredictiveModel) -> bool:
    """Whether it has a sketch, and no rows that are NaN by right."""
    return source.sketch is not None and not source.restricted


def _quickly(
    predictive: Predictive,
    work: Callable[[Predictive], Array],
    alpha: float | None = None,
    whole: bool = True,
) -> Array:
    """`work`, with limits if there is an `alpha`, left to the correction as far as that goes."""
    if predictive.source.correction is None or predictive.block.bridges:
        return work(predictive)
    found = predictive.source.correction.figures(predictive)[: 4 if alpha else 1]
    left = np.isnan(found.reshape(-1, predictive.n_rows).sum(axis=0))
    if alpha and not predictive.source.by_points:
        left |= far_tailed(found, alpha, stand_in=True)  # which curves, unlike draws, can settle
    predictive.fill(found, left, lambda rest: rest.once_each(work) if whole else np.array(np.nan))
    return found


def _expected(predictive: Predictive) -> Array:
    if predictive.family.has_classes:
        return summarise_classes(predictive, np.empty(0))[0]
    if predictive.source.estimand is not None:
        return summarise(predictive, np.empty(0))[0]
    if predictive.family.link.name == "identity":
        return np.where(predictive.inside(), predictive.center[0], np.nan)
    return _moments(predictive, predictive.inside())[0]


def _summary(predictive: Predictive, tails: Array) -> Array:
    if predictive.family.has_classes:
        return summarise_classes(predictive, tails)
    if predictive.source.estimand is not None:
        return summarise(predictive, tails)

    def work(piece: Predictive) -> Array:
        inside = piece.inside()
        return np.vstack([_moments(piece, inside), np.where(inside, _limits(piece, tails), np.nan)])

    if not predictive.drawn:
        return predictive.in_pieces(1, work)
    # A piece's draws are found once, for the moments and the limits.
    return predictive.on_idle_threads(lambda some: some.in_pieces(some.node_count(3), work))


@np.errstate(invalid="ignore")
def far_tailed(summary: Array, alpha: float, stand_in: bool = False, pole: bool = False) -> Array:
    """Whether each row's sd is too large for its limits to be settled by draws, or a `stand_in`."""
    log_sd, least = _FOR_POLES if pole else _FOR_STAND_INS if stand_in else _FOR_DRAWS
    z, log_normal = ndtri(1 - alpha / 2), np.exp(log_sd**2)
    most = np.sqrt(log_normal * (log_normal - 1)) * z / np.sinh(log_sd * z)
    mean, sd, lower, upper = summary
    return 2 * z * sd > max(most, least) * (upper - lower) + 1e-9 * abs(mean)


def _moments(predictive: Predictive, inside: Array) -> Array:
    """The expectation and sd of the mean of each row that is `inside` the link's domain."""
    found = np.full((2, predictive.n_rows), np.nan)
    pending = inside.copy()
    bounded = np.isfinite(predictive.family.support).all()
    for resolution, reach in _FOR_BOUNDED if bounded else _FOR_UNBOUNDED:
        attempt = np.full((3, predictive.n_rows), np.inf)
        tried = pending if predictive.curves is None else pending & ~(predictive.curves.sd > reach)
        predictive.fill(attempt, tried, partial(_integrate, resolution=resolution))
        np.copyto(found, attempt[:2], where=tried)
        pending &= attempt[2] > reach
        if predictive.drawn or not pending.any():
            break
    return found


def _limits(predictive: Predictive, tails: Array) -> Array:
    """The lower and upper limits of each row's mean, stacked."""
    eta = predictive.in_pieces(predictive.node_count(3), lambda piece: piece.quantile(tails))
    ends = predictive.family.mean([eta])
    return np.array([ends.min(axis=0), ends.max(axis=0)])


def _integrate(predictive: Predictive, resolution: int) -> Array:
    """The mean's two moments, and a measure of how many nodes they need."""

    def work(piece: Predictive) -> Array:
        marginals = piece.marginals
        if piece.family.link.name == "identity":
            return np.stack([marginals.mean + piece.offset, marginals.sd, np.zeros(piece.n_rows)])
        nodes, weights = marginals.nodes(resolution)
        eta = nodes + piece.offset if np.any(piece.offset) else nodes
        if piece.source.restricted:
            eta = _kept_inside(piece, eta)
        means = piece.family.mean([eta])
        found = DrawnMarginals(means, weights)
        if piece.drawn:
            return np.vstack([found.winsorised, np.zeros(piece.n_rows)])
        mean, sd, difficulty = found.mean, found.sd, marginals.sd
        if piece.source.restricted:
            # Near an end of the domain a link bends on a scale that depends on the units.
            curvature = abs(mean - piece.family.mean(piece.center)) / sd
            difficulty = np.fmax(difficulty, 2 * curvature)
        return np.stack([mean, sd, difficulty])

    return predictive.in_pieces(predictive.node_count(resolution), work)


def _kept_inside(predictive: Predictive, eta: Array) -> Array:
    """Pull in the tails of the rows that have a node past an end of the link."""
    low, high = predictive.quantile(np.array([OUTSIDE, 1 - OUTSIDE]))
    ends, mean = np.array([eta.min(axis=0), eta.max(axis=0)]), predictive.family.mean
    if predictive.source.has_pole:  # a node just short of it would swamp the others
        ends += _NEAR_POLE * (ends - (low + high) / 2)
    same_side = (mean([ends]) * mean([ends.clip(low, high)]) >= 0).all(axis=0)
    return eta.clip(np.where(same_side, -np.inf, low), np.where(same_side, np.inf, high))
