"""The distribution of a new response: its limits and its density.

Each row gets the cheapest rule that is accurate for it. Where the parameters matter little beside
the noise, a few points with the right mean and covariance serve. Where they dwarf it, the
integrand is nearly a step or a spike, so the nodes crowd around that place.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.means import mean_summary
from bayesglm.analysis.mixture import Mixture
from bayesglm.analysis.predictive import Predictive
from bayesglm.arrays import Array
from bayesglm.families import Family
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.base import Marginals

# The few points serve while the mean's sd is this share of the noise, whose log is this certain.
_NARROW_MEAN, _NARROW_NOISE = 0.3, 0.1
# Past this ratio of the mean's sd to the noise, the noise's own uncertainty has no effect.
_DWARFED = 15
# A density that rests on fewer posterior points than this is rough.
_FEW_POINTS = 20
# So is one that comes from where the weights are this small: five sds out on an even grid.
_EDGE = 4e-6
# So is one that may be off by this much, a fifth of its value.
_ROUGH_NATS = 0.2
# Thinned draws serve a density that rests on this share of them: it is then good to 0.02 nats.
_EVEN_SHARE = 0.4
_TABLE_SCORES = np.linspace(-3, 3, 25)


def response_limits(predictive: Predictive, alpha: float, mean: Array, limits: Array) -> Array:
    """The limits of a new response on the mean's scale, given the mean and its own limits."""
    tails = np.array([alpha / 2, 1 - alpha / 2])
    if _has_exact(predictive):
        return predictive.in_pieces(predictive.node_count(3), partial(_exact_limits, tails=tails))
    if _single_trials(predictive):
        return np.where(np.isnan(mean), np.nan, 1 - mean < tails[:, None])
    found = np.full((2, predictive.n_rows), np.nan)
    ratio, noise_sd = _uncertainty(predictive)
    narrow = (ratio < _NARROW_MEAN) & (noise_sd < _NARROW_NOISE)
    inside = ~np.isnan(limits).any(axis=0)
    predictive.fill(found, inside & narrow, partial(_narrow_limits, tails=tails))
    predictive.fill(found, inside & ~narrow, partial(_wide_limits, tails=tails))
    return predictive.family.on_mean_scale(found, predictive.size)


def new_limits(predictive: Predictive, alpha: float, summary: Array) -> Array:
    """`response_limits` for any estimand, given the `mean_summary`."""
    if (estimand := predictive.source.estimand) is None:
        return response_limits(predictive, alpha, summary[0], summary[2:])
    plain = Predictive(predictive.source.plain, predictive.block)
    own = summary if plain.family.mean_uses_extras else mean_summary(plain, alpha)
    found = new_limits(plain, alpha, own)
    return found if estimand.inverse is None else np.sort(estimand.inverse(found), axis=0)


def log_density(predictive: Predictive) -> Array:
    """The log predictive density of each row's response, and 1 where that figure is rough."""
    found = np.stack([np.full(predictive.n_rows, np.nan), np.zeros(predictive.n_rows)])
    pending = predictive.inside()
    if _has_exact(predictive):
        width = predictive.node_count(3) + predictive.predictors.matrices[0].shape[1]
        found = predictive.in_pieces(width, _exact_log_density)
        pending &= ~np.isfinite(found[0])
    if not pending.any():
        return found
    each, middle = (
        _logs(predictive, predictive.sigma_points()),
        _logs(predictive, predictive.center),
    )
    flat = (np.ptp(each, axis=0) < 0.5) & (abs(each.mean(axis=0) - middle) < 0.02)
    flat |= (each == middle).all(axis=0)
    found[0] = np.where(pending & flat, special.logsumexp(each, 0, 1 / len(each)), found[0])
    pending &= ~flat
    if (few := predictive.source.thinned) is not predictive.source:
        work = partial(_cubature_log_density, least=_EVEN_SHARE * few.joint_count)
        Predictive(few, predictive.block).fill(found, pending, work)
        pending &= (found[1] != 0) | ~np.isfinite(found[0])
    on_line = np.full(predictive.n_rows, len(predictive.center) == 1)
    if not (on_line.all() or predictive.family.has_classes):
        on_line = _uncertainty(predictive)[0] > _DWARFED
    predictive.fill(found, pending & on_line, _line_log_density)
    predictive.fill(found, pending & ~on_line, _cubature_log_density)
    return found


