"""The posterior of each row's class probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.derived import Correction, at_points, without_populations
from bayesglm.analysis.predictive import Predictive, sigma_steps
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Ones
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.links.probability import Logit

# Up to this sd, the log odds of each class are nearly Normal, and are used without a check.
NORMAL_LOG_ODDS = 0.15
_NODES = 7


def summarise_classes(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails`, each of shape classes x rows."""
    source, exact = predictive.source, partial(at_points, tails=tails, fine=False)
    reach = max(source.reach, NORMAL_LOG_ODDS * (source.estimand is None))
    if not reach:
        return predictive.once_each(exact)
    found = from_log_odds(traits := log_odds(predictive), tails, source.correction or ())
    wide = ~(traits[1].max(axis=0) < reach) | np.isnan(found.sum(axis=(0, 1)))
    predictive.fill(found, wide, lambda rest: rest.once_each(exact))
    return found


def log_odds(predictive: Predictive) -> Array:
    """The mean, sd, skew and share of variance from bends, of each class's log odds.

    They are those of a parabola through the sigma points on each axis.
    """

    def work(piece: Predictive) -> Array:
        chances = _at_sigma_points(piece)
        odds = np.log(chances / (1 - chances))
        center, (up, down) = odds[:, 0], np.split(odds[:, 1:] - odds[:, :1], 2, axis=1)
        slopes, bends = (up - down) ** 2 / (4 * up.shape[1]), (up + down) / up.shape[1]
        bent = (bends**2).sum(axis=1) / 2
        variance = slopes.sum(axis=1) + bent
        sd, third = np.sqrt(variance), (bends * (3 * slopes + bends**2)).sum(axis=1)
        shape = np.nan_to_num([third / (variance * sd), bent / variance])
        return np.stack([center + bends.sum(axis=1) / 2, sd, *shape])

    return predictive.in_pieces(4 * len(predictive.center) ** 2, work)


def from_log_odds(traits: Array, tails: Array, corrections: Sequence[Correction] = ()) -> Array:
    """`summarise_classes` from `log_odds` (Cornish and Fisher, 1937), and corrections."""
    (center, sd, skew, _), (nodes, weights) = traits, normal_rule(_NODES)
    z = np.r_[nodes, special.ndtri(tails)][:, None, None]
    scale = sd / np.sqrt(1 + skew**2 / 18)
    values = Logit().inverse(center + scale * z + scale * skew * ((z**2 - 1) / 6))
    mean = np.tensordot(weights, values[:_NODES], 1)
    spread = np.sqrt(np.tensordot(weights, (values[:_NODES] - mean) ** 2, 1))
    found = np.stack([mean, spread, *values[_NODES:]])
    for at, correction in enumerate(corrections):
        found[:, at] = correction.applied(found[:, at], traits[:, at]).clip(0, 1)
    found[0] /= found[0].sum(axis=0)
    return found


def _at_sigma_points(predictive: Predictive) -> Array:
    """The means at the centre, and then at sigma points of all that they depend on."""
    estimand, posterior = predictive.source.estimand, predictive.source.posterior
    if estimand is None:
        eta = zip(predictive.center, predictive.sigma_points(), strict=True)
        return predictive.family.mean([np.vstack(each) for each in eta])
    own, hypers = without_populations(predictive).predictors, estimand.hyperparameters
    # Coming first, the hyperparameters take the same steps in every row.
    joint = replace(
        own,
        matrices=(Ones(own.n_rows),) * len(hypers) + own.matrices,
        places=(*(slice(at, at + 1) for at in hypers), *own.places),
    )
    steps = np.insert(sigma_steps(posterior.row_covariances(joint)), 0, 0, axis=1)
    theta = np.tile(posterior.mean, (steps.shape[1], 1))
    theta[:, hypers] += steps[: len(hypers), :, 0].T
    return estimand.means(predictive.block, theta, list(steps[len(hypers) :]))
