"""A coordinate in which a log scale's long lower tail is as short as a Normal one.

Toward zero the evidence levels off, so the log has an exponential tail. A mixture can follow a few
such tails, but not every corner of many. Below its median each is therefore sampled as a Normal
score (Parno and Marzouk 2018). Above, where the scale's own moments are decided, it stays the log.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from bayesglm.arrays import Array

# Where the density is read, in sds at the peak, down to a millionth of the scale there.
_STEPS, _LOWEST_STEP = np.sinh(np.linspace(-5.3, 2.5, 80)), -14.0
_SCORES = np.linspace(-4, 0, 17)
# The outermost pieces reach further than any point.
_FAR = 1e3


@dataclass(frozen=True, eq=False)
class Squeeze:
    """The log scale at `position` is linear between its `values` at some `knots`."""

    position: int
    knots: Array
    values: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], peak: Array, at: int, sd: float) -> Squeeze:
        """From the density along a line through its peak."""
        steps = np.unique((sd * _STEPS).clip(min=_LOWEST_STEP))
        logs = log_density(peak + np.outer(steps, np.arange(len(peak)) == at))
        heights = np.exp(logs - logs.max()).clip(min=1e-30)
        below = (np.diff(steps) * (heights[1:] + heights[:-1])).cumsum()
        found = np.interp(log_ndtr(np.r_[_SCORES, 1]), np.log(below / below[-1]), steps[1:])
        median, unit = peak[at] + found[-2], found[-1] - found[-2]
        runs = unit * np.diff(_SCORES)
        # Off this line the tail may be longer, so no piece is drawn in.
        slopes = (np.diff(found[:-1]) / runs).clip(min=1)
        runs, slopes = np.r_[_FAR, runs], np.r_[slopes[0], slopes]
        falls = (np.r_[each[::-1].cumsum()[::-1], 0, -_FAR] for each in (runs, runs * slopes))
        return cls(at, *(median - each for each in falls))

    def squeezed(self, hyper: Array) -> Array:
        """The coordinate of each row."""
        return np.interp(hyper[:, self.position], self.values, self.knots)

    def stretched(self, points: Array) -> Array:
        """The inverse of `squeezed`."""
        return np.interp(points[:, self.position], self.knots, self.values)

    def log_slope(self, points: Array) -> Array:
        """That of `stretched`."""
        slopes = np.diff(self.values) / np.diff(self.knots)
        return np.log(slopes)[np.searchsorted(self.knots[1:-1], points[:, self.position])]
