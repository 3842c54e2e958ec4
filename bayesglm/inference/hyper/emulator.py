"""A smooth stand-in for a costly function of a few hyperparameters, from its values and gradients.

It is a quadratic, any curves, and a Gaussian process (Morris, Mitchell and Ylvisaker 1993).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bayesglm.arrays import Array
from bayesglm.inference.hyper.additive import Additive
from bayesglm.linalg.interpolation import squared_distances

# The kernel's candidate lengths in posterior sds, and the size of system up to which all are tried.
_LENGTHS, _MOST_COMPARED = (1.8, 3.5, 7.0), 400
# The process solves a dense system with a row for each value and derivative.
MOST_EQUATIONS = 2000
_LEAST_SHARE = 0.01
_FREE_REACH, _MOST_RISE = 2.5, 3.0
_CACHED_VALUES = 2**15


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
