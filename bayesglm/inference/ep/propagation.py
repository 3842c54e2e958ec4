"""Expectation propagation (Minka 2001), with the rows of a level updated together.

Each row has a Gaussian site exp(b x - w x^2 / 2) in its predictor x. The rows of one level err
together (Opper, Paquet and Winther 2013), so all of them enter one tilted distribution. Each site
becomes the regression of its row's score on x under that distribution. By Stein's identity the
Gaussian then has the tilted mean and variance along the level; for a lone row that is plain EP.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.ep.chain import TiltedChain, along_chain
from bayesglm.inference.ep.prior import PriorAt
from bayesglm.inference.ep.product import Product, widened
from bayesglm.inference.ep.rows import Batch, Quadratic, SortedRows
from bayesglm.inference.ep.rules import Piece, Spread, pieces, steepness
from bayesglm.inference.ep.tilted import Tilted, weighted
from bayesglm.inference.fit import ON_THE_EDGE
from bayesglm.inference.newton import BAD_START
from bayesglm.inference.tolerances import SETTLED_SITES, UNSETTLED_SITES
from bayesglm.linalg.arrow import ArrowCovariance

_MOST_SWEEPS = 60
_MOST_NEWTON_STEPS = 100
_LEAST_DAMPING = 0.02
_LEAST_CONTRACTION = 0.02
# Sweeps that end with updates this large have run away, which another start may not do. So has
# a start with updates this large for each coefficient.
_ASTRAY = 100.0
# Where a kink hides the curvature, this stands for a steepness that calls for fine rules.
_KINK_ROUGHNESS = 2.0
# In posterior sds: a fifth of what a mean is allowed.
_SLIGHT_BIAS = 0.01
# An axis with less reach than this, over the fourth root of the number of levels, biases as little.
_ACROSS = 1.3


class Update(NamedTuple):
    """What one sweep finds in a batch."""

    sites: Array
    log_mass: float
    # The mean gradient of each row's log density in each of its other predictors.
    scores: Array
    # The mean gradient of each row over its site, and its share of the change in precision.
    slopes: Array
    change: Array
    # Each piece's levels, with the tilted probability of each node of their z.
    levels: list[tuple[Array, Array]]
    # The levels of pieces with further axes, and their tilted covariances on all axes.
    covariances: list[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """Where the sweeps ended.

    Attributes
    ----------
    theta : ndarray
        The posterior mean of the coefficients, then the parameters that were held.
    sites : list of ndarray
        w and b for each batch.
    gaussian : Product
    covariance : ArrowCovariance
        The Gaussian's, but with the tilted one for a level that is integrated on several axes,
        or with its neighbours.
    log_evidence : float
        Less the constants of the likelihood.
    scores, levels : list
        As in `Update`.
    leverage : list of ndarray
        About how much each row can skew a direction of the core.
    residual : float
        The squared size of the updates still to come, in posterior sds.
    contraction : float
        The ratio of each such size to the one before.
    """

    theta: Array
    sites: list[Array]
    gaussian: Product
    covariance: ArrowCovariance
    log_evidence: float
    scores: list[Array]
    levels: list[list[tuple[Array, Array]]]
    leverage: list[Array]
    residual: float
    contraction: float


class Start(NamedTuple):
    """Sites to start from, their total, and how quickly earlier sweeps closed in."""

    sites: list[Array]
    total: Quadratic
    contraction: float


def propagate(rows: SortedRows, theta: Array, starts: Iterable[Start] = ()) -> FixedPoint:
    """Sweep until the sites settle, from the first start that serves or else from Laplace's."""
    prior = rows.prior.at(theta, rows.origin)
    for start in starts:
        with suppress(np.linalg.LinAlgError, FitError):
            gaussian = Product.of(rows.partition, prior, start.total)
            found = _settled(rows, theta, start.sites, gaussian, start.contraction, hasty=True)
            if found.residual < _ASTRAY:
                return found
    return _settled(rows, theta, *taylor_sites(rows, theta, prior), 1.0)


