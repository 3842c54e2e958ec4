"""A rough summary of unordered classes' probabilities, which follows their long tails.

The odds against a class are a sum of log-normals. Given its most telling linear part, such a sum
varies little, so one curve in that part stands for it (Kaas, Dhaene and Goovaerts 2000).
"""

from __future__ import annotations

from functools import partial
from math import comb

import numpy as np
from scipy import special

from bayesglm.analysis.correction import Rough
from bayesglm.analysis.cubic import ProductForm
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.linalg.quadrature import systematic_picks

# A rare class's sd and upper limit rest on its log odds at about this Normal score.
_TELLING_SCORE = 2.0
# The rest is shared with the other odds, so past this variance it adds little more to their sum.
_SATURATED = 4.0
# These steps integrate a probability whose log odds have an sd of up to about 4.
_SCORES = np.linspace(-4.25, 4.25, 11)
# These draws give a skewness to about 0.015. A row pays for each term, a microsecond for 15,000.
_DRAWS, _MOST_TERMS = 32_768, 60_000


def skews_of_odds(source: PredictiveModel, rng: np.random.Generator) -> ProductForm | None:
    """The third moments of the log odds against the first class, unless they have many terms."""
    places = source.layout.places
    count, size = len(places), places[0].stop
    if not 0 < comb(count + 2, 3) * comb(size + 2, 3) <= _MOST_TERMS:
        return None
    points, weights = source.points_for_means(True)
    draws = points[systematic_picks(weights, _DRAWS, rng), : count * size].reshape(-1, count, size)
    draws = _by_class(source)[1:] @ draws
    return ProductForm.of(draws - draws.mean(axis=0))


def by_telling_parts(predictive: Predictive, tails: Array, skews: ProductForm | None) -> Rough:
    """The summary of some rows, with the posterior's own skewness if there are `skews`."""
    work = partial(_summary, scores=np.r_[_SCORES, special.ndtri(tails)], skews=skews)
    found = predictive.in_pieces(2 * (len(predictive.center) + 1) ** 2, work)
    return Rough(found[:-4], found[-4], found[-3], found[-2:])


def _summary(piece: Predictive, scores: Array, skews: ProductForm | None) -> Array:
    lift = _by_class(piece.source)
    center = lift @ piece.center
    own = np.moveaxis(piece.source.posterior.row_covariances(piece.predictors), 0, -1)
    covariance = lift @ np.tensordot(lift, own, 1)
    # For each class, along the second axis the log odds of every other against it.
    count, diagonal = len(lift), np.eye(len(lift), dtype=bool)

    def others(table: Array) -> Array:
        return table[~diagonal].reshape(count, count - 1, -1)

    def along(shares: Array) -> tuple[Array, Array, Array]:
        """A weighted mean of those as a contrast of classes, its sd, and their slopes on it."""
        contrast = np.full(covariance.shape, -1.0)
        contrast[~diagonal] = shares.reshape(-1, piece.n_rows)
        moved = np.einsum("ijn,kjn->kin", covariance, contrast)
        slopes = others(moved) - moved[diagonal][:, None]
        sd = np.sqrt(np.einsum("kjn,kjn->kn", shares, slopes))
        return contrast, sd, slopes / sd[:, None]

    logs, variances = others(center - center[:, None]), covariance[diagonal]
    variances = others(variances + variances[:, None] - 2 * covariance)
    shares = _shares(logs)
    for _ in range(2):  # half steps, since whole ones overshoot in wide rows
        shares = (shares + _shares(logs - _TELLING_SCORE * along(shares)[2])) / 2
    contrast, sd, slopes = along(shares)
    rest, skew = variances - slopes**2, np.zeros(sd.shape)
    if skews is not None:
        skew = -skews.at(contrast[:, 1:], piece.block.matrices[0].dot(skews.right)) / (sd * sd * sd)
    odds = _odds_against(logs + rest / (2 + 2 * rest / _SATURATED), slopes, skew, scores)
    middle = -np.log(odds[len(_SCORES) // 2])
    chances = np.reciprocal(np.add(odds, 1, out=odds), out=odds)
    weights, at_nodes = special.softmax(-(_SCORES**2) / 2), chances[: len(_SCORES)]
    at_nodes -= (mean := np.tensordot(weights, at_nodes, 1))
    moments = mean / mean.sum(axis=0), np.sqrt(np.tensordot(weights, at_nodes * at_nodes, 1))
    shape = skew, np.einsum("kjn,kjn->kn", shares, rest) / sd**2
    return np.stack([*moments, *chances[len(_SCORES) :], middle, sd, *shape])


def _odds_against(logs: Array, slopes: Array, skew: Array, scores: Array) -> Array:
    """The sum of each class's odds at some Normal scores (Cornish and Fisher 1937)."""
    top = logs.max(axis=1)
    # Single precision makes the exponentials five times as quick.
    logs, slopes, skew = (each.astype(np.float32) for each in (logs - top[:, None], slopes, skew))
    found = np.empty((len(scores), *top.shape))
    for at, z in enumerate(scores.tolist()):
        terms = logs - slopes * (z + skew * ((z * z - 1) / 6))[:, None]
        found[at] = np.exp(terms, out=terms).sum(axis=1)
    return np.multiply(found, np.exp(top), out=found)


def _shares(logs: Array) -> Array:
    odds = np.exp(logs - logs.max(axis=1, keepdims=True), dtype=np.float32).astype(float)
    return odds / odds.sum(axis=1, keepdims=True)


def _by_class(source: PredictiveModel) -> Array:
    """The map from the predictors to every class's log odds against the first."""
    every = np.eye(len(source.family.levels))[:, -len(source.layout.places) :]  # type: ignore[attr-defined]
    return every - every[0]
