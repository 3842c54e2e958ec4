"""The posterior of each row's class probabilities."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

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
_NODES = 7


def summarise_classes(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails`, each of shape classes x rows."""
    source = predictive.source
    reach = max(source.reach, NORMAL_LOG_ODDS * (source.estimand is None))

    def exact(some: Predictive, fine: bool) -> Array:
        return some.once_each(partial(at_points, tails=tails, fine=fine))

    if not reach:
        return exact(predictive, fine=False)
    traits = log_odds(predictive)
    found = from_log_odds(traits, tails, predicted_errors(predictive, traits))
    left = ~(traits[1].max(axis=0) < reach) | np.isnan(found.sum(axis=(0, 1)))
    skewed = np.zeros(len(left), bool)
    center, sd = traits[:2, :, left]
    skewed[left] = (sd * np.tanh(abs(center) / 2) > _LONG_TAILED).any(axis=0)
    predictive.fill(found, left & ~skewed, partial(exact, fine=False))
    predictive.fill(found, skewed, partial(exact, fine=True))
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


def from_log_odds(traits: Array, tails: Array, errors: Array | None = None) -> Array:
    """`summarise_classes` from `log_odds` (Cornish and Fisher, 1937), less any `errors`."""
    (center, sd, skew, _), (nodes, weights) = traits, normal_rule(_NODES)
    z = np.r_[nodes, special.ndtri(tails)][:, None, None]
    scale = sd / np.sqrt(1 + skew**2 / 18)
    odds = center + scale * z + scale * skew * ((z**2 - 1) / 6)
    if errors is not None:
        odds[_NODES:] += sd * errors[2:]
    values = Logit().inverse(odds)
    mean = np.tensordot(weights, values[:_NODES], 1)
    spread = np.sqrt(np.tensordot(weights, (values[:_NODES] - mean) ** 2, 1))
    if errors is not None:
        mean, spread = (mean + spread * errors[0]).clip(0, 1), spread * (1 + errors[1])
    return np.stack([mean / mean.sum(axis=0), spread, *values[_NODES:]])


def observed_errors(traits: Array, tails: Array, exact: Array) -> Array:
    """How far `from_log_odds` falls short, in sds; for the limits, in those of the log odds."""
    found = from_log_odds(traits, tails)
    limits = (special.logit(exact[2:]) - special.logit(found[2:])) / traits[1]
    return np.concatenate([(exact[:2] - found[:2]) / found[1], limits])


def predicted_errors(predictive: Predictive, traits: Array) -> Array | None:
    """The same by the source's corrections, if it has any."""
    if (corrections := predictive.source.correction) is None:
        return None
    pairs = zip(corrections, traits.swapaxes(0, 1), strict=True)
    return np.stack([each.errors(own, predictive.block.matrices[0]) for each, own in pairs], axis=1)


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
