"""Coordinates in which a posterior's long ridges are short and near Normal.

Where a level separates the response, the likelihood is a wall on one side and flat on the other,
so the posterior follows the prior's tail. No one proposal or step length suits both sides. Each
such ridge is sampled as a Normal score of the density along it (Parno and Marzouk 2018).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.terms import Differentiable

# So many sds out, a Gaussian falls by 18 nats. A ridge falls by less than the first of these, or
# by less than the second if it falls by the third on its other side. Milder ones gain nothing.
_PROBE, _LONG, _LONG_BY_A_WALL, _WALL = 6.0, 7.0, 20.0, 100.0
# A coordinate that is more correlated with a ridge's may be long only through that one.
_APART = 0.3
# Once it has fallen by so many nats, even Cauchy's tail holds under a millionth of the mass.
_NEGLIGIBLE = 30.0
# In sds, the points on a crest that give its direction; and Newton's steps towards each.
_REACHES, _CLIMBS = 3 * 4.0 ** np.arange(7), 8
# In sds, where a line is first read; how often it may be extended eightfold, and is refined.
_FIRST_GRID, _EXTENSIONS, _REFINEMENTS = np.sinh(np.arange(-6, 7) * 0.8) / 8, 7, 2
_STEP = 0.25
_SCORES = np.arange(-5, 5 + _STEP / 2, _STEP)
_MIDDLES = _SCORES[1:] - _STEP / 2
# A level's mean has its outer limit near the first score. A proposal covers up to the second well.
_BY_THE_WALL, _REMOTE = 2.1, 1.5
# With more, each would get few more points than it has anyway.
_MOST_REMOTE = 8


@dataclass(frozen=True, eq=False)
class Straightened:
    """`inner` with each of some `pivots` as a Normal score of the distance along its ridge.

    Attributes
    ----------
    origin, directions : ndarray
        A point on every ridge, and for each a row that moves its own pivot by 1 and no other.
    log_slopes, distances : ndarray
        For each ridge at even scores. The first are linear between those, and level beyond.
    """

    inner: Differentiable
    pivots: Array
    origin: Array
    directions: Array
    log_slopes: Array
    distances: Array

    @property
    def cost(self) -> float:
        return self.inner.cost + 10 * len(self.pivots)

    @property
    def remote(self) -> tuple[tuple[int, float], ...]:
        """The farthest scores of a wall, where a mean varies, or of a tail, where a pivot does."""
        weights = special.softmax(-(_MIDDLES**2) / 2)
        shares = weights * (self.distances - (self.distances @ weights)[:, None]) ** 2
        tails = shares @ _MIDDLES / shares.sum(axis=1)
        scores, pivots = np.r_[-_BY_THE_WALL * np.sign(tails), tails], np.tile(self.pivots, 2)
        order = np.argsort(-abs(scores))[:_MOST_REMOTE]
        return tuple((pivots[at], scores[at]) for at in order if abs(scores[at]) > _REMOTE)

    def parameters(self, u: Array) -> Array:
        """The coordinates of `inner`."""
        return self._mapped(u)[0]

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        x, log_slope, bend = self._mapped(theta)
        value, *gradient = self.inner.evaluate(x, order)
        if order:
            slopes = gradient[0] = gradient[0].copy()
            slopes[..., self.pivots] = slopes @ self.directions.T * np.exp(log_slope) + bend
        return value + log_slope.sum(axis=-1), *gradient

    def _mapped(self, u: Array) -> tuple[Array, Array, Array]:
        """`parameters`, the log of each distance's slope, and that log's own."""
        places = (u[..., self.pivots] - _MIDDLES[0]) / _STEP
        knots = np.fmin(np.fmax(places, 0), len(_MIDDLES) - 1).astype(np.intp)
        past, own = (places - knots) * _STEP, (np.arange(len(self.pivots)), knots)
        start, bend = self.log_slopes[own], self._bends[own] * (places >= 0)
        distance = self.distances[own] + np.exp(start) * past * special.exprel(bend * past)
        x = u.copy()
        x[..., self.pivots] = self.origin[self.pivots]
        return x + distance @ self.directions, start + bend * past, bend

    @cached_property
    def _bends(self) -> Array:
        return np.diff(self.log_slopes, append=self.log_slopes[:, -1:]) / _STEP


def straightened(task: SamplingTask, proposal: Proposal) -> tuple[SamplingTask, Proposal]:
    """A task and its rough picture in such coordinates, if it has one mode and any long ridge."""
    if task.multimodal or task.jumps is not None or not task.reported.unpooled:
        return task, proposal
    if task.walls or task.curved_walls:
        return task, proposal
    main, inner = proposal.components[0], task.target
    origin, logged = main.center, task.reported.logged[: len(main.center)]
    # A scale's plateau changes the width of other parameters, which no line could follow.
    covariance = _given(main.root @ main.root.T, np.flatnonzero(logged))
    pivots, sides = _long_coordinates(inner, origin, covariance, np.array(task.reported.unpooled))
    if not len(pivots):
        return task, proposal
    directions, sds = _crests(inner, origin, covariance, pivots, sides)
    lines = [_quantiles(inner, origin, *each) for each in zip(directions, sds, strict=True)]
    target = Straightened(inner, pivots, origin, directions, *np.stack(lines, axis=1))
    center, own = origin.copy(), main.root[pivots]
    root = main.root - directions.T @ own
    center[pivots], root[pivots] = 0, own / np.linalg.norm(own, axis=1, keepdims=True)
    outer = task.reported.parameters or np.asarray
    return SamplingTask(
        target,
        replace(task.reported, parameters=lambda u: outer(target.parameters(u))),
        task.constant,
        task.exact and replace(target, inner=task.exact),
        task.subsample_variance,
        task.funnelled,
        remote=target.remote,
    ), Proposal((replace(main, share=1.0, center=center, root=root, tilts=np.empty(0)),))


def _long_coordinates(
    target: Differentiable, origin: Array, covariance: Array, left: Array
) -> tuple[Array, Array]:
    """Of those `left`, one for each long ridge; and the side on which that lies."""
    pivots, sides = list[int](), list[int]()
    while len(left):
        given = _given(covariance, np.array(pivots, int))[left]
        sd = np.sqrt(given[np.arange(len(left)), left].clip(min=1e-300))
        steps = _PROBE * given / sd[:, None]
        heights = _heights(target, origin + np.vstack([0 * origin, -steps, steps]))
        least, most = np.sort(drops := heights[0] - heights[1:].reshape(2, -1), axis=0)
        # The end of a link's domain is no such wall, since it moves with all the coefficients.
        long = least < np.where((most > _WALL) & (most < np.inf), _LONG_BY_A_WALL, _LONG)
        new = list[int]()
        for at in np.flatnonzero(long)[least[long].argsort()]:
            if (abs(steps[at, left[new]]) < _APART * _PROBE * sd[new]).all():
                new.append(at)
        pivots += left[new].tolist()
        sides += (2 * drops.argmin(axis=0)[new] - 1).tolist()
        left = np.setdiff1d(left[long], pivots)
    return np.array(pivots, int), np.array(sides)


def _crests(
    target: Differentiable, origin: Array, covariance: Array, pivots: Array, sides: Array
) -> tuple[Array, Array]:
    """Each pivot's direction, between the last two of ever farther points on its crest; its sd."""
    precision = np.linalg.inv(covariance[np.ix_(pivots, pivots)])
    directions, sds = precision @ covariance[pivots], np.diag(precision) ** -0.5
    others, top = _given(covariance, pivots), _heights(target, origin[None])
    points, going, done = np.tile(origin, (len(pivots), 1)), np.arange(len(pivots)), 0.0
    for reach in _REACHES:
        apart = ((reach - done) * sides * sds)[going, None]
        crest, heights = _climbed(target, points[going] + apart * directions[going], others)
        inside = np.isfinite(heights)
        directions[going[inside]] = ((crest - points[going]) / apart)[inside]
        points[going], done = crest, reach
        if not len(going := going[top - heights < _NEGLIGIBLE * 2 / 3]):
            break
    directions[:, pivots] = np.eye(len(pivots))
    return directions, sds


