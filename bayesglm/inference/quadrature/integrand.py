"""Each level's posterior given the other parameters, by adaptive quadrature.

The rule is moved to the level's mode or mean, and scaled to its spread (Naylor and Smith 1982).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.rows import Observations
from bayesglm.inference.ep.rules import joined_runs
from bayesglm.inference.ep.tilted import weighted
from bayesglm.inference.problem import RowDensity
from bayesglm.inference.quadrature.rules import Rule

# A mode serves only to place a rule, so a twentieth of an sd is near enough.
_NEAR, _MOST_STEPS = 0.05, 60
# As a share of the prior's precision: where the likelihood curves upwards, no less is taken.
_LEAST_PRECISION = 0.5
_LEAST_WEIGHT = 1e-13
# A log density below this is that of zero, and can still be multiplied by a count of zero.
_FLOOR = -1e200
_CACHED_VALUES = 2**16


class Frame(NamedTuple):
    """For L levels with d effects, an L x d `center` and the L x d x d `root` of a covariance."""

    center: Array
    root: Array

    def take(self, levels: Array) -> Frame:
        """Those of some levels."""
        return Frame(self.center[levels], self.root[levels])

    def within(self, other: Frame) -> Frame:
        """In the coordinates of another."""
        inverse = np.linalg.inv(other.root)
        return Frame(np.vecdot(inverse, (self.center - other.center)[:, None]), inverse @ self.root)

    def moved(self, inner: Frame) -> Frame:
        """The frame that is `inner` within this one."""
        center = self.center + np.vecdot(self.root, inner.center[:, None])
        return Frame(center, self.root @ inner.root)


class Tilted(NamedTuple):
    """What a rule finds: each level's log evidence, and its L x d x Q `points` with their weights.

    `by_row` holds the rows' Q x n log densities in a few pieces, and `slopes` their mean gradients.
    """

    log_mass: Array
    points: Array
    weights: Array
    slopes: Array
    by_row: list[Array]

    @property
    def moments(self) -> Frame:
        """The means, and the Cholesky factors of the covariances."""
        apart = self.points - (mean := self.points @ self.weights[..., None])
        # Where one node has all the weight, the others still keep a covariance definite.
        covariance = apart * (self.weights[:, None] + _LEAST_WEIGHT) @ apart.mT
        return Frame(mean[..., 0], np.linalg.cholesky(covariance))


def log_sums(logs: Array) -> tuple[Array, Array]:
    """The log of each row's sum of exponentials, and their shares in it."""
    shares = np.exp(logs - (top := logs.max(axis=1, keepdims=True)))
    shares /= (total := shares.sum(axis=1, keepdims=True))
    return (top + np.log(total))[:, 0], shares


