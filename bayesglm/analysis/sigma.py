"""A rough summary of each row's mean, from its values at sigma points of all that it depends on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayesglm.analysis.correction import Rough
from bayesglm.analysis.derived import without_populations
from bayesglm.analysis.predictive import Predictive, sigma_steps
from bayesglm.analysis.predictive_model import MOST_COLUMNS
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Ones
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.hermite import HermiteCurves
from bayesglm.posterior.mixture import Mixture

_NODES = 7
# Past this sd a probability is a step between those nodes, and its moments would ripple.
_SMOOTH_LOG_ODDS, _GRID = 1.5, np.linspace(-4.8, 4.8, 25)


def by_sigma_points(predictive: Predictive, tails: Array, farthest: float = np.inf) -> Rough:
    """From a skewed curve on the link's scale, for each class if any (Cornish and Fisher 1937).

    Where a predictor of the mean is past the `farthest`, that scale runs on in proportion to it.
    """
    source, block = predictive.source, predictive.block
    if (estimand := source.estimand) and not (estimand.inverse or estimand.expectation.uses_extras):
        # Rows must get the same summary whether or not their dispersion was read.
        predictive = Predictive(source, replace(block, matrices=block.matrices[:1]))
    work = partial(_traits, farthest=farthest)
    traits = predictive.in_pieces(2 * len(predictive.center) ** 2, work, curves=False)
    center, sd, skew = traits[:3]
    figures = of_curves(source.scale[1], center, sd, skew, tails, source.bounded)
    if source.family.has_classes:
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
    """The mean, the sd and any two limits of the `inverse` link of some skewed curves."""
    curves = np.array([center, scale := sd / np.sqrt(1 + skew**2 / 18), scale * skew])

    def at(curves: Array, z: Array) -> Array:
        return inverse(np.tensordot(np.c_[np.ones(len(z)), z, (z**2 - 1) / 6], curves, 1))

    def moments(curves: Array, nodes: Array, weights: Array) -> Array:
        values = at(curves, nodes)
        values -= (mean := np.tensordot(weights, values, 1))
        return np.array([mean, np.sqrt(np.tensordot(weights, np.square(values, out=values), 1))])

    found, wide = moments(curves, *normal_rule(_NODES)), bounded & (sd > _SMOOTH_LOG_ODDS)
    found[:, wide] = moments(curves[:, wide], _GRID, special.softmax(-(_GRID**2) / 2))
    ends = at(curves, special.ndtri(tails))
    return np.array([*found, *((np.minimum(*ends), np.maximum(*ends)) if len(tails) else ())])


def _traits(rows: Predictive, farthest: float) -> Array:
    """The mean, sd, skew and share of variance from bends, by a parabola along each axis.

    Any other formula's predictor then adds its own mean and log sd, and the first its shape.
    """
    linked, steps = _at_sigma_points(rows, farthest)
    center, (up, down) = linked[0], np.split(linked[1:] - linked[0], 2)
    slopes, bends = (up - down) ** 2 / (4 * len(up)), (up + down) / len(up)
    bent = (bends**2).sum(axis=0) / 2
    variance = slopes.sum(axis=0) + bent
    sd, third = np.sqrt(variance), (bends * (3 * slopes + bends**2)).sum(axis=0)
    found = [
        center + bends.sum(axis=0) / 2,
        sd,
        *np.nan_to_num([third / (variance * sd), bent / variance]),
    ]
    for design, own, step in zip(rows.source.layout.designs, rows.center, steps, strict=False):
        if design and not rows.family.has_classes:
            found += [own, np.log((step**2).mean(axis=0) + 1e-12) / 2]
    return np.stack(np.broadcast_arrays(*found, *_levels_shape(rows)))


def _levels_shape(rows: Predictive) -> Iterator[Array]:
    """Predictors' skewness and kurtosis by their `mixed_curves`, or else at the likeliest node.

    Each level has its own, which no few rows would reveal among many columns.
    """
    source, matrices = rows.source, without_populations(rows).predictors.matrices
    for k, part in source.parts.posteriors.items():
        width = matrices[k].shape[1] if k else len(source.read)
        if not k and source.mixed_curves:
            yield from source.mixed_curves(matrices[0]).series[:2]
        elif isinstance(part, Mixture) and width > MOST_COLUMNS:
            likeliest = part.conditionals[part.nodes.weights.argmax()]
            curves = likeliest.marginals(matrices[k], slice(0, matrices[k].shape[1]))
            if isinstance(curves, HermiteCurves):
                yield from curves.series[:2]
            elif curves.skewness is not None:
                yield curves.skewness


def _at_sigma_points(rows: Predictive, farthest: float) -> tuple[Array, list[Array]]:
    """The linked means at the centre and then at each sigma point, and the predictors' steps."""
    source, estimand, posterior = rows.source, rows.source.estimand, rows.source.posterior
    linked = partial(_linked, count=len(rows.family.mean_labels), farthest=farthest)
    if estimand is None:
        eta = [np.vstack(each) for each in zip(rows.center, rows.sigma_points(), strict=True)]
        return linked(lambda at: source.scale[0](rows.family.mean(at)), eta), eta
    own, hypers = (typical := without_populations(rows)).predictors, estimand.hyperparameters
    # Coming first, the hyperparameters take the same steps in every row.
    joint = replace(
        own,
        matrices=(Ones(own.n_rows),) * len(hypers) + own.matrices,
        places=(*(slice(at, at + 1) for at in hypers), *own.places),
    )
    steps = np.insert(sigma_steps(posterior.row_covariances(joint)), 0, 0, axis=1)
    theta, scores = np.tile(posterior.mean, (steps.shape[1], 1)), steps[: len(hypers), :, 0].T
    if len(hypers):
        # The log of a small group sd is so skewed that a plain step up would leave its posterior.
        scores = scores / np.sqrt((scores[1:] ** 2).mean(axis=0) + 1e-300)
        theta[:, hypers] = source.hyperparameters.at_scores(scores)
    shifts = list(steps[len(hypers) :])
    eta = list(map(np.add, typical.center, shifts))
    means = partial(estimand.means_given(theta, rough=True), rows.block)
    return linked(means, eta), shifts


def _linked(
    means: Callable[[list[Array]], Array], eta: list[Array], count: int, farthest: float
) -> Array:
    """Far out a probability is 1 to all its digits, so its log odds come from nearer in."""
    if farthest == np.inf:
        return np.moveaxis(means(eta), -2, 0)
    times = np.maximum(abs(np.array(eta[:count])).max(axis=0) / farthest, 1)
    return np.moveaxis(times * means([each / times for each in eta[:count]] + eta[count:]), -2, 0)
