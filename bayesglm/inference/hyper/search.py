"""Maximise a function of a few hyperparameters that has values but no derivatives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.newton import Mode, climb

_SCAN = np.arange(-10.0, 11.0)
# In nats. A peak that falls by less over a factor of e has an sd of over 20 on the log scale.
_LEVEL = 1e-3


@dataclass(frozen=True, eq=False)
class Differenced:
    """A function of each row of a batch, differentiated by central differences of `steps`."""

    function: Callable[[Array], Array]
    steps: Array
    cost: float = 1.0

    def evaluate(self, theta: Array, order: int) -> tuple[Array, ...]:
        if order == 0:
            return (self.function(np.atleast_2d(theta)).reshape(theta.shape[:-1]),)
        axes = np.diag(self.steps)
        first, second = np.triu_indices(len(theta), 1)
        moves = np.vstack([axes, axes[first] + axes[second]])
        log_densities = self.function(theta + np.vstack([np.zeros(len(theta)), moves, -moves]))
        ahead, behind = (log_densities[1:] - log_densities[0]).reshape(2, -1)
        along, across = np.split(ahead + behind, [len(theta)])
        hessian = np.diag(along)
        hessian[first, second] = hessian[second, first] = (
            across - along[first] - along[second]
        ) / 2
        gradient = (ahead - behind)[: len(theta)] / (2 * self.steps)
        return log_densities[0], gradient, -hessian / np.outer(self.steps, self.steps)


def scan(function: Callable[[Array], Array], start: Array, units: Array) -> Array:
    """The best point of wide sweeps along each axis in turn.

    Newton's method alone would stall on the plateau where a scale is too small to matter.
    """
    for _ in range(2 if len(start) > 1 else 1):
        for axis in np.diag(units):
            points = start + np.outer(_SCAN, axis)
            start = points[np.argmax(function(points) - 1e-9 * np.abs(_SCAN))]
    return start


def peak(function: Callable[[Array], Array], start: Array, units: Array, tolerance: float) -> Mode:
    """The maximum near `start`; a tighter tolerance takes finer differences."""
    steps = units * (1e-3 if tolerance < 1e-6 else 2e-2)
    return climb(Differenced(function, steps), start, tolerance, most_steps=40)


def levels_off(function: Callable[[Array], Array], best: Array, units: Array) -> Array:
    """For each axis, whether the function is as high a unit away from `best`, on either side."""
    found = function(best + np.vstack([0 * units, np.diag(units), -np.diag(units)]))
    return (found[1:] > found[0] - _LEVEL).reshape(2, -1).any(axis=0)
