"""The limits of a new response, each by the cheapest rule that is accurate for its row.

Where the parameters matter little beside the noise, a few points with the right mean and
covariance serve. Where they dwarf it, the integrand is nearly a step, so the nodes crowd there.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.first_predictor import Rule, bend, crowded_rule, even_rule, regressions
from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.mixture import Mixture
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.responses import exact_responses, has_exact, middle, uncertainty
from bayesglm.arrays import Array

# The few points serve while the mean's sd is this share of the noise, whose log is this certain.
_NARROW_MEAN, _NARROW_NOISE = 0.3, 0.1
# An even grid then gives a tail's probability to about 1 part in 1,000.
_EVEN_STEP, _PAST_THE_LIMIT, _MOST_BEND = 0.8, 2.5, 2.5
# How far the other predictors move a tail's probit: too little to count, and too much for their
# mean and covariance to describe. The first leaves an error of 0.003 sd, the second 0.03.
_SLIGHT_SWAY, _MOST_SWAY = 0.05, 0.3
# So many rows take about a tenth of a second at the posterior's own points.
_FEW_ROWS = 16


def new_limits(predictive: Predictive, alpha: float, summary: Array) -> Array:
    """The limits of a new response on the mean's scale, given the `mean_summary`."""
    if (estimand := predictive.source.estimand) is None:
        return _limits(predictive, alpha, summary[0], summary[2:])
    plain = Predictive(predictive.source.plain, predictive.block)
    own = summary if plain.family.mean_uses_extras else mean_summary(plain, alpha)
    found = new_limits(plain, alpha, own)
    return found if estimand.inverse is None else np.sort(estimand.inverse(found), axis=0)


def _limits(predictive: Predictive, alpha: float, mean: Array, limits: Array) -> Array:
    tails = np.array([alpha / 2, 1 - alpha / 2])
    if has_exact(predictive):
        return predictive.in_pieces(predictive.node_count(3), partial(_exact_limits, tails=tails))
    if _single_trials(predictive):
        return np.where(np.isnan(mean), np.nan, 1 - mean < tails[:, None])
    found = np.full((2, predictive.n_rows), np.nan)
    ratio, noise_sd = uncertainty(predictive)
    narrow = (ratio < _NARROW_MEAN) & (noise_sd < _NARROW_NOISE)
    inside = ~np.isnan(limits).any(axis=0)
    predictive.fill(found, inside & narrow, partial(_narrow_limits, tails=tails))
    wide = partial(_wide_limits, tails=tails, few=predictive.n_rows <= _FEW_ROWS)
    predictive.fill(found, inside & ~narrow, wide)
    return predictive.family.on_mean_scale(found, predictive.size)


def _exact_limits(predictive: Predictive, tails: Array) -> Array:
    exact = exact_responses(predictive)
    assert exact is not None
    return exact.quantile(tails) + predictive.offset


def _single_trials(predictive: Predictive) -> bool:
    """Whether every response is 0 or 1, so that the mean gives the whole distribution."""
    family, size = predictive.family, predictive.size
    return family.counts_successes and (size is None or bool((size == 1).all()))


def _narrow_limits(predictive: Predictive, tails: Array) -> Array:
    eta = predictive.sigma_points()
    mixture = _mixture(predictive, eta, np.full(len(eta[0]), 1 / len(eta[0])))
    means = middle(predictive.family, eta)
    near = means.mean(axis=0) + special.ndtri(tails)[:, None] * means.std(axis=0)
    return np.stack([_solve(predictive, mixture, *pair) for pair in zip(tails, near, strict=True)])


def _wide_limits(predictive: Predictive, tails: Array, few: bool) -> Array:
    def work(piece: Predictive) -> Array:
        return np.stack([_wide_limit(piece, tail, few) for tail in tails])

    if not few and predictive.drawn:
        predictive = Predictive(predictive.source.evened, predictive.block)
    # Both tails share a piece's marginals, which may be sorted draws.
    return predictive.in_pieces(predictive.node_count(3), work)


