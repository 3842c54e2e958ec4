"""A rough summary of unordered classes' probabilities, which follows their long tails.

The odds against a class are a sum of log-normals. Given its most telling linear part, such a sum
varies little, so one curve in that part stands for it (Kaas, Dhaene and Goovaerts 2000).
"""

from __future__ import annotations

from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.analysis.correction import Rough
from bayesglm.analysis.cubic import ProductForm
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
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
    points = source.points_for_means(True)
    picks = systematic_picks(points.weights, _DRAWS, rng)
    draws = points.theta[picks, : count * size].reshape(-1, count, size)
    draws = _by_class(source)[1:] @ draws
    return ProductForm.of(draws - draws.mean(axis=0))


def by_telling_parts(predictive: Predictive, tails: Array, skews: ProductForm | None) -> Rough:
    """The summary of some rows, with the posterior's own skewness if there are `skews`."""
    work = partial(_summary, scores=np.r_[_SCORES, special.ndtri(tails)], skews=skews)
    found = predictive.in_pieces((len(predictive.center) + 1) ** 3 // 2, work)
    return Rough(found[:-4], found[-4], found[-3], found[-2:])


class _Rivals(NamedTuple):
    """For each class, the log odds of every other against it: classes x others x rows.

    Their `covariance` has a second axis for the others. Single precision halves the work.
    """

    means: Array
    covariance: Array

    @classmethod
    def of(cls, rows: Predictive) -> _Rivals:
        lift, posterior = _by_class(rows.source), rows.source.posterior
        own = np.moveaxis(posterior.row_covariances(rows.predictors), 0, -1)
        center, covariance = lift @ rows.center, lift @ np.tensordot(lift, own, 1)
        # Half the variance of each difference; unlike the covariances, these do not cancel.
        half, others = covariance.diagonal().T / 2, _others(len(lift))
        apart = (half + half[:, None] - covariance).astype(np.float32)
        against = apart[np.arange(len(lift))[:, None], others]
        among = against[:, None] + against[:, :, None] - apart[others[:, None], others[..., None]]
        return cls((center[others] - center[:, None]).astype(np.float32), among)

    @property
    def variances(self) -> Array:
        return np.einsum("kjjn->kjn", self.covariance)

    def along(self, shares: Array) -> tuple[Array, Array]:
        """The sd of their weighted mean, and their slopes on it."""
        slopes = np.einsum("kijn,kjn->kin", self.covariance, shares)
        sd = np.sqrt(np.einsum("kjn,kjn->kn", shares, slopes))
        return sd, np.divide(slopes, sd[:, None], out=slopes)

    def telling_shares(self) -> Array:
        """Each one's expected share of the sum where that is small, after MacKay (1992)."""
        sd, slopes = self.along(np.full_like(self.means, 1 / self.means.shape[1]))
        damping = np.sqrt(1 + np.pi / 4 * (self.variances.mean(axis=1) - sd**2))[:, None]

        def shares(slopes: Array) -> Array:
            logs = (self.means - _TELLING_SCORE * slopes) / damping
            odds = np.exp(logs - logs.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)

        # A whole second step would overshoot in wide rows.
        return ((first := shares(slopes)) + shares(self.along(first)[1])) / 2


def _summary(rows: Predictive, scores: Array, skews: ProductForm | None) -> Array:
    """The figures, then the log odds' centre, sd, skewness and share of variance that is left."""
    rivals = _Rivals.of(rows)
    sd, slopes = rivals.along(shares := rivals.telling_shares())
    rest, skew = rivals.variances - slopes**2, np.zeros_like(sd)
    if skews is not None:
        contrast = np.full((len(sd), *sd.shape), -1, np.float32)
        contrast[np.arange(len(sd))[:, None], _others(len(sd))] = shares
        skew = -skews.at(contrast[:, 1:], rows.block.matrices[0].dot(skews.right)) / (sd * sd * sd)
    odds = _odds_against(rivals.means + rest / (2 + 2 * rest / _SATURATED), slopes, skew, scores)
    middle = -np.log(odds[len(_SCORES) // 2])
    chances = np.reciprocal(np.add(odds, 1, out=odds), out=odds)
    weights, at_nodes = special.softmax(-(_SCORES**2) / 2), chances[: len(_SCORES)]
    at_nodes -= (mean := np.tensordot(weights, at_nodes, 1))
    variance = np.tensordot(weights, np.square(at_nodes, out=at_nodes), 1)
    moments = mean / mean.sum(axis=0), np.sqrt(variance)
    shape = skew, np.einsum("kjn,kjn->kn", shares, rest) / sd**2
    return np.stack([*moments, *chances[len(_SCORES) :], middle, sd, *shape])


def _odds_against(logs: Array, slopes: Array, skew: Array, scores: Array) -> Array:
    """The sum of each class's odds at some Normal scores (Cornish and Fisher 1937)."""
    logs = logs - (top := logs.max(axis=1))[:, None]
    found, terms = np.empty((len(scores), *top.shape), np.float32), np.empty_like(logs)
    for at, z in enumerate(scores.tolist()):
        np.multiply(slopes, (skew * ((1 - z * z) / 6) - z)[:, None], out=terms)
        np.exp(np.add(terms, logs, out=terms), out=terms).sum(axis=1, out=found[at])
    return found * np.exp(top, dtype=float)


def _others(count: int) -> Array:
    """For each class, the positions of the rest."""
    return np.nonzero(1 - np.eye(count))[1].reshape(count, -1)


def _by_class(source: PredictiveModel) -> Array:
    """The map from the predictors to every class's log odds against the first."""
    every = np.eye(len(source.family.levels))[:, -len(source.layout.places) :]  # type: ignore[attr-defined]
    return every - every[0]