def _has_exact(predictive: Predictive) -> bool:
    return _exact(Predictive(predictive.source, predictive.block.take(slice(0, 1)))) is not None


def _exact(predictive: Predictive) -> Marginals | None:
    matrix, place = predictive.predictors.matrices[0], predictive.source.layout.places[0]
    return predictive.posterior().with_noise(matrix, place, predictive.size)


def _exact_limits(predictive: Predictive, tails: Array) -> Array:
    exact = _exact(predictive)
    assert exact is not None
    return exact.quantile(tails) + predictive.offset


def _exact_log_density(predictive: Predictive) -> Array:
    """The slope of the distribution function, taken in the lower tail where it keeps its digits."""
    value = predictive.y - predictive.offset
    side = np.where(predictive.y > predictive.center[0], -1.0, 1.0)
    mirrored = Dense(predictive.predictors.matrices[0].to_array().T * side)
    exact = predictive.posterior(sign=side).with_noise(
        mirrored, predictive.source.layout.places[0], predictive.size
    )
    assert exact is not None
    step = 5e-5 * np.diff(exact.quantile(np.array([0.25, 0.75])), axis=0)[0]
    low, high = side * value - step, side * value + step
    tail = exact.cdf(high)
    # A gross outlier is explained by noise larger than any that the posterior's mixture holds.
    scores, noise_sd = special.ndtri(tail), _uncertainty(predictive)[1]
    rough = (scores < -7) & ~(scores**2 * noise_sd < 2.5) & (len(predictive.center) > 1)
    return np.stack([np.log((tail - exact.cdf(low)) / (high - low)), rough])


def _single_trials(predictive: Predictive) -> bool:
    """Whether every response is 0 or 1, so that the mean gives the whole distribution."""
    family, size = predictive.family, predictive.size
    return family.counts_successes and (size is None or bool((size == 1).all()))


def _uncertainty(predictive: Predictive) -> tuple[Array, Array]:
    """The sd of each row's mean over that of the noise, and the sd of the log of the latter."""
    eta = predictive.sigma_points()
    spread = np.broadcast_to(predictive.family.spread(eta, predictive.size), eta[0].shape)
    noise = predictive.family.spread(predictive.center, predictive.size)
    return _middle(predictive.family, eta).std(axis=0) / noise, np.log(spread).std(axis=0)


def _middle(family: Family, eta: list[Array]) -> Array:
    """The mean or, where a long tail makes that infinite, what the link gives."""
    mean = family.mean(eta)
    return np.where(np.isinf(mean), family.link.inverse(eta[0]), mean)


def _narrow_limits(predictive: Predictive, tails: Array) -> Array:
    eta = predictive.sigma_points()
    weights = np.full(len(eta[0]), 1 / len(eta[0]))
    means = _middle(predictive.family, eta)
    near = means.mean(axis=0) + special.ndtri(tails)[:, None] * means.std(axis=0)
    return np.stack(
        [_solve(predictive, eta, weights, *pair) for pair in zip(tails, near, strict=True)]
    )


def _wide_limits(predictive: Predictive, tails: Array) -> Array:
    few = predictive.source.thinned

    def work(piece: Predictive) -> Array:
        ends = _middle(piece.family, [piece.quantile(tails), *piece.center[1:]])
        direction = np.where(ends[0] <= ends[1], 1, -1)
        found = []
        for tail, near in zip(tails, np.sort(ends, axis=0), strict=True):
            if len(piece.center) > 1:
                joint = Predictive(few, piece.block).joint()
                found.append(_solve(piece, *joint, tail, near))
                continue
            scores, weights = _crowded(special.ndtri(tail), finest=0.002, reach=7.5)
            eta = piece.quantile(special.ndtr(scores))
            if (direction < 0).any():
                eta = np.where(direction < 0, piece.quantile(special.ndtr(-scores)), eta)
            found.append(_solve(piece, [eta], weights, tail, near))
        return np.stack(found)

    nodes = few.joint_count if len(predictive.center) > 1 else 80
    return predictive.in_pieces(max(nodes, predictive.node_count(3)), work)


