"""The posterior of each row's class probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.correction import Rough
from bayesglm.analysis.derived import at_points, without_populations
from bayesglm.analysis.predictive import Predictive, sigma_steps
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Ones
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.links.probability import Logit

# Up to this sd, the log odds of each class are nearly Normal, and are used without a check.
NORMAL_LOG_ODDS = 0.15
# Past this third of a probability's skewness, its outer limit needs finer points to hold 0.15 sd.
_LONG_TAILED = 0.6
# So does any limit with more parameters than this, among which points are no longer evenly spread.
_MOST_EVEN = 32
_NODES = 7
# Past this sd a probability is a step between those nodes, and its moments would ripple.
_SMOOTH_LOG_ODDS, _GRID = 1.5, np.linspace(-4.8, 4.8, 25)


def summarise_classes(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails`, each of shape classes x rows."""

    def exact(some: Predictive, fine: bool) -> Array:
        return some.once_each(partial(at_points, tails=tails, fine=fine))

    if predictive.source.estimand is not None:
        return exact(predictive, fine=False)
    rough = by_log_odds(predictive, tails)
    found = rough.figures
    left = ~(rough.width < NORMAL_LOG_ODDS) | np.isnan(found.sum(axis=(0, 1)))
    fine = left & (rough.spread * np.tanh(abs(rough.center) / 2) > _LONG_TAILED).any(axis=0)
    if len(tails) and len(predictive.source.posterior.mean) > _MOST_EVEN:
        fine = left
    predictive.fill(found, left & ~fine, partial(exact, fine=False))
    predictive.fill(found, fine, partial(exact, fine=True))
    return found


def by_log_odds(predictive: Predictive, tails: Array) -> Rough:
    """A quick summary, from a skewed curve for each log odds (Cornish and Fisher, 1937)."""
    center, sd, skew, _ = traits = _log_odds(predictive)
    figures = of_curves(Logit().inverse, center, sd, skew, tails, bounded=True)
    figures[0] /= figures[0].sum(axis=0)
    return Rough(figures, center, sd, traits[2:])


def of_curves(
    inverse: Callable[[Array], Array],
    center: Array,
    sd: Array,
    skew: Array,
    tails: Array,
    bounded: bool,
) -> Array:
    """The mean, the sd and the quantiles of the `inverse` link of some skewed curves."""
    curves = np.array([center, sd / np.sqrt(1 + skew**2 / 18), skew])

    def at(curves: Array, scores: Array) -> Array:
        (center, scale, skew), z = curves, scores.reshape(-1, *[1] * (curves.ndim - 1))
        return inverse(center + scale * z + scale * skew * ((z**2 - 1) / 6))

    def moments(curves: Array, nodes: Array, weights: Array) -> Array:
        mean = np.tensordot(weights, values := at(curves, nodes), 1)
        return np.array([mean, np.sqrt(np.tensordot(weights, (values - mean) ** 2, 1))])

    found, wide = moments(curves, *normal_rule(_NODES)), bounded & (sd > _SMOOTH_LOG_ODDS)
    found[:, wide] = moments(curves[:, wide], _GRID, special.softmax(-(_GRID**2) / 2))
    return np.concatenate([found, np.sort(at(curves, special.ndtri(tails)), axis=0)])


def _log_odds(predictive: Predictive) -> Array:
    """The mean, sd, skew and share of variance from bends, of each class's log odds.

    They are those of a parabola through the sigma points on each axis.
    """

    def work(piece: Predictive) -> Array:
        odds = _at_sigma_points(piece)
        center, (up, down) = odds[:, 0], np.split(odds[:, 1:] - odds[:, :1], 2, axis=1)
        slopes, bends = (up - down) ** 2 / (4 * up.shape[1]), (up + down) / up.shape[1]
        bent = (bends**2).sum(axis=1) / 2
        variance = slopes.sum(axis=1) + bent
        sd, third = np.sqrt(variance), (bends * (3 * slopes + bends**2)).sum(axis=1)
        shape = np.nan_to_num([third / (variance * sd), bent / variance])
        return np.stack([center + bends.sum(axis=1) / 2, sd, *shape])

    return predictive.in_pieces(4 * len(predictive.center) ** 2, work)


def _at_sigma_points(predictive: Predictive) -> Array:
    """The log odds at the centre, and then at sigma points of all that they depend on."""
    estimand, posterior = predictive.source.estimand, predictive.source.posterior
    if estimand is None:
        eta = zip(predictive.center, predictive.sigma_points(), strict=True)
        return Logit()(predictive.family.mean([np.vstack(each) for each in eta]))
    own, hypers = without_populations(predictive).predictors, estimand.hyperparameters
    # Coming first, the hyperparameters take the same steps in every row.
    joint = replace(
        own,
        matrices=(Ones(own.n_rows),) * len(hypers) + own.matrices,
        places=(*(slice(at, at + 1) for at in hypers), *own.places),
    )
    steps = np.insert(sigma_steps(posterior.row_covariances(joint)), 0, 0, axis=1)
    theta = np.tile(posterior.mean, (steps.shape[1], 1))
    # The log of a small group sd is so skewed that a plain step up would leave its posterior.
    scores = steps[: len(hypers), :, 0].T
    scores = scores / np.sqrt((scores[1:] ** 2).mean(axis=0) + 1e-300)
    theta[:, hypers] = predictive.source.hyperparameters.at_scores(scores)
    linked = estimand.linked_at(theta, predictive.source.coarse)
    return linked(predictive.block, list(steps[len(hypers) :]))
