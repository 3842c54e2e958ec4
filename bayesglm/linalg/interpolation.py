"""Smooth interpolation between a few scattered points, in coordinates of about unit spread."""

import numpy as np

from bayesglm.arrays import Array

# The distance over which a function departs from a plane.
_LENGTH = 3.5


def squared_distances(left: Array, right: Array) -> Array:
    """From each row of `left` to each row of `right`."""
    # One product gives all three terms, with no further pass over the table.
    rows = np.c_[left, np.einsum("ij,ij->i", left, left), np.ones(len(left))]
    return rows @ np.c_[-2 * right, np.ones(len(right)), np.vecdot(right, right)].T


def interpolate(nodes: Array, points: Array, values: Array) -> Array:
    """A plane plus a Gaussian process through values at the nodes, at each of the points."""

    def kernel(left: Array) -> Array:
        return 100 + left @ nodes.T + 1 / (1 + squared_distances(left, nodes) / (2 * _LENGTH**2))

    return kernel(points) @ np.linalg.solve(kernel(nodes) + 1e-3 * np.eye(len(nodes)), values)
