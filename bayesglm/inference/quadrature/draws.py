"""Each level's effects for many draws of the other parameters, from integrals at a few.

A level's draws are evenly spread, and shuffled apart from those of the others (Owen 1998).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.data.design.threads import in_order
from bayesglm.inference.hyper.quantiser import k_means
from bayesglm.inference.quadrature.choice import batches
from bayesglm.inference.quadrature.conditional import Integrated
from bayesglm.inference.quadrature.rules import Grid
from bayesglm.linalg.interpolation import interpolate, squared_distances
from bayesglm.linalg.quadrature import even_normals
from bayesglm.posterior.draws import Draws
from bayesglm.progress import report

# In sds. Visits that lie farther out would only bend what is interpolated.
_FARTHEST = 5.0
# Draws share the levels' shapes as far as the levels' spreads differ by about this share.
_ALIKE, _CELL_AXES, _PICKS = 0.025, 3, 2048
# The most cells, and the most rows times nodes that they may take in all: a few seconds.
_MOST_CELLS, _MOST_WORK = 48, 3e8


def matched(sample: Draws, count: int, rng: np.random.Generator) -> Array:
    """Draws of equal weight, moved a little to have the sample's very mean and covariance."""
    picked = sample.sample(count, rng)
    return sample.mean + _whitened(picked, picked) @ np.linalg.cholesky(sample.covariance).T


class Moments(NamedTuple):
    """The levels' `centers` and `roots` at V visits, on the last axis, and V x m `pulls` on them.

    `scores` are the m draws of the other parameters, whitened.
    """

    centers: Array
    roots: Array
    pulls: Array
    scores: Array

    @classmethod
    def of(cls, conditional: Integrated, hyper: Array, logged: Array) -> Moments:
        """For some draws. A weakly known level's spread is a line in a scale, not in its log."""
        visited = np.array([each.hyper for each in conditional.visits])
        visited, hyper = (np.where(logged, np.exp(x * logged), x) for x in (visited, hyper))
        visited, scores = _whitened(visited, hyper), _whitened(hyper, hyper)
        near = np.flatnonzero(abs(visited).max(axis=1) < _FARTHEST)
        centers, roots = zip(*(conditional.visits[at].moments for at in near), strict=True)
        pulls = interpolate(visited[near], scores, np.eye(len(near))).T
        return cls(np.stack(centers, axis=-1), np.stack(roots, axis=-1), pulls, scores)

    def cells(self, most: float) -> Array:
        """Each draw's cell, by the few ways in which the levels' spreads vary."""
        typical = self.roots @ (shares := self.pulls.mean(axis=1))
        changes = np.linalg.solve(typical[:, None], self.roots.swapaxes(1, 2))
        ways = np.linalg.qr(changes.reshape(-1, len(shares)), "r") @ (self.pulls.T - shares).T
        axes = np.linalg.eigh(ways @ ways.T)[1][:, -_CELL_AXES:]
        points = ways.T @ axes / np.sqrt(self.centers[..., 0].size)
        count = max(int(min(points.var(axis=0).sum() / _ALIKE**2, most)), 1)
        nearest = squared_distances(points, k_means(points[:_PICKS], count)).argmin(axis=1)
        return np.unique(nearest, return_inverse=True)[1]


def whole_draws(
    conditional: Integrated, hyper: Array, logged: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Parameter vectors for draws of the others, and each level's mean `Grid.misfit`.

    A level's moments follow each draw, and its shape is that at the middle of the draw's cell.
    """
    rows, count = conditional.rows, len(hyper)
    work = (choice := conditional.choice.on_grids()).work(rows.sizes)
    most = min(_MOST_CELLS, _MOST_WORK / work.sum())
    cells = Moments.of(conditional, hyper, logged).cells(most)
    middles = [hyper[cells == at].mean(axis=0) for at in range(cells.max() + 1)]
    shapes = [(rows.integrand(each), conditional.at(each).moments) for each in middles]
    moments, (depth, n_levels) = Moments.of(conditional, hyper, logged), rows.partition.levels.shape
    plane = np.c_[np.ones(count), moments.scores] / np.sqrt(count)
    # Each cell has a run of the sequence, and so draws that are evenly spread by themselves.
    uniforms, ranks = ndtr(even_normals(count, depth)).T, cells.argsort(kind="stable").argsort()
    runs = np.split(np.arange(count), np.bincount(cells).cumsum()[:-1])
    theta, misfit = np.empty((rows.partition.size, count)), np.empty(n_levels)
    theta[rows.partition.core] = hyper.T

    def fill(task: tuple[tuple[Array, Grid], np.random.Generator]) -> None:
        (levels, grid), own = task
        tilted = (whole.take(levels).tilted(frame.take(levels), grid) for whole, frame in shapes)
        weights = np.stack([each.weights for each in tilted], axis=1)
        misfit[levels] = grid.misfit(weights) @ np.bincount(cells) / count
        order = np.hstack([own.permuted(np.tile(at, (len(levels), 1)), axis=1) for at in runs])
        chosen = cells + len(shapes) * np.arange(len(levels))[:, None]
        z = grid.draws(weights.reshape(-1, len(grid.cells)), chosen, uniforms[:, order[:, ranks]])
        root = moments.roots[levels] @ moments.pulls
        noise = np.einsum("labm,blm->lam", root, z)
        # Chance would tie the noise to the other parameters, and change its variance.
        noise -= noise @ plane @ plane.T
        noise *= np.sqrt(np.vecdot(root, root).sum(axis=2) / np.vecdot(noise, noise))[..., None]
        theta[rows.partition.levels.T[levels]] = moments.centers[levels] @ moments.pulls + noise

    tasks = [
        (levels, grid)
        for rung, grid in enumerate(choice.rules)
        if isinstance(grid, Grid)
        for levels in batches(np.flatnonzero(choice.rungs == rung), work + 4 * count)
    ]
    for done, _ in enumerate(in_order(fill, list(zip(tasks, rng.spawn(len(tasks)), strict=True)))):
        report("Drawing the levels", done / len(tasks))
    return theta.T, misfit


def _whitened(values: Array, sample: Array) -> Array:
    root = np.linalg.cholesky(np.atleast_2d(np.cov(sample.T, bias=True)))
    return np.linalg.solve(root, (values - sample.mean(axis=0)).T).T
