"""The points at which an effect is evaluated, and the summary of its values there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.forecast import OUTSIDE
from bayesglm.analysis.intervals import COLUMNS
from bayesglm.arrays import Array
from bayesglm.posterior.draws import DrawnMarginals

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel

_POINTS = 4096
_DELTA_METHOD = 1e-3


@dataclass(frozen=True, eq=False)
class Cloud:
    """Weighted parameter vectors.

    For a maximum-likelihood fit they are drawn in towards the estimate by `shrink`, and `restore`
    spreads an effect's values out again, which is the delta method.
    """

    points: Array
    weights: Array
    shrink: float = 1.0

    @classmethod
    def of(cls, results: FittedModel) -> Cloud:
        """The points that stand for a fit."""
        points, weights = results.fit.posterior.points(_POINTS)
        if not results.estimates.maximum_likelihood:
            return cls(points[weights > 0], weights[weights > 0])
        center = weights @ points
        return cls(center + _DELTA_METHOD * (points - center), weights, _DELTA_METHOD)

    @property
    def center(self) -> Array:
        """The mean of the points."""
        return self.weights @ self.points

    def restore(self, values: Array) -> Array:
        """The distribution of effects, from their values at the points (on the last axis)."""
        if self.shrink == 1:
            return values
        center = (values @ self.weights)[..., None]
        return center + (values - center) / self.shrink


def describe(values: Array, weights: Array, alpha: float, null: float = 0.0) -> Array:
    """The `COLUMNS` of one quantity; NaN unless it has a value nearly everywhere."""
    valid = np.isfinite(values)
    if weights @ ~valid > OUTSIDE:
        return np.full(len(COLUMNS), np.nan)
    drawn = DrawnMarginals(values[valid, None], weights[valid] / weights[valid].sum())
    quantiles = drawn.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))[:, 0]
    with np.errstate(over="ignore"):
        return np.r_[drawn.mean, drawn.sd, quantiles, 1 - drawn.cdf(np.array([null]))]