def _wide_limit(predictive: Predictive, tail: float, few: bool) -> Array:
    """On an even grid, or else a crowded one, or else at the posterior's own points.

    A `few` rows can afford the last that applies.
    """
    score, others = special.ndtri(tail), len(predictive.center) - 1
    if few and others:
        return _at_joint_points(predictive, tail)

    def along(rows: Predictive, rule: Rule) -> Array:
        width = max(len(rule[0]) * max(2 * others, 1), rows.node_count(3))
        return rows.in_pieces(width, partial(_along_first, tail=tail, rule=rule))

    crowded = partial(along, rule=crowded_rule(score, finest=0.002, reach=7.5))
    if few:
        return crowded(predictive)[0]
    limit, coarse, loose = found = along(
        predictive, even_rule(_EVEN_STEP, abs(score) + _PAST_THE_LIMIT)
    )
    predictive.fill(found, (coarse > 0) & (loose == 0), crowded)
    predictive.fill(limit, loose > 0, partial(_at_joint_points, tail=tail))
    return limit


def _along_first(rows: Predictive, tail: float, rule: Rule) -> Array:
    """The limit, 1 if the `rule` is too coarse for it, and 1 if other predictors are too loose."""
    scores, weights = rule
    first = rows.quantile(special.ndtr(scores))
    inner = first[abs(scores + np.array([[1], [-1]])).argmin(axis=1)]
    if not (rising := np.less_equal(*_means_at(rows, inner))).all():
        first = np.where(rising, first, rows.quantile(special.ndtr(-scores)))
    near = _means_at(rows, first[abs(scores - special.ndtri(tail)).argmin()])
    line, beside = regressions(rows, first)
    limit = _solve(rows, _mixture(rows, list(line), weights), tail, near)
    count, eta = beside.shape[1], beside.reshape(len(line), -1, rows.n_rows)
    shares = np.tile(weights, count) / count
    terms = _tail_terms(_mixture(rows, list(eta), shares), limit, tail).reshape(count, *first.shape)
    sway = _sway(count * terms.sum(axis=1), tail)
    if len(moved := np.flatnonzero((sway > _SLIGHT_SWAY) & (sway <= _MOST_SWAY))):
        some = rows.take(moved)
        limit[moved] = _solve(
            some, _mixture(some, list(eta[..., moved]), shares), tail, near[moved]
        )
    coarse = ~(bend(np.log(terms.sum(axis=0))) <= _MOST_BEND)
    return np.stack([limit, coarse, ~(sway <= _MOST_SWAY) & (count > 1)])


def _means_at(rows: Predictive, first: Array) -> Array:
    return middle(rows.family, [first, *rows.center[1:]])


def _tail_terms(mixture: Mixture, limit: Array, tail: float) -> Array:
    """What each component adds to the chance of a response past the limit, or else on it."""
    if tail > 0.5:
        return mixture.weights * (1 - mixture.each(limit))
    family = mixture.family
    return mixture.weights * mixture.each(np.maximum(limit - family.discrete, family.support[0]))


def _sway(chances: Array, tail: float) -> Array:
    """The sd of the chances' probits, as far as they are near enough to `tail` to move a limit."""
    score = -abs(special.ndtri(tail))
    return special.ndtri(chances.clip(0, 1)).clip(score - 2, score + 1).std(axis=0)


def _at_joint_points(predictive: Predictive, tail: float) -> Array:
    few = predictive.source.thinned

    def work(rows: Predictive) -> Array:
        mixture = _mixture(rows, *Predictive(few, rows.block).joint())
        ends = np.sort(_means_at(rows, rows.quantile(np.sort([tail, 1 - tail]))), axis=0)
        return _solve(rows, mixture, tail, ends[int(tail > 0.5)])

    return predictive.in_pieces(max(few.joint_count, predictive.node_count(3)), work)


def _mixture(rows: Predictive, eta: list[Array], weights: Array) -> Mixture:
    """The response's distribution, over those values of the predictors that give a mean."""
    shares = np.broadcast_to(weights[:, None], eta[0].shape)
    if rows.source.restricted:
        valid = ~np.isnan(rows.family.mean(eta))
        shares = shares * valid / (weights @ valid)
        eta = [np.where(valid, eta[0], rows.center[0]), *eta[1:]]
    return Mixture(rows.family, eta, shares, rows.size)


def _solve(rows: Predictive, mixture: Mixture, tail: float, near: Array) -> Array:
    family = rows.family
    per_count = family.on_mean_scale(np.ones(rows.n_rows), rows.size)
    center, noise = middle(family, rows.center), family.spread(rows.center, rows.size)
    return mixture.quantile(tail, center / per_count, near / per_count, noise / per_count)