def _settled(
    rows: SortedRows,
    theta: Array,
    sites: list[Array],
    gaussian: Product,
    contraction: float,
    hasty: bool = False,
) -> FixedPoint:
    prior, damping, last, plans = gaussian.prior, 1.0, np.inf, []
    earlier: Array | None = None
    before: tuple[list[Array], list[Array]] | None = None
    for _ in range(_MOST_SWEEPS):
        _ = gaussian.axes  # found once, before the threads need it
        spreads = rows.each(gaussian.spread)
        # Rules that changed with every sweep would keep it from settling.
        if last > 1 + rows.partition.size / 50:
            plans = rows.each(partial(plan, rows, theta), spreads)
        used, chain = along_chain(rows, theta, gaussian, sites, spreads, plans)
        updates = rows.each(partial(_update, rows, theta, chain), sites, spreads, used)
        residual, gradient, move = _residual(rows, gaussian, updates)
        if hasty and before is None and residual > _ASTRAY * (_ASTRAY + rows.partition.size):
            raise FitError(BAD_START)
        if np.isfinite(residual):
            log_evidence = gaussian.log_mass + sum(each.log_mass for each in updates)
            scores, levels = [each.scores for each in updates], [each.levels for each in updates]
            tilted = [pair for each in updates for pair in each.covariances]
            widen = chain.widened if chain else partial(widened, gaussian=gaussian, tilted=tilted)
            if chain:
                log_evidence, levels = log_evidence + chain.log_mass, [[] for _ in levels]
                levels[0].append((np.arange(chain.along.shape[1]), chain.along))
            if last < 1e300:
                contraction = float(np.clip(residual / max(last, 1e-300), _LEAST_CONTRACTION, 1))
            before = sites, [each.sites for each in updates]
        elif before is None:
            leaning = "No Gaussian fits, since {}. {}".format(*ON_THE_EDGE)
            raise FitError(leaning if rows.problem.family.has_edge else BAD_START)
        if not residual < 2 * last:
            damping = max(damping * 0.5, 0.15 if residual < np.inf else 0)
        elif earlier is not None:
            # Aitken's relaxation: rows that all overshoot together reverse the last move.
            repeated = gradient @ earlier / last
            damping = float(np.clip(damping / max(1 - repeated, 0.6), 0.25, 1))
        last, earlier = min(residual, 1e300), move if residual < np.inf else None
        while True:
            sites = [old + damping * (new - old) for old, new in zip(*before, strict=True)]
            with suppress(np.linalg.LinAlgError):
                gaussian = Product.of(rows.partition, prior, rows.quadratic(sites))
                break
            if (damping := damping / 2) < _LEAST_DAMPING:
                raise FitError("No Gaussian matches the posterior. Use method='mcmc'.")
        # The evidence is that of the sites before this update, so it too must be close.
        remaining = residual * contraction / max(1 - contraction**0.5, 0.4) ** 2
        if remaining < SETTLED_SITES and residual < UNSETTLED_SITES:
            break
    mean = np.r_[rows.origin + gaussian.mean, theta[len(rows.origin) :]]
    leverage = [
        ((np.abs(w) + np.abs(w).mean() / 20) * each.shared**3).astype(np.float32)
        for (w, _), each in zip(sites, spreads, strict=True)
    ]
    found = float(log_evidence), scores, levels, leverage, remaining, contraction
    return FixedPoint(mean, sites, gaussian, widen(gaussian.covariance), *found)


def roughness(
    rows: SortedRows, theta: Array, batch: Batch, spread: Spread, singly: bool = False
) -> Array:
    """What turns a move of each row's predictor into the units that choose the rules.

    Those are for each cluster as a whole, unless rows matter `singly`, as outliers do.
    """
    if not rows.problem.family.smooth:
        return _KINK_ROUGHNESS / np.maximum(spread.sd, 1e-150)
    starts = None if singly or rows.problem.family.heavy_tailed else batch.starts
    return steepness(rows.density(batch, theta), spread.mean, spread.sd, starts)


def plan(rows: SortedRows, theta: Array, batch: Batch, spread: Spread) -> list[Piece]:
    """A batch's clusters, grouped by the rules that they need."""
    units = roughness(rows, theta, batch, spread)
    heavy = batch.has_levels and rows.problem.family.heavy_tailed
    # Without an inner rule, each coefficient that no z stands for takes one from the score of a log
    # sigma, whose sd is the root of twice the rows.
    unseen = len(rows.partition.core) + rows.partition.levels[1:].size
    scored = len(rows.problem.layout.places) > 1
    scored &= unseen > _SLIGHT_BIAS * np.sqrt(2 * rows.n_observations)
    return list(pieces(batch.starts, spread, units, 1, heavy, scored, least_across(rows)))


def least_across(rows: SortedRows) -> float:
    """The reach from which a further axis counts; the errors of all levels add up in their sds."""
    return _ACROSS / rows.partition.levels.shape[1] ** 0.25


