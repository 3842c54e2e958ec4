"""The density of a new response, and how its parameters' uncertainty compares with its noise.

Each row gets the cheapest rule that is accurate for it. Where the parameters matter little beside
the noise, a few points with the right mean and covariance serve. Where they dwarf it, the
integrand is nearly a spike, so the nodes crowd around that place.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.first_predictor import MINOR_NATS, bend, even_rule, regressions
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import EVEN_DRAWS, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.families import Family
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.base import Marginals

# So many rows take about a tenth of a second at the posterior's own points.
_FEW_ROWS = 256
# Past this ratio of the mean's sd to the noise, the noise's own uncertainty has no effect.
_DWARFED = 15
# A density that rests on fewer posterior points than this is rough.
_FEW_POINTS = 20
# So is one that comes from where the weights are this small: five sds out on an even grid.
_EDGE = 4e-6
# So is one that may be off by this much, a fifth of its value.
_ROUGH_NATS = 0.2
# Thinned draws serve a density that rests on so many of them: it is then good to 0.02 nats.
_ENOUGH_DRAWS = 1640
# An even grid is then good to 0.02 nats, even where the density has a corner or a long tail.
_EVEN_STEP, _EVEN_REACH, _MOST_BEND = 0.4, 4.8, 1.0
_TABLE_SCORES = np.linspace(-3, 3, 25)


def log_density(predictive: Predictive) -> Array:
    """The log predictive density of each row's response, and 1 where that figure is rough."""
    found = np.stack([np.full(predictive.n_rows, np.nan), np.zeros(predictive.n_rows)])
    pending = predictive.inside()
    if has_exact(predictive):
        width = predictive.node_count(3) + predictive.predictors.matrices[0].shape[1]
        found = predictive.in_pieces(width, _exact_log_density)
        pending &= ~np.isfinite(found[0])
    if not pending.any():
        return found
    each, central = (
        _logs(predictive, predictive.sigma_points()),
        _logs(predictive, predictive.center),
    )
    flat = _flat(each, central)
    found[0] = np.where(pending & flat, special.logsumexp(each, 0, 1 / len(each)), found[0])
    pending &= ~flat
    # To sort draws for a grid takes longer than to average over them.
    if (predictive.n_rows > _FEW_ROWS or predictive.source.by_rows) and not predictive.drawn:
        predictive.fill(found[0], pending, _even_log_density)
        pending &= np.isnan(found[0])
    for few in _fewer_draws(predictive.source):
        work = partial(_cubature_log_density, least=_ENOUGH_DRAWS)
        Predictive(few, predictive.block).fill(found, pending, work)
        pending &= (found[1] != 0) | ~np.isfinite(found[0])
    on_line = np.full(predictive.n_rows, len(predictive.center) == 1)
    if not (on_line.all() or predictive.family.has_classes):
        on_line = uncertainty(predictive)[0] > _DWARFED
    predictive.fill(found, pending & on_line, _line_log_density)
    predictive.fill(found, pending & ~on_line, _cubature_log_density)
    return found


def _fewer_draws(source: PredictiveModel) -> Iterator[PredictiveModel]:
    """Ever more of a posterior's draws, as long as they spare most of the work."""
    if source.thinned is not source:
        yield source.thinned
        if source.joint_count > 2 * EVEN_DRAWS:
            yield source.evened


def has_exact(predictive: Predictive) -> bool:
    """Whether there are `exact_responses`."""
    return (
        exact_responses(Predictive(predictive.source, predictive.block.take(slice(0, 1))))
        is not None
    )


def exact_responses(predictive: Predictive) -> Marginals | None:
    """The distributions of new responses less their offsets, if those have a closed form."""
    matrix, place = predictive.predictors.matrices[0], predictive.source.layout.places[0]
    return predictive.posterior().with_noise(matrix, place, predictive.size)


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
    scores, noise_sd = special.ndtri(tail), uncertainty(predictive)[1]
    rough = (scores < -7) & ~(scores**2 * noise_sd < 2.5) & (len(predictive.center) > 1)
    return np.stack([np.log((tail - exact.cdf(low)) / (high - low)), rough])


def uncertainty(predictive: Predictive) -> tuple[Array, Array]:
    """The sd of each row's mean over that of the noise, and the sd of the log of the latter."""
    eta = predictive.sigma_points()
    spread = np.broadcast_to(predictive.family.spread(eta, predictive.size), eta[0].shape)
    noise = predictive.family.spread(predictive.center, predictive.size)
    return middle(predictive.family, eta).std(axis=0) / noise, np.log(spread).std(axis=0)


def middle(family: Family, eta: list[Array]) -> Array:
    """The mean or, where a long tail makes that infinite, what the link gives."""
    mean = family.mean(eta)
    return np.where(np.isinf(mean), family.link.inverse(eta[0]), mean)


def _logs(predictive: Predictive, eta: list[Array]) -> Array:
    found = predictive.family.log_density(predictive.y, eta, predictive.size)
    return np.where(np.isnan(found), -np.inf, found)


def _flat(each: Array, central: Array) -> Array:
    """Whether log densities at sigma points are so near the centre's that those points serve."""
    flat = (np.ptp(each, axis=0) < 0.5) & (abs(each.mean(axis=0) - central) < 0.02)
    return flat | (each == central).all(axis=0)


def _even_log_density(predictive: Predictive) -> Array:
    """On an even grid of the first predictor's Normal score; NaN where that does not serve."""
    scores, weights = even_rule(_EVEN_STEP, _EVEN_REACH)
    log_weights = np.log(weights)[:, None]

    def work(piece: Predictive) -> Array:
        line, beside = regressions(piece, piece.quantile(special.ndtr(scores)))
        terms = _logs(piece, list(line)) + log_weights
        total = special.logsumexp(terms, axis=0)
        held = terms[[0, -1]].max(axis=0) < terms.max(axis=0) - MINOR_NATS - 2
        held &= bend(terms) <= _MOST_BEND
        if beside.shape[1] > 1:
            each = _logs(piece, list(beside.reshape(len(line), -1, piece.n_rows)))
            each = special.logsumexp(each.reshape(beside.shape[1:]) + log_weights, axis=1)
            held &= _flat(each, total)
            total = special.logsumexp(each, 0, 1 / len(each))
        return np.where(held, total, np.nan)

    width = len(scores) * 2 * len(predictive.center)
    return predictive.in_pieces(max(width, predictive.node_count(3)), work)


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
