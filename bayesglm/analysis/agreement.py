"""Whether a quick stand-in agrees with the posterior on some rows, as far as draws can tell."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from bayesglm.analysis.derived import over_points
from bayesglm.analysis.dispatch import shared_out
from bayesglm.analysis.means import far_tailed
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.inference.tolerances import MOST_KURTOSIS
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals, Draws

# In sds, for the mean, the sd and the limits: a little over half of the tolerances.
_ALLOWED = np.array([0.03, 0.03, 0.08, 0.08])
# A row has several class probabilities, and it is the worst of them that counts.
_FOR_CLASSES = np.array([0.03, 0.04, 0.1, 0.1])
# A stand-in is smooth, so it is not asked to follow the draws within so many of their own errors.
_STANDARD_ERRORS = 2.5
# Chance puts a few rows past that, which should not cost all wider rows their stand-in.
_STRAYS, _FOR_STRAYS = 0.01, 1.4
# This is twice the tolerances, which chance does not explain among any number of rows.
_BLUNDER = 3.0
# An sd whose square all but overflows.
_VAST = 1e100
# In sds of a mean's logarithm: the tolerance of a limit, and the error of some thousand draws.
_ON_LOGS = 0.25
_PICKS, _LONG_RUN = 32_768, 10_000
# In a tail, the error of evenly spread points as a share of that of independent ones.
_EVENNESS = 0.5
# A run of some thousand draws knows a probability of 0.1% to about this factor.
_EDGE = 3.0


def errors(
    source: PredictiveModel, found: Array, exact: Array, noise: Array, alpha: float | None
) -> Array:
    """Each row's largest error, for each class if any, as a share of what is allowed."""
    count, sd, allowed = len(found), exact[1], _FOR_CLASSES if found.ndim > 2 else _ALLOWED
    allowed = np.hypot(np.multiply.outer(allowed[:count], sd), _STANDARD_ERRORS * noise[:count])
    shares = abs(found - exact[:count]) / (allowed + 1e-12 * abs(exact[:count]) + 1e-300)
    shares[np.isnan(found) & np.isnan(exact[:count])] = 0
    if alpha and source.by_points:
        # An sd that rests on the far tail has a noise that the draws do not show.
        near = (abs(np.log(found[1] / sd)) < 0.5) | far_tailed(found, alpha)
        shares[1, far_tailed(exact, alpha) & near] = 0
        # So has the mean, once the sd is wider than the whole interval.
        shares[0, (sd > exact[3] - exact[2]) & far_tailed(found, alpha)] = 0
        # Past floating point, one vast number is as good as another.
        vast = ~(np.fmin(sd, found[1]) < _VAST) & ~np.isnan(found[3])
        shares[:, vast] = 0
        # A warning sends users to such a row's limits, which its sd would leave unchecked.
        logs = np.log(exact[3] / exact[2]) / (2 * ndtri(1 - alpha / 2))
        apart = abs(np.log(found[3] / exact[3])) / (_ON_LOGS * logs)
        shares[3] = np.fmax(shares[3], np.where(vast | far_tailed(exact, alpha), apart, 0))
    if alpha and source.has_pole:
        # Whatever gives these moments, a warning calls them rough.
        shares[:2, far_tailed(found, alpha, pole=True)] = 0
    return shares.max(axis=0)


def in_sds(found: Array, exact: Array, alpha: float | None) -> Array:
    """The largest error in the figures of each row or class, but for moments of a far tail."""
    apart = np.nan_to_num(abs(found - exact[: len(found)]) / exact[1], posinf=0)
    if len(exact) > 2:
        apart[:2, far_tailed(exact, alpha or 0.05)] = 0
    return apart.max(axis=0)


def on_the_edge(rows: Predictive) -> Array:
    """Which rows lie so near an end of the link's domain that chance decides if they have means."""
    return rows.inside(_EDGE * OUTSIDE) & ~rows.inside(OUTSIDE / _EDGE)


def misses(
    source: PredictiveModel,
    block: Block,
    found: Array,
    exact: Array,
    alpha: float | None,
    rng: np.random.Generator,
) -> Array:
    """The `errors`, with the draws' own `noise` only where it matters, since that is costly."""
    shares = errors(source, found, exact, np.zeros(1), alpha)
    if len(off := np.flatnonzero(~(np.atleast_2d(shares).max(axis=0) <= 1))):
        tails = np.array([alpha / 2, 1 - alpha / 2] if alpha else [])
        own = noise(source, block.take(off), tails, rng)
        shares[..., off] = errors(source, found[..., off], exact[..., off], own, alpha)
    return shares


def holds(errors: Array) -> Array:
    """For each row, whether the `errors` up to it are no more than chance explains."""
    errors = np.atleast_2d(errors)
    strays = (errors > 1).mean(axis=0).cumsum() / np.arange(1, errors.shape[1] + 1)
    return (np.maximum.accumulate(errors.max(axis=0)) <= _FOR_STRAYS) & (strays <= _STRAYS)


def reach(sds: Array, errors: Array) -> float:
    """The largest sd up to which the `errors` hold, or a little past them all if all do."""
    held = holds(errors[..., sds.argsort()])
    return float(np.sort(sds)[held].max(initial=-1) * (1.1 if held[-1] else 1))


def short_of_blunders(sds: Array, errors: Array) -> float:
    """The largest sd below that of every row with gross `errors`."""
    least = sds[(np.atleast_2d(errors) > _BLUNDER).any(axis=0)].min(initial=np.inf)
    return float(sds[sds < least].max(initial=-1)) if least < np.inf else np.inf


def noise(source: PredictiveModel, block: Block, tails: Array, rng: np.random.Generator) -> Array:
    """The Monte Carlo errors of `at_points`, were a sampled fit's draws independent."""
    if not source.by_points:
        return np.zeros(1)
    weights = (points := source.points_for_means(True)).weights
    if len(weights) > _PICKS:
        points = points.take(picks := systematic_picks(weights, _PICKS, rng))
        weights = weights[picks]
    squares = weights * points.weights * (1 if isinstance(source.whole, Draws) else _EVENNESS**2)
    z = ndtri(tails)

    def of(drawn: DrawnMarginals) -> Array:
        """By the delta method, from each draw's influence on each figure."""
        apart = drawn.values - drawn.mean
        influences = [apart, (apart**2 / drawn.sd - drawn.sd) / 2]
        for tail, score in zip(tails, z, strict=True):
            low, limit, high = drawn.quantile(ndtr(score + np.array([-0.25, 0, 0.25])))
            slope = (high - low) / (ndtr(score + 0.25) - ndtr(score - 0.25))
            influences.append(slope * ((drawn.values <= limit) - tail))
        found = np.array([squares @ each**2 for each in influences])
        # An sd that rests on the far tail need be no surer than a long run would make it.
        spread = drawn.weights @ influences[1] ** 2
        found[1] += spread / _LONG_RUN * (4 * spread > (MOST_KURTOSIS - 1) * drawn.sd**2)
        return np.sqrt(found)

    work = partial(over_points, points=points, describe=of)
    return np.nan_to_num(shared_out(source, block, work), posinf=0)