def _update(
    rows: SortedRows,
    theta: Array,
    chain: TiltedChain | None,
    batch: Batch,
    sites: Array,
    spread: Spread,
    own: list[Piece],
) -> Update:
    count = len(rows.problem.layout.places)
    # The tilted mean of the step, its square, the score times the step, and each score.
    moments, log_mass = np.empty((3 + count, len(spread.mean))), 0.0
    levels, covariances = [], []
    for piece in own:
        at = batch.rows.level[batch.starts[piece.clusters]]
        along = chain.along[:, at] if chain and batch.has_levels else None
        tilted = Tilted(piece, partial(rows.density, batch, theta), sites, spread, 1, along)
        for nodes, weights in tilted:
            steps, scores = nodes.steps, [weighted(weights, each) for each in nodes.jet.gradient]
            moved = weights * steps
            products = (np.einsum("jqn,jqn->n", each, steps) for each in (moved, scores[0]))
            found = moved.sum(axis=(0, 1)), *products, *(s.sum(axis=(0, 1)) for s in scores)
            for whole, each in zip(moments, found, strict=True):
                whole[nodes.part.rows] = each
        log_mass += tilted.log_mass.sum()
        if batch.has_levels:
            levels.append((at, tilted.marginal))
            if max(piece.outer[1:], default=1) > 1:
                covariances.append((at, tilted.covariance))
    step, square, product, score = moments[:4]
    # A tilted distribution on one node alone is far from the Gaussian, and says only which way.
    variance = square - step**2
    resolved = variance > 1e-3 * spread.sd**2
    w = np.where(resolved, (score * step - product) / variance, sites[0])
    at = spread.mean + step
    change = (w - sites[0]) * spread.sd / np.sqrt(np.abs(w) + np.abs(sites[0]) + 1e-300)
    slopes = score + sites[0] * at - sites[1]
    return Update(
        np.array([w, score + w * at]),
        log_mass,
        moments[4:].copy(),
        slopes,
        change,
        levels,
        covariances,
    )


def _residual(
    rows: SortedRows, gaussian: Product, updates: Sequence[Update]
) -> tuple[float, Array, Array]:
    """The squared size of the updates; the gradient and the move whose product that is."""
    pairs = list(zip(rows.batches, updates, strict=True))
    core = np.sum([batch.rows.core.pullback(each.slopes) for batch, each in pairs], axis=0)
    levels = np.hstack([batch.by_level(batch.rows.values * each.slopes) for batch, each in pairs])
    gradient = rows.partition.join(core, levels.reshape(rows.partition.levels.shape))
    changes = [each.change for each in updates]
    move = np.concatenate([gaussian.covariance.times(gradient), *changes])
    total = (gradient := np.concatenate([gradient, *changes])) @ move
    finite = np.isfinite(total + sum(each.log_mass for each in updates))
    return float(total) if finite else np.inf, gradient, move


def taylor_sites(rows: SortedRows, theta: Array, prior: PriorAt) -> tuple[list[Array], Product]:
    """Taylor terms near the mode."""

    def expand(x: Array, batch: Batch) -> tuple[float, Array]:
        eta = batch.rows.dot(*rows.partition.split(x))
        value, (slope, *_), hessian = rows.density(batch, theta)(eta, 2)
        # Reflecting a curvature of the wrong sign keeps each step climbing.
        w = np.abs(np.broadcast_to(hessian[0][0], eta.shape))
        return value.sum(), np.array([w, slope + w * eta])

    def expansion(x: Array) -> tuple[float, list[Array]]:
        values, sites = zip(*rows.each(partial(expand, x)), strict=True)
        return sum(values) + prior.log_density(rows.partition, x), list(sites)

    x = rows.problem.start[: len(rows.origin)] - rows.origin
    log_density, sites = expansion(x)
    if not np.isfinite(log_density):
        raise FitError(BAD_START)
    for _ in range(_MOST_NEWTON_STEPS):
        gaussian, used = Product.of(rows.partition, prior, rows.quadratic(sites)), sites
        for length in 0.5 ** np.arange(40):
            higher, sites = expansion(moved := x + length * (gaussian.mean - x))
            if higher >= log_density - 1e-12 * abs(log_density):
                break
        # The sweeps do better than Newton's steps within an sd or so of each coefficient.
        # Among many, that can hide a few heavy rows that are still far off.
        least = 1 if any(map(_unsteady, used, sites)) else 0.15 * len(x) * length
        if not higher - log_density > least:
            break
        x, log_density = moved, higher
    return used, gaussian


def _unsteady(before: Array, after: Array) -> bool:
    """Whether some site's precision, which is not small, has halved or doubled."""
    larger = np.maximum(before[0], after[0])
    return bool((np.abs(after[0] - before[0]) > larger / 2 + after[0].mean()).any())
