"""A smooth stand-in for a costly function of a few hyperparameters, from its values and gradients.

It is a quadratic, any curves, and a Gaussian process (Morris, Mitchell and Ylvisaker 1993).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logsumexp

from bayesglm.arrays import Array
from bayesglm.inference.hyper.additive import Additive
from bayesglm.inference.hyper.covariances import Covariance
from bayesglm.inference.hyper.plateaus import Plateaus
from bayesglm.linalg.interpolation import squared_distances

# The kernel's candidate lengths in posterior sds, and the size of system up to which all are tried.
_LENGTHS, _MOST_COMPARED = (1.8, 3.5, 7.0), 400
# The process solves a dense system with a row for each value and derivative.
MOST_EQUATIONS = 2000
_LEAST_SHARE = 0.01
_FREE_REACH, _MOST_RISE = 2.5, 3.0
_CACHED_VALUES = 2**15
_LOG_RATIOS = np.array([-1.0, 0.0, 1.0, 2.2])


@dataclass(frozen=True, eq=False)
class Axes:
    """Coordinates in which the evidence is smooth and of about unit width.

    They straighten its `plateaus`. As a scale goes to zero, a correlation matters only as a
    covariance, so it gives way to one; `pairs` holds the positions of the correlations, then of
    their two scales. The `matrices` of three or more effects have coordinates of their own.
    The data show only sums of the variances of the scales that are `traded`, such as those of the
    noise and of an effect for each row. These give way to the variances.
    Each row of `curved` is a combination with unit sd at the peak, which gets a curve of its own.
    """

    peak: Array
    scales: Array
    plateaus: Plateaus
    traded: Array
    pairs: Array
    matrices: tuple[Covariance, ...]
    whitening: Array
    curved: Array

    @property
    def directions(self) -> Array:
        """The `curved` combinations, of the whitened coordinates."""
        return np.linalg.solve(self.whitening, self.curved.T).T

    def softened(self, hyper: Array) -> Array:
        """The coordinates before whitening, which have unit slope at the peak."""
        found, own = self.plateaus.steps(hyper, self.peak), self.pairs[0]
        found[:, self.traded] = np.expm1(2 * found[:, self.traded].clip(max=50)) / 2
        found[:, own] = np.tanh(hyper[:, own]) * self._fading(hyper) - np.tanh(self.peak[own])
        found[:, own] *= np.cosh(self.peak[own]) ** 2
        for each in self.matrices:
            found[:, each.positions] = each.steps(hyper)
        return found

    def at(self, hyper: Array) -> Array:
        """The coordinates of each row."""
        return self.softened(hyper) @ self.whitening

    def gradients(self, hyper: Array, gradients: Array) -> Array:
        """Gradients in the hyperparameters, as gradients in the coordinates."""
        steps = 1e-5 * np.eye(len(self.peak))
        jacobians = np.stack([self.at(hyper + e) - self.at(hyper - e) for e in steps], 1) / 2e-5
        return np.vecdot(np.linalg.pinv(jacobians, 1e-9), gradients[:, None])

    def sheared(self, hyper: Array) -> Array:
        """With the traded scales as their total and their ratios, and each of the `matrices`."""
        found = self._totalled(hyper)
        for each in self.matrices:
            found[:, each.partials] = each.sheared(hyper)
        return found

    def _totalled(self, hyper: Array) -> Array:
        found, own = hyper.copy(), np.flatnonzero(self.traded)
        if len(own):
            found[:, own] -= hyper[:, own[:1]]
            found[:, own[0]] = logsumexp(2 * hyper[:, own], axis=1) / 2
        return found

    def unsheared(self, points: Array) -> Array:
        """The inverse of `sheared`."""
        found, own = points.copy(), np.flatnonzero(self.traded)
        if len(own):
            found[:, own[0]] = 0
            found[:, own] += points[:, own[:1]] - self._totalled(found)[:, own[:1]]
        for each in self.matrices:
            found[:, each.partials] = each.unsheared(points)
        return found

    def log_jacobian(self, points: Array, hyper: Array) -> Array | float:
        """That of `unsheared`, which gave `hyper`."""
        return sum(each.log_jacobian(points, hyper) for each in self.matrices)

    def reported(self, points: Array) -> Array:
        """`unsheared`, but with plain correlations for the partial ones."""
        found = self.unsheared(points)
        for each in self.matrices:
            found[:, each.partials] = each.plain(found)
        return found

    def ridge(self) -> Array:
        """The peak, then points that share the traded variances otherwise, with its covariances."""
        own = np.flatnonzero(self.traded)
        points = self.sheared(np.tile(self.peak, (1 + len(_LOG_RATIOS) * (len(own) > 1), 1)))
        points[1:, own[1:]] = _LOG_RATIOS[: len(points) - 1, None]
        hyper = self.unsheared(points)
        kept = np.tanh(self.peak[self.pairs[0]]) / self._fading(hyper[1:])
        hyper[1:, self.pairs[0]] = np.arctanh(kept.clip(-0.9, 0.9))
        return hyper

    def _fading(self, hyper: Array) -> Array:
        own = self.pairs[1:]
        steps = (hyper[:, own] - self.peak[own]).clip(max=50)
        return np.where(self.traded[own], np.exp(steps), 2 * expit(steps)).prod(axis=1)


@dataclass(frozen=True, eq=False)
class Emulator:
    """A function of whitened coordinates that has given values and gradients at some nodes.

    The process has a rational quadratic kernel of unit length in the coordinates times `metric`.
    """

    nodes: Array
    values: Array
    gradients: Array
    level: float
    slope: Array
    curvature: Array
    curves: Additive
    metric: Array
    weights: Array

    @classmethod
    def through(
        cls,
        nodes: Array,
        values: Array,
        gradients: Array,
        depths: Array,
        directions: Array,
        smooth: bool = False,
    ) -> Emulator:
        """Nodes that lie `depths` nats down in the tails are followed less closely.

        Among many nodes, a function that is known to be `smooth` gets the longest kernel.
        """
        count, size = nodes.shape
        noise, trust = 3e-3 * np.exp(depths.clip(0, 30) / 2.5), np.exp(-depths.clip(0, 30) / 4)
        curves = Additive.beside_quadratic(directions, nodes, values, gradients, trust)
        rest, slopes = values - curves.at(nodes), gradients - curves.gradients(nodes)
        # The quadratic regresses the gradients on the nodes. Without curves it must be concave.
        design = np.c_[np.ones(count), nodes] * trust[:, None]
        fitted = np.linalg.lstsq(design, slopes * trust[:, None])[0][1:]
        curvatures, turns = np.linalg.eigh(-(fitted + fitted.T) / 2)
        curvature = (turns * curvatures.clip(min=-np.inf if len(directions) else 0)) @ turns.T
        slope = np.average(slopes + nodes @ curvature, 0, trust**2)
        rest = rest - np.vecdot(slope - nodes @ curvature / 2, nodes)
        level = np.average(rest, 0, trust**2)
        rest, slopes = rest - level, slopes - slope + nodes @ curvature

        # It varies quickest along the directions in which the trend misses (Constantine 2015).
        missed, turns = np.linalg.eigh((slopes.T * trust**2) @ slopes)
        shape = turns * (missed / (missed.max() + 1e-300) + _LEAST_SHARE) ** 0.25
        amplitude = 2 * np.sqrt(np.average(rest**2 + np.vecdot(slopes, slopes), 0, trust**2)) + 1e-3
        lengths = _LENGTHS if count * size <= _MOST_COMPARED else [_LENGTHS[1 + smooth]]
        # Curves leave it so little that the latest nodes will do.
        first = max(count - MOST_EQUATIONS // (size + 1), 0) if len(directions) else 0
        data = nodes[first:], rest[first:], slopes[first:], noise[first:]
        tries = [_process(*data, shape / each, amplitude) for each in lengths]
        _, metric, weights = max(tries, key=lambda each: each[0])
        weights = np.pad(weights, ((first, 0), (0, 0)))
        return cls(
            nodes, values, gradients, float(level), slope, curvature, curves, metric, weights
        )

    def at(self, points: Array) -> Array:
        """The value at each row; it falls away far beyond the nodes, where nothing is known."""
        step = _CACHED_VALUES // len(self.nodes)
        return np.concatenate([self._at(points[i : i + step]) for i in range(0, len(points), step)])

    def _at(self, points: Array) -> Array:
        here, there, on_slopes = points @ self.metric, self.nodes @ self.metric, self.weights[:, 1:]
        kernel = squared_distances(here, there)
        kernel += 2
        np.divide(2, kernel, out=kernel)
        nearest, found = kernel.argmax(axis=1), self.level + kernel @ self.weights[:, 0]
        along = np.square(kernel, out=kernel) @ np.c_[on_slopes, np.vecdot(there, on_slopes)]
        found += _dots(along[:, :-1], here) - along[:, -1]
        found += _dots(self.slope - points @ self.curvature / 2, points)
        found += self.curves.at(points)
        # No ripple may rise far above the nearest node's tangent plane.
        steps = points - self.nodes.take(nearest, axis=0)
        squares = _dots(steps, steps)
        ceiling = self.values[nearest] + _dots(self.gradients.take(nearest, axis=0), steps)
        ceiling += squares / 3 + 0.5
        if len(self.curves.directions):
            # Nor may curves, whose sum need not be concave.
            ceiling = ceiling.clip(max=self.values.max() + _MOST_RISE)
        beyond = np.sqrt(squares) - _FREE_REACH - np.sqrt(2 * len(self.slope))
        return np.minimum(found, ceiling) - beyond.clip(min=0) ** 2 / 2

    def scaled(self, points: Array) -> Array:
        """Coordinates in which it varies alike in all directions, none of them stretched."""
        return points @ self.metric / np.linalg.norm(self.metric, axis=0).max()


def _dots(left: Array, right: Array) -> Array:
    """`np.vecdot`, at several times its speed on short rows."""
    return np.einsum("ij,ij->i", left, right)


def _process(
    nodes: Array, values: Array, slopes: Array, noise: Array, metric: Array, amplitude: float
) -> tuple[float, Array, Array]:
    """The log likelihood of a metric, the metric, and the weights that it gives."""
    (count, size), at = nodes.shape, nodes @ metric
    gaps = at[:, None] - at
    q = 1 / (1 + np.vecdot(gaps, gaps)[..., None] / 2)
    blocks = np.empty((count, count, size + 1, size + 1))
    blocks[..., 0, :1], blocks[..., 0, 1:], blocks[..., 1:, 0] = q, q * q * gaps, -q * q * gaps
    blocks[..., 1:, 1:] = (q * q)[..., None] * (
        np.eye(size) - 2 * (q * gaps)[..., None] * gaps[..., None, :]
    )
    lengths = 1 / np.linalg.norm(metric, axis=0)
    data = np.c_[values, slopes @ metric * lengths**2].ravel()
    kernel = blocks.swapaxes(1, 2).reshape(len(data), -1)
    errors = np.outer(noise, np.r_[1, 3 * lengths]).ravel() / (amplitude * lengths.min())
    kernel[np.diag_indices(len(data))] += errors**2 + 1e-9
    lower = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)[0]
    weights = cho_solve((lower, True), data, check_finite=False)
    fit = -len(data) * np.log(data @ weights + 1e-300) / 2 - np.log(np.diag(lower)).sum()
    return fit + count * np.log(lengths).sum(), metric, weights.reshape(count, -1)
