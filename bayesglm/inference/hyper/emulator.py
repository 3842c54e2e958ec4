"""A smooth stand-in for a costly function of a few hyperparameters, from its values and gradients.

It is a concave quadratic plus a Gaussian process (Morris, Mitchell and Ylvisaker 1993).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from bayesglm.arrays import Array

# In posterior sds, for one hyperparameter.
_LENGTH_SCALE = 2.2
_FREE_REACH = 2.5


@dataclass(frozen=True, eq=False)
class Axes:
    """Coordinates in which the evidence is smooth and of about unit width.

    The evidence levels off as a prior's scale goes to zero, so the log of a scale gives way to the
    scale itself below its value at `peak`.
    """

    peak: Array
    scales: Array
    whitening: Array

    def softened(self, hyper: Array) -> Array:
        """The coordinates before whitening, which have unit slope at the peak."""
        steps = hyper - self.peak
        return np.where(self.scales, 2 * (np.logaddexp(0, steps) - np.log(2)), steps)

    def at(self, hyper: Array) -> Array:
        """The coordinates of each row."""
        return self.softened(hyper) @ self.whitening

    def gradients(self, hyper: Array, gradients: Array) -> Array:
        """Gradients in the hyperparameters, as gradients in the coordinates."""
        slopes = np.where(self.scales, 2 * expit(hyper - self.peak), 1.0)
        return np.linalg.solve(self.whitening, (gradients / slopes).T).T


@dataclass(frozen=True, eq=False)
class Emulator:
    """A function of whitened coordinates that has given values and gradients at some nodes."""

    nodes: Array
    level: float
    slope: Array
    curvature: Array
    weights: Array

    @classmethod
    def through(cls, nodes: Array, values: Array, gradients: Array, depths: Array) -> Emulator:
        """Nodes that lie `depths` nats down in the tails are followed less closely."""
        count, size = nodes.shape
        noise = 1e-3 * np.exp(depths.clip(0, 30) / 2.5)
        trust = np.exp(-depths.clip(0, 30) / 4)
        # The trend's curvature comes from regressing the gradients on the nodes.
        design = np.c_[np.ones(count), nodes] * trust[:, None]
        fitted = np.linalg.lstsq(design, gradients * trust[:, None])[0][1:]
        bends, turns = np.linalg.eigh(-(fitted + fitted.T) / 2)
        curvature = (turns * bends.clip(min=0)) @ turns.T
        slope = np.average(gradients + nodes @ curvature, 0, trust**2)
        values = values - np.vecdot(slope - nodes @ curvature / 2, nodes)
        level = np.average(values, 0, trust**2)
        residuals = np.c_[values - level, gradients - slope + nodes @ curvature]
        amplitude = 3 * np.sqrt(np.average((residuals**2).mean(axis=1), 0, trust**2)) + 1e-3

        gaps = (nodes[:, None] - nodes) / (length := _length(size))
        blocks = np.empty((count, count, size + 1, size + 1))
        blocks[..., 0, 0], blocks[..., 0, 1:], blocks[..., 1:, 0] = 1, gaps / length, -gaps / length
        blocks[..., 1:, 1:] = (np.eye(size) - gaps[..., None] * gaps[..., None, :]) / length**2
        blocks *= np.exp(-np.vecdot(gaps, gaps) / 2)[..., None, None]
        kernel = blocks.swapaxes(1, 2).reshape(residuals.size, -1)
        errors = np.outer(noise, np.r_[1, np.full(size, 5)]).ravel() / amplitude
        weights = solve(kernel + np.diag(errors**2 + 1e-10), residuals.ravel(), assume_a="pos")
        return cls(nodes, float(level), slope, curvature, weights.reshape(count, -1))

    def at(self, points: Array) -> Array:
        """The value at each row; it falls away far beyond the nodes, where nothing is known."""
        squares = self.squared_distances(points)
        length, on_slopes = _length(len(self.slope)) ** 2, self.weights[:, 1:]
        factors = (
            self.weights[:, 0] + (points @ on_slopes.T - np.vecdot(self.nodes, on_slopes)) / length
        )
        found = self.level + np.vecdot(self.slope - points @ self.curvature / 2, points)
        found += np.vecdot(np.exp(squares / (-2 * length)), factors)
        free = _FREE_REACH + np.sqrt(2 * len(self.slope))
        return found - (np.sqrt(squares.min(axis=1)) - free).clip(min=0) ** 2 / 2

    def squared_distances(self, points: Array) -> Array:
        """From each row to each node."""
        squares = np.vecdot(points, points)[:, None] + np.vecdot(self.nodes, self.nodes)
        return (squares - 2 * points @ self.nodes.T).clip(min=0)


def interpolate(nodes: Array, points: Array, values: Array) -> Array:
    """A plane plus a Gaussian process through values at the nodes, at each of the points."""

    def kernel(left: Array) -> Array:
        products = left @ nodes.T
        squares = np.vecdot(left, left)[:, None] + np.vecdot(nodes, nodes) - 2 * products
        return 100 + products + np.exp(squares / (-2 * _length(nodes.shape[1]) ** 2))

    if not values.any():
        return np.zeros(len(points))
    return kernel(points) @ np.linalg.solve(kernel(nodes) + 1e-3 * np.eye(len(nodes)), values)


def _length(size: int) -> float:
    return float(_LENGTH_SCALE * size**0.3)