def _climbed(target: Differentiable, points: Array, covariance: Array) -> tuple[Array, Array]:
    """Points near their conditional modes, by Newton's steps with one curvature; their heights."""
    (heights, slopes), lengths = target.evaluate(points, 1), np.ones((len(points), 1))
    for _ in range(_CLIMBS):
        found, gradients = target.evaluate(tried := points + lengths * slopes @ covariance, 1)
        better = (found > heights)[:, None]
        points, slopes = np.where(better, tried, points), np.where(better, gradients, slopes)
        heights, lengths = np.fmax(found, heights), np.where(better, lengths, lengths / 3)
    return points, heights


def _quantiles(target: Differentiable, origin: Array, direction: Array, sd: float) -> Array:
    """The log slopes and the values of the quantile function along a line, at `_MIDDLES`."""
    known: dict[float, float] = {}

    def with_more(new: Array) -> tuple[Array, Array]:
        known.update(zip(new, _heights(target, origin + np.outer(new, direction)), strict=True))
        grid, heights = np.transpose(sorted(known.items()))
        return grid, (heights - heights.max()).clip(min=-200)

    grid, logs = with_more(sd * _FIRST_GRID)
    for _ in range(_EXTENSIONS):
        if len(ends := grid[[0, -1]][logs[[0, -1]] > -_NEGLIGIBLE]):
            grid, logs = with_more(np.outer(ends, [2, 4, 8]).ravel())
    for _ in range(_REFINEMENTS):
        grid, logs = with_more(_at_scores(grid, logs, sd))
    log_slopes = np.log(np.diff(knots := _at_scores(grid, logs, sd)) / _STEP)
    peak = (log_slopes + _MIDDLES**2 / 2).argmin()
    # Off this line the wall stands elsewhere, so what lies behind it must stay within reach.
    log_slopes = log_slopes.clip(min=log_slopes[abs(_MIDDLES) < 2].min() - 0.5)
    rises = _STEP * np.exp(log_slopes[:-1]) * special.exprel(np.diff(log_slopes))
    # The peak, which is by the wall, must be met exactly; elsewhere a small drift does no harm.
    distances = np.r_[0, rises.cumsum()]
    return np.array([log_slopes, distances - distances[peak] + knots[peak : peak + 2].mean()])


def _at_scores(grid: Array, logs: Array, sd: float) -> Array:
    """The quantiles at `_SCORES` of a density whose log is linear between the points of a grid."""
    masses = np.diff(grid) * np.exp(logs[:-1]) * special.exprel(np.diff(logs))
    # Each tail is read from its own side, where it keeps its digits.
    below, above = np.r_[0, masses.cumsum()], np.r_[masses[::-1].cumsum()[::-1], 0]
    scores = np.sign(above - below) * special.ndtri(np.minimum(below, above) / below[-1])
    return sd * np.sinh(np.interp(_SCORES, scores.clip(-9, 9), np.arcsinh(grid / sd)))


def _given(covariance: Array, held: Array) -> Array:
    """The covariance with some coordinates held still."""
    slopes = np.linalg.solve(covariance[np.ix_(held, held)], covariance[held])
    found = covariance - covariance[:, held] @ slopes
    found[held], found[:, held] = 0, 0
    return found


def _heights(target: Differentiable, points: Array) -> Array:
    return np.fmax(target.evaluate(points, 0)[0], -np.inf)