@dataclass(frozen=True, eq=False)
class Integrand:
    """The likelihood of some levels' rows, times a Normal prior with mean `loc`.

    Attributes
    ----------
    sizes, loads : ndarray
        As in `NestedRows`.
    eta : ndarray
        The K x n predictors without the levels' effects.
    scale : ndarray
        The Cholesky factor of each level's prior covariance.
    """

    family: RowDensity
    observed: Observations
    sizes: Array
    eta: Array
    loads: Array
    loc: Array
    scale: Array

    def take(self, levels: Array) -> Integrand:
        """Some of the levels."""
        rows, sizes = self.rows_of(levels), self.sizes[levels]
        own = self.eta[:, rows], self.loads[:, rows], self.loc[levels], self.scale[levels]
        return Integrand(self.family, self.observed.take(rows), sizes, *own)

    def counted(self, frequency: Array) -> Integrand:
        """With each row counted so many times."""
        return replace(self, observed=replace(self.observed, frequency=frequency))

    def rows_of(self, levels: Array) -> Array:
        """The positions of some levels' rows."""
        return joined_runs(self._starts[levels], self.sizes[levels])[0]

    def modes(self, start: Array) -> Frame:
        """Laplace's approximation, by Newton's method with a step length for each level."""
        center, root = start.copy(), self.scale.copy()
        left, step = np.arange(len(start)), np.zeros(start.shape)
        best, some = np.full(len(start), -np.inf), self
        for _ in range(_MOST_STEPS):
            value, spread, move = some._expansion(center[left] + step[left])
            higher, size = value >= best[left], np.linalg.norm(move, axis=1)
            moved = left[higher]
            center[moved] += step[moved]
            best[moved], root[moved] = value[higher], spread[higher]
            step[left] /= 3
            step[moved] = np.vecdot(spread, move[:, None])[higher]
            if not (going := ~higher | (size > _NEAR)).any():
                break
            some, left = some.take(np.flatnonzero(going)), left[going]
        return Frame(center + step, root)

    def tilted(self, frame: Frame, rule: Rule, order: int = 0) -> Tilted:
        """By a rule in a frame; with slopes if the `order` is 1."""
        eta, z = self._at(frame.center), rule.nodes
        links = np.einsum("kna,nab->kbn", self.loads, frame.root.repeat(self.sizes, axis=0))
        parts = np.array_split(z, min(len(z) * eta.shape[1] // _CACHED_VALUES + 1, len(z)))
        values, gradients = [], []
        for some in parts:
            pairs = zip(eta, links, strict=True)
            jet = self._jet([x + some @ by if by.any() else x for x, by in pairs], order)
            values.append(np.fmax(jet.value, _FLOOR))
            gradients.append(jet.gradient)
        points = frame.center[..., None] + frame.root @ z.T
        apart = self._whitening @ (points - self.loc[..., None])
        prior = np.einsum("laq,laq->lq", apart, apart) / 2
        logs = np.vstack(list(map(self._totals, values))).T - prior + rule.log_weights
        log_mass, weights = log_sums(logs)
        log_mass += np.linalg.slogdet(self._whitening @ frame.root).logabsdet

        slopes = np.zeros(eta.shape)
        shares = np.array_split(weights.T, len(parts))
        for own, gradient in zip(shares, gradients, strict=True) if order else ():
            own = own.repeat(self.sizes, axis=1)
            slopes += [weighted(own, each).sum(axis=0) for each in gradient]
        return Tilted(log_mass, points, weights, slopes, values)

    def spanning(self, frame: Frame, rule: Rule) -> Frame:
        """The moments in a frame, with any mass that the prior's frame shows beyond its reach.

        A level of zeros alone has two modes: a low rate, or a high chance of an extra zero.
        """
        near, far = self.tilted(frame, rule), self.tilted(Frame(self.loc, self.scale), rule)
        scores = np.linalg.inv(frame.root) @ (far.points - frame.center[..., None])
        beyond = far.weights * (abs(scores).max(axis=1) > rule.nodes.max())
        odds = np.exp((far.log_mass - near.log_mass).clip(max=100))[:, None]
        weights, points = np.c_[near.weights, odds * beyond], np.dstack([near.points, far.points])
        return near._replace(points=points, weights=weights / weights.sum(axis=1)[:, None]).moments

    def _expansion(self, effects: Array) -> tuple[Array, Array, Array]:
        """The log density, the root of a covariance, and Newton's step in those sds."""
        jet, count = self._jet(list(self._at(effects)), 2), self.eta.shape[1]
        slopes = np.array([np.broadcast_to(each, count) for each in jet.gradient])
        bends = np.array([[np.broadcast_to(each, count) for each in row] for row in jet.hessian])
        loads = self.loads.transpose(0, 2, 1)
        gradient = self._totals((loads * slopes[:, None]).sum(axis=0)).T
        pulled = np.einsum("kjn,jbn->kbn", bends, loads)
        hessian = self._totals(np.einsum("kan,kbn->abn", loads, pulled)).T
        apart = np.vecdot(self._whitening, (effects - self.loc)[:, None])
        value = self._totals(jet.value) - np.vecdot(apart, apart) / 2
        usable = np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
        curvature = np.where(usable[:, None, None], self.scale.mT @ hessian @ self.scale, 0)
        values, axes = np.linalg.eigh(curvature)
        shrink = axes / np.sqrt((1 - values).clip(min=_LEAST_PRECISION))[:, None] @ axes.mT
        gradient = np.vecdot(self.scale.mT, gradient[:, None]) - apart
        move = np.vecdot(shrink, gradient[:, None])
        return np.where(usable, value, np.nan), self.scale @ shrink, move

    def _at(self, effects: Array) -> Array:
        return self.eta + np.vecdot(self.loads, effects.repeat(self.sizes, axis=0))

    def _jet(self, eta: list[Array], order: int) -> Jet:
        assert self.observed.y is not None
        return self.family.evaluate(self.observed.y, eta, self.observed.size, order)

    def _totals(self, values: Array) -> Array:
        """Over each level's rows, which are on the last axis."""
        return np.add.reduceat(values * self.observed.frequency, self._starts, axis=-1)

    @cached_property
    def _starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self.scale)
