"""The posterior of an expected response that also depends on the noise or on groups' spread.

Where those are known well enough, their effect is as good as a shift of the linear predictor, and
a row costs a few evaluations. Any other row is evaluated at every point of the posterior.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayesglm.analysis.predictive import Predictive
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Dense, Matrix, Mixed, Sparse
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.draws import DrawnMarginals

# Two sds out, the other parameters' effect may depart from a line by this many sds of the row.
_BEND = 0.05
# Draws reach no farther than five nodes do. Those serve while the mean is this close to its median.
_NODES, _LOPSIDED = 5, 0.15


def summarise(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails` of each row's expected response, stacked."""
    at_points = partial(_at_points, tails=tails)
    if predictive.source.other_axes is None:
        return predictive.once_each(at_points)
    estimand, (first, *rest) = predictive.source.estimand, predictive.block.matrices
    assert estimand is not None
    typical = replace(
        predictive.block, matrices=(_less(first, estimand.spares("population")), *rest)
    )
    found = _as_shift(predictive, Predictive(predictive.source, typical), tails)
    predictive.fill(found, np.isnan(found).any(axis=0), lambda rest: rest.once_each(at_points))
    return found


def _as_shift(predictive: Predictive, typical: Predictive, tails: Array) -> Array:
    """The summary of the rows for which a shift serves, and NaN for the others."""
    source, axes = predictive.source, predictive.source.other_axes
    assert source.estimand is not None
    assert axes is not None
    means, theta = partial(source.estimand.means, predictive.block), source.posterior.mean
    others = [np.zeros(1)] * (len(predictive.center) - 1)

    def shifted(steps: Array) -> Array:
        return means(theta[None], [steps, *others])

    def shape(piece: Predictive) -> Array:
        return np.vstack([piece.marginals.sd, piece.quantile(scores) - piece.center[0]])

    nodes, weights = normal_rule(_NODES)
    scores = np.r_[ndtr(nodes), tails]
    table = typical.in_pieces(typical.node_count(len(scores)), shape)
    sd, steps = table[0], table[1:]
    low, middle, high = shifted(np.outer([-1e-3, 0, 1e-3], sd))
    slope = (high - low) / (2e-3 * sd)
    # Each axis moves the predictor too; what it does beyond that is found with the move undone.
    moves = 2 * np.vstack([axes, -axes])
    along = np.broadcast_to(typical.predictors.along(moves)[0], (len(moves), len(sd)))
    up, down = np.split((means(theta + moves, [-along, *others]) - middle) / slope, 2)
    own = (up - down) / 4
    total = np.sqrt(sd**2 + (own * (own + along[: len(axes)])).sum(axis=0))
    drift = (up + down).sum(axis=0) / 8
    # The quantiles stand in for the nodes, and must have the predictor's own mean and sd.
    steps[:_NODES] -= weights @ steps[:_NODES]
    steps[:_NODES] *= sd / np.sqrt(weights @ steps[:_NODES] ** 2)
    values = shifted(steps * (total / sd) + drift)
    mean = weights @ values[:_NODES]
    spread = np.sqrt(weights @ (values[:_NODES] - mean) ** 2)
    serves = (abs(up + down).sum(axis=0) / 2 < _BEND * total) & (
        abs(mean - middle) < _LOPSIDED * spread
    )
    return np.where(serves, np.vstack([mean, spread, np.sort(values[_NODES:], axis=0)]), np.nan)


def _at_points(predictive: Predictive, tails: Array) -> Array:
    estimand, (points, weights) = predictive.source.estimand, predictive.source.fine_cubature
    assert estimand is not None

    def work(piece: Predictive) -> Array:
        means = estimand.means(piece.block, points)
        drawn = DrawnMarginals(np.moveaxis(means, -2, 0).reshape(len(points), -1), weights)
        found = np.vstack([drawn.mean, drawn.sd, *(drawn.quantile(tails) if len(tails) else ())])
        found[:, np.isnan(drawn.mean)] = np.nan
        return found.reshape(len(found), *means.shape[:-2], piece.n_rows)

    return predictive.in_pieces(len(weights), work)


def _less(matrix: Matrix, columns: Array) -> Matrix:
    """The matrix with zeros in some columns."""
    if not len(columns):
        return matrix
    kept = ~np.isin(np.arange(matrix.shape[1]), columns)
    if not isinstance(matrix, Mixed):
        return Dense(matrix.to_array().T * kept[:, None])
    thin = matrix.sparse.entries.copy()
    thin.data *= kept[matrix.sparse_at][thin.indices]
    thin.eliminate_zeros()
    dense = Dense(matrix.dense.columns * kept[matrix.dense_at, None])
    return replace(matrix, dense=dense, sparse=Sparse(thin))