def _crowded(score: float, finest: float, reach: float) -> tuple[Array, Array]:
    """A rule for a standard Normal whose nodes crowd around `score`."""
    first, last = np.arcsinh((np.array([-reach, reach]) - score) / finest)
    steps = np.arange(first, last, 0.22)
    scores = score + finest * np.sinh(steps)
    weights = np.cosh(steps) * np.exp(-(scores**2) / 2)
    return scores, weights / weights.sum()


def _solve(
    predictive: Predictive, eta: list[Array], weights: Array, tail: float, near: Array
) -> Array:
    family, size = predictive.family, predictive.size
    shares = np.broadcast_to(weights[:, None], eta[0].shape)
    if predictive.source.restricted:
        valid = ~np.isnan(family.mean(eta))
        shares = shares * valid / (weights @ valid)
        eta = [np.where(valid, eta[0], predictive.center[0]), *eta[1:]]
    per_count = family.on_mean_scale(np.ones(predictive.n_rows), size)
    center = _middle(family, predictive.center)
    noise = family.spread(predictive.center, size)
    mixture = Mixture(family, eta, shares, size)
    return mixture.quantile(tail, center / per_count, near / per_count, noise / per_count)


def _logs(predictive: Predictive, eta: list[Array]) -> Array:
    found = predictive.family.log_density(predictive.y, eta, predictive.size)
    return np.where(np.isnan(found), -np.inf, found)


def _cubature_log_density(predictive: Predictive, least: float = _FEW_POINTS) -> Array:
    def work(piece: Predictive) -> Array:
        eta, weights = piece.joint()
        terms = _logs(piece, eta) + np.log(weights)[:, None]
        total = special.logsumexp(terms, axis=0)
        effective = 1 / np.exp(2 * (terms - total)).sum(axis=0)
        at_edge = weights[terms.argmax(axis=0)] < _EDGE * weights.max()
        return np.stack([total, (effective < least) | at_edge])

    return predictive.in_pieces(predictive.source.joint_count * len(predictive.center), work)


def _line_log_density(predictive: Predictive) -> Array:
    """Integrate over the first predictor's Normal score, with the others at their means."""
    steps = np.arange(-17, 17.1, 0.25)[:, None]
    offsets, widths = 1e-6 * np.sinh(steps), 0.25e-6 * np.cosh(steps)

    def work(piece: Predictive) -> Array:
        table = piece.quantile(special.ndtr(_TABLE_SCORES))

        def integrand(scores: Array) -> Array:
            return _logs(piece, [_read_table(table, scores), *piece.center[1:]]) - scores**2 / 2

        peak = np.zeros((1, piece.n_rows))
        for reach in 512 / 8.0 ** np.arange(10):
            scores = peak + reach * np.linspace(-1, 1, 17)[:, None]
            peak = np.take_along_axis(scores, integrand(scores).argmax(axis=0)[None], axis=0)
        total = special.logsumexp(integrand(peak + offsets), 0, widths) - np.log(2 * np.pi) / 2
        return np.stack([total, _extension_error(table, peak[0]) > _ROUGH_NATS])

    return predictive.in_pieces(max(len(steps), predictive.node_count(3)), work)


def _extension_error(table: Array, scores: Array) -> Array:
    """How far the log density at Normal scores is off, if the table bends on past its ends."""
    last = _TABLE_SCORES[-1]
    slopes = np.diff(table[np.isin(_TABLE_SCORES, np.arange(-last, last + 1))], axis=0)
    outer = np.where(scores > 0, slopes[-1] / slopes[-3], slopes[0] / slopes[2])
    beyond = np.maximum(abs(scores) - last, 0)
    return abs(scores) * abs(np.log(outer)) / 2 * beyond * (beyond + 1) / 2


def _read_table(table: Array, scores: Array) -> Array:
    """The predictor at Normal scores: interpolated, and extended along the last unit's slope."""
    first, last, count = _TABLE_SCORES[0], _TABLE_SCORES[-1], len(_TABLE_SCORES)
    per_unit = round((count - 1) / (last - first))
    position = (scores.clip(first, last) - first) * per_unit
    cell = np.minimum(position.astype(int), count - 2)
    low, high = (np.take_along_axis(table, cell + step, axis=0) for step in (0, 1))
    below = np.minimum(scores - first, 0) * (table[per_unit] - table[0])
    above = np.maximum(scores - last, 0) * (table[-1] - table[-1 - per_unit])
    return low + (position - cell) * (high - low) + below + above
