"""The walls of a posterior that leans on the edge of the link's domain.

A zero count under the identity link, or an event under the binomial's log link, is likeliest at the
edge itself, so the density ends there in a step. Each such row is a flat wall in the parameters.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Predictors
from bayesglm.data.design.rows import Block
from bayesglm.inference.log_joint import Likelihood, LogJoint
from bayesglm.inference.newton import Curvature, Expansion, Mode, climb
from bayesglm.inference.terms import RowTerm, TaylorTerm, Term
from bayesglm.linalg.matrix import Dense

# Only the nearest walls hold the posterior. A trajectory that meets another is rejected.
_FEWEST_KEPT, _KEPT_PER_PARAMETER = 200, 10
# In sds: under 1 draw in 1,000 meets a wall past the first, and next to none past the second.
_NEAR, _FAR = 3.1, 8.0
# Two distances from the edge. A density that falls to zero there differs by nats between them.
_NEAR_THE_EDGE = 1e-9, 1e-12
_MOST_PASSES, _MOST_REWEIGHINGS = 30, 12
# In squared sds: a sampler's start need not be closer.
_SETTLED = 0.05
_LEAST_WEIGHT = 1e-6
# In sds: a barrier holds the peak at 1, give or take what its weights have yet to settle.
_CLEAR = 1.2
_MOST_BOUNCES = 20


@dataclass(frozen=True, eq=False)
class Walls:
    """Planes outside which the density is zero; inside, `normals @ theta + offsets` is positive."""

    normals: Array
    offsets: Array

    @classmethod
    def nearest(cls, likelihood: Likelihood, theta: Array, covariance: Array) -> Walls:
        """The distinct walls that lie the fewest sds from a Gaussian's centre."""
        problem, most = likelihood.problem, max(_FEWEST_KEPT, _KEPT_PER_PARAMETER * len(theta))
        normals, gaps = [np.empty((0, len(theta)))], [np.empty(0)]
        for edge, side in zip(problem.family.predictor_domain, (1, -1), strict=True):
            if np.isfinite(edge):
                sds, keys = _sds_from_wall(likelihood, theta, covariance, edge, side)
                hard = np.flatnonzero(np.isfinite(sds))
                distinct = hard[np.unique(keys[hard].round(9), return_index=True)[1]]
                if len(rows := np.sort(distinct[sds[distinct].argsort()[:most]])):
                    own = problem.layout.predictors(problem.rows.take(rows))
                    normals.append(np.zeros((len(rows), len(theta))))
                    normals[-1][:, own.places[0]] = side * own.matrices[0].to_array()
                    gaps.append(side * (own.at(theta)[0] - edge))
        return cls(matrix := np.vstack(normals), np.concatenate(gaps) - matrix @ theta)

    @classmethod
    def around(cls, likelihood: Likelihood, theta: Array, curvature: Curvature) -> Walls | None:
        """Those that a Gaussian's draws may meet, if any one is near enough to matter."""
        if not likelihood.problem.family.has_edge:
            return None
        walls = cls.nearest(likelihood, theta, curvature.covariance)
        if not ((sds := walls.sds_from(theta, curvature)) < _NEAR).any():
            return None
        return cls(walls.normals[sds < _FAR], walls.offsets[sds < _FAR])

    def gaps(self, theta: Array) -> Array:
        """How far inside each wall a point lies, or each row of `theta`."""
        return theta @ self.normals.T + self.offsets

    def sds_from(self, theta: Array, curvature: Curvature) -> Array:
        """Those gaps in a Gaussian's sds."""
        return self.gaps(theta) / np.linalg.norm(self.normals @ curvature.root, axis=1)

    def logs(self, weights: Array) -> RowTerm:
        """A weighted sum of the logs of the gaps; undefined outside, even at a weight of zero."""
        place = slice(0, self.normals.shape[1])
        return RowTerm(Predictors((Dense(self.normals.T),), (place,), self.offsets), _log, weights)

    def drift(self, theta: Array, momentum: Array, times: Array, root: Array) -> tuple[Array, ...]:
        """Where whitened momenta carry some points, and what they become by reflection.

        See Afshar and Domke (2015). A path that bounces too often ends nowhere, and is rejected.
        """
        theta, momentum, left = theta.copy(), momentum.copy(), times.copy()
        normals, going = self.normals @ root, np.arange(len(theta))
        for _ in range(_MOST_BOUNCES):
            rates = momentum[going] @ normals.T
            arrivals = np.where(rates < 0, self.gaps(theta[going]).clip(min=0) / -rates, np.inf)
            first = arrivals.argmin(axis=1)
            flown = np.minimum(arrivals.min(axis=1), left[going])
            theta[going] += flown[:, None] * momentum[going] @ root.T
            left[going] -= flown
            hit = left[going] > 0
            if not len(going := going[hit]):
                break
            wall = normals[first[hit]]
            across = (momentum[going] * wall).sum(axis=1) / (wall**2).sum(axis=1)
            momentum[going] -= 2 * across[:, None] * wall
        theta[going] = np.nan
        return theta, momentum


