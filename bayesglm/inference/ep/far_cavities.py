"""A level without a row that it rests on.

Its other rows then move far, each in its own way, and their sites no longer stand for them. So they
get new sites at the mode without that row, and the level is integrated about there.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.propagation import FixedPoint, plan
from bayesglm.inference.ep.rows import Batch, Density, SortedRows
from bayesglm.inference.ep.rules import MOST_AXES, Spread, pieces, steepness
from bayesglm.inference.ep.tilted import Tilted
from bayesglm.linalg.arrow import MOST_DENSE_VALUES, ArrowCovariance, SplitRows
from bayesglm.linalg.levels import as_array

# A level's total leverage beside its z, and a cavity's move in units of steepness. Below either,
# that integral is within about 0.05 of a log density.
_APART, _FAR = 0.05, 0.3
# So many sds out its grid widens, and it can be improper however slight the leverage, unless the
# move is so short that the rows stay quadratic all along that grid.
_REMOTE, _CURVED = 1.5, 0.02
# An axis with less reach changes a log density by under 0.01.
_LEAST_ACROSS = 0.5
# The longest and the last of Newton's steps in any predictor, in units of steepness.
_LONGEST, _SETTLED, _MOST_STEPS = 1.5, 0.02, 40


def far_rows(
    rows: SortedRows, batch: Batch, spread: Spread, w: Array, moves: Array, units: Array
) -> Array:
    """Whether one integral along its level's z would fail a cavity that `moves` so many sds."""
    apart = np.add.reduceat(np.abs(w) * spread.rest**2, batch.starts).repeat(batch.sizes) > _APART
    steepest = (np.maximum.reduceat(units, batch.starts) * (batch.sizes > 1)).repeat(batch.sizes)
    reach, family = moves * spread.sd * steepest, rows.problem.family
    remote = (moves > _REMOTE) & (reach > _CURVED)
    # Wherever it serves, that integral is better at outliers and kinks than a search for one mode.
    if family.heavy_tailed or not family.smooth:
        return apart & remote
    return remote | (apart & (reach > _FAR))


def level_tilts(
    rows: SortedRows, theta: Array, batch: Batch, spread: Spread, sites: Array
) -> Array:
    """The log of the Gaussian's mean of each cluster's rows over their sites."""
    found = np.empty(len(batch.starts))
    for piece in plan(rows, theta, batch, spread):
        tilted = Tilted(piece, partial(rows.density, batch, theta), sites, spread, 0)
        found[piece.clusters] = tilted.log_mass
    return found


def tilts_without(
    rows: SortedRows, point: FixedPoint, batch: Batch, means: Array, sites: Array, out: Array
) -> Array:
    """The same with each of the rows `out` gone, though still over its site."""
    cluster, found = np.searchsorted(batch.starts, out, "right") - 1, np.empty(len(out))
    for size in np.unique(sizes := batch.sizes[cluster]):
        alike = np.flatnonzero(sizes == size)
        step = max(MOST_DENSE_VALUES // (size * (len(rows.partition.core) + MOST_AXES)), 1)
        for some in np.split(alike, range(step, len(alike), step)):
            members = batch.starts[cluster[some], None] + np.arange(size)
            kept = members != out[some, None]
            found[some] = _refitted(rows, point, batch, members, kept, means, sites)
    return found


def roots(covariance: ArrowCovariance, rows: SplitRows, slots: Array) -> Array:
    """For sets of rows, what turns standard Normal values into their predictors less their means.

    Each row of `slots` numbers the levels within a set.
    """
    core = rows.core.to_array()
    for values, lean in zip(rows.values, covariance.lean, strict=True):
        core = core - values[:, None] * as_array(lean[rows.level])
    root = (core @ covariance.root).reshape(*slots.shape, -1)
    if covariance.lean:
        variances = np.moveaxis(covariance.own.variances.take(rows.level, axis=-1), -1, 0)
        own = np.einsum("an,nab->nb", rows.values, np.linalg.cholesky(variances))
        own = own[:, None] * (slots.reshape(-1, 1, 1) == np.arange(slots.max() + 1)[:, None])
        root = np.concatenate([root, own.reshape(*slots.shape, -1)], axis=-1)
    if root.shape[-1] > root.shape[-2]:
        root = np.asarray(np.linalg.qr(root.mT, mode="r")).mT
    return root


def _refitted(
    rows: SortedRows,
    point: FixedPoint,
    batch: Batch,
    members: Array,
    kept: Array,
    means: Array,
    sites: Array,
) -> Array:
    """For levels of one size, whose `members` are all `kept` but one."""
    own, mean, eta = batch.rows.take(members.ravel()), means[members], means[members]
    root, others = roots(point.gaussian.covariance, own, 0 * members), members[kept]
    starts = np.arange(len(members)) * (members.shape[1] - 1)

    def density(at: Array | slice = slice(None)) -> Density:
        return rows.density(batch, point.theta, others[at])

    units, new = np.zeros(members.shape), np.zeros((2, *members.shape))
    units[kept] = steepness(density(), mean[kept], np.linalg.norm(root, axis=-1)[kept], None)
    for _ in range(_MOST_STEPS):
        _, (slope, *_), hessian = density()(eta[kept], 2)
        curvature = np.abs(np.broadcast_to(hessian[0][0], slope.shape))
        new[:, kept] = np.nan_to_num([curvature, slope + curvature * eta[kept]], posinf=0, neginf=0)
        gain, linear = new - sites[:, members]
        added, axes = np.linalg.eigh(root.mT @ (gain[..., None] * root))
        turned = root @ axes / np.sqrt(1 + added)[:, None]
        pull = np.vecdot(turned.mT, (linear - gain * mean)[:, None])
        mode = mean + np.vecdot(turned, pull[:, None])
        longest = np.nan_to_num(np.abs(mode - eta) * units).max(axis=1, keepdims=True)
        if longest.max() < _SETTLED:
            break
        eta = eta + np.nan_to_num(mode - eta) / np.maximum(longest / _LONGEST, 1)
    found = np.vecdot(mean, linear - gain * mean / 2) + (pull**2 - np.log1p(added)).sum(axis=1) / 2

    # As in `Product.axes`.
    turned, informed = np.nan_to_num(turned), own.values.T.reshape(*members.shape, -1)
    links = turned @ np.linalg.qr(turned.mT @ (new[0, ..., None] * informed))[0]
    about = Spread.of(mode[kept], np.vecdot(turned, turned)[kept], links[kept].T)
    units = steepness(density(), about.mean, about.sd, None)
    for piece in pieces(starts, about, units, least_across=_LEAST_ACROSS):
        found[piece.clusters] += Tilted(piece, density, new[:, kept], about, 0).log_mass
    return np.where(longest[:, 0] < _SETTLED, found, np.nan)
