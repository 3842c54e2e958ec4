"""Whether a quick stand-in agrees with the posterior on some rows, as far as draws can tell."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from bayesglm.analysis.derived import over_points, summary
from bayesglm.analysis.means import far_tailed
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import DrawnMarginals, Draws

# By `far_tailed`: a log-normal with an sd of 1.15 on the log scale, whose kurtosis is 270.
_UNSURE_SD = 1.3
# In sds, for the mean, the sd and the limits: a little over half of the tolerances.
_ALLOWED = np.array([0.03, 0.03, 0.08, 0.08])
# A row has several class probabilities, and it is the worst of them that counts.
_FOR_CLASSES = np.array([0.03, 0.04, 0.1, 0.1])
# A stand-in is smooth, so it is not asked to follow the draws within so many of their own errors.
_STANDARD_ERRORS = 2.5
# Chance puts a few rows past that, which should not cost all wider rows their stand-in.
_STRAYS, _FOR_STRAYS = 0.03, 1.4
# With so many points, the bias of a row's 95% limits is under 0.01 sd.
_SHARE = 1024


def errors(found: Array, exact: Array, noise: Array, alpha: float | None = None) -> Array:
    """Each row's largest error, for each class if any, as a share of what is allowed."""
    count, sd, allowed = len(found), exact[1], _FOR_CLASSES if found.ndim > 2 else _ALLOWED
    allowed = np.hypot(np.multiply.outer(allowed[:count], sd), _STANDARD_ERRORS * noise[:count])
    shares = abs(found - exact[:count]) / (allowed + 1e-12 * abs(exact[:count]) + 1e-300)
    shares[np.isnan(found) & np.isnan(exact[:count])] = 0
    if alpha:
        # An sd that rests on the far tail has a noise that the draws do not show.
        shares[1, (far_tailed(exact, alpha) > _UNSURE_SD) & (abs(np.log(found[1] / sd)) < 0.5)] = 0
    return shares.max(axis=0)


def holds(errors: Array) -> Array:
    """For each row, whether the `errors` up to it are no more than chance explains."""
    errors = np.atleast_2d(errors)
    strays = (errors > 1).mean(axis=0).cumsum() / np.arange(1, errors.shape[1] + 1)
    return (np.maximum.accumulate(errors.max(axis=0)) <= _FOR_STRAYS) & (strays <= _STRAYS)


def reach(sds: Array, errors: Array) -> float:
    """The largest sd up to which the `errors` hold, or a little past them all if all do."""
    held = holds(errors[..., sds.argsort()])
    return float(np.sort(sds)[held].max(initial=-1) * (1.1 if held[-1] else 1))


def by_shares(
    source: PredictiveModel, block: Block, tails: Array, rng: np.random.Generator
) -> Array:
    """`at_points`, with the points shared out among the rows: a regression evens out the noise."""
    points, weights = source.points_for_means(True)
    count = min(max(len(points) // _SHARE, 1), block.n_rows)
    shares = np.array_split(systematic_picks(weights, len(points), rng), count)
    rows = [np.arange(at, block.n_rows, count) for at in range(count)]
    found = [
        _at_picks(source, block.take(own), share, summary(source, tails))
        for own, share in zip(rows, shares, strict=True)
    ]
    return np.concatenate(found, axis=-1)[..., np.concatenate(rows).argsort()]


def noise(source: PredictiveModel, block: Block, tails: Array, rng: np.random.Generator) -> Array:
    """The Monte Carlo errors of a sampled fit's summaries, were its draws independent."""
    if not isinstance(source.whole, Draws):
        return np.zeros(1)
    picks = systematic_picks(source.whole.weights, 4 * _SHARE, rng)
    squares, z = source.whole.weights[picks] / len(picks), ndtri(tails)

    def of(drawn: DrawnMarginals) -> Array:
        """By the delta method, from each draw's influence on each figure."""
        apart = drawn.values - drawn.mean
        influences = [apart, (apart**2 / drawn.sd - drawn.sd) / 2]
        for tail, score in zip(tails, z, strict=True):
            low, limit, high = drawn.quantile(ndtr(score + np.array([-0.25, 0, 0.25])))
            slope = (high - low) / (ndtr(score + 0.25) - ndtr(score - 0.25))
            influences.append(slope * ((drawn.values <= limit) - tail))
        return np.sqrt([squares @ each**2 for each in influences])

    return np.nan_to_num(_at_picks(source, block, picks, of), posinf=0)


def _at_picks(
    source: PredictiveModel, block: Block, picks: Array, describe: Callable[..., Array]
) -> Array:
    points, even = source.points_for_means(True)[0][picks], np.full(len(picks), 1 / len(picks))
    return over_points(Predictive(source, block), points, even, describe)