def _sds_from_wall(
    likelihood: Likelihood, theta: Array, covariance: Array, edge: float, side: int
) -> Array:
    """Each row's distance from one edge, and a number that only equal walls share.

    The distance is infinite where the density falls to zero on the way.
    """
    anywhere = theta + np.random.default_rng(0).standard_normal(len(theta))

    def of_block(block: Block) -> Array:
        term = likelihood.term(block)
        first, *others = term.predictors.at(theta)
        far, near = (
            term.density([np.full(len(first), edge + side * gap), *others], 0).value
            for gap in _NEAR_THE_EDGE
        )
        if not (hard := abs(far - near) < 1e-3).any():
            return np.full((2, len(first)), np.inf)
        sds = np.sqrt(term.predictors.covariances(covariance)[:, 0, 0])
        found = np.where(hard, side * (first - edge) / sds, np.inf)
        return np.stack([found, term.predictors.at(anywhere)[0]])

    return likelihood.problem.rows.tabulate(of_block)


def barrier(walls: Walls, density: Expansion) -> RowTerm:
    """Weighted logs of the gaps, which hold a quadratic's peak an sd from each wall that it meets.

    An exponential density then gets its true mean and variance. The weights are those of the
    largest inscribed ellipsoid, by the updates of Titterington (1976).
    """
    theta, weights = density.origin, np.ones(len(walls.offsets))
    quadratic = TaylorTerm(theta, 0.0, density.gradient, density.curvature.matrix)
    for _ in range(_MOST_REWEIGHINGS):
        peak = climb(LogJoint((quadratic, walls.logs(weights))), theta, _SETTLED, 40).last
        sds = walls.sds_from(theta := peak.origin, peak.curvature)
        weights = (weights / sds**2).clip(min=_LEAST_WEIGHT)
    return walls.logs(weights)


def _log(eta: list[Array], order: int) -> Jet:
    return Jet(np.log(eta[0]), [1 / eta[0]], [[-1 / eta[0] ** 2]])


def inside_walls(likelihood: Likelihood, prior: tuple[Term, ...]) -> tuple[Mode, tuple[Term, ...]]:
    """The mode if that is an sd inside them all; or else the peak behind a barrier, and that."""
    target = LogJoint((likelihood, *prior))
    here = peak = Expansion.of(target, likelihood.problem.start)
    for _ in range(_MOST_PASSES):
        walls = Walls.nearest(likelihood, here.origin, peak.curvature.covariance)
        push = barrier(walls, here)
        peak = climb(LogJoint((target, push)), here.origin, _SETTLED, 4).last
        moved = peak.origin - here.origin
        if moved @ peak.curvature.matrix @ moved < _SETTLED * len(moved):
            break
        here = Expansion.of(target, peak.origin)
    clear = walls.sds_from(peak.origin, peak.curvature).min() > _CLEAR
    if clear and (free := climb(target, peak.origin)).regular:
        return free, ()
    return Mode(peak, False), (push,)
