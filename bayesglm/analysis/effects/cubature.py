"""The weighted points that stand for a posterior in effects, and the summary of values at them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.analysis.parameters import COLUMNS
from bayesglm.arrays import Array
from bayesglm.fitting.fit import FittedModel
from bayesglm.posterior.draws import OUTSIDE, DrawnMarginals, Draws

_DELTA_METHOD = 1e-3
# Past this many parameters the points are drawn a batch at a time, of about 64 MB.
_MOST_HELD, _BATCH_VALUES = 8192, 2**23
# Three standard errors of a mean, an sd or a 95% limit then fit within the fit's tolerances.
ENOUGH_DRAWS = 4096
# Past so many values, some seconds' worth, fewer draws are made, and a note gives their error.
_MOST_VALUES, _FEWEST_DRAWS = 2**27, 1024


@dataclass(frozen=True, eq=False)
class Cubature:
    """Weighted parameter vectors.

    For a maximum-likelihood fit they are drawn in towards the estimate by `shrink`, and `restore`
    spreads an effect's values out again, which is the delta method.
    """

    points: Array
    weights: Array
    shrink: float = 1.0

    @classmethod
    def batches(cls, results: FittedModel, count: int) -> Iterator[Cubature]:
        """The points that stand for a fit: all at once, unless they would fill the memory."""
        posterior = results.fit.posterior
        step = int(2 ** np.log2(max(_BATCH_VALUES / len(posterior.mean), 8)).round())
        rng, draws = np.random.default_rng(0), streamed_draws(results)
        for _ in range(max(draws // step, 1)):
            if draws:
                points, weights = posterior.sample(step, rng), np.full(step, 1 / step)
            else:
                points, weights = posterior.points(count)
            if results.fit.maximum_likelihood:
                center = posterior.mean if draws else weights @ points
                yield cls(center + _DELTA_METHOD * (points - center), weights, _DELTA_METHOD)
            else:
                yield cls(points[weights > 0], weights[weights > 0])

    @classmethod
    def joined(cls, batches: Sequence[Cubature]) -> Cubature:
        """The weights of several batches, without their points."""
        weights = np.concatenate([each.weights for each in batches]) / len(batches)
        return cls(np.empty((len(weights), 0)), weights, batches[0].shrink)

    def thinned(self, count: int) -> Cubature:
        """With at most `count` of its points."""
        if len(self.weights) <= count:
            return self
        few = Draws(self.points, self.weights).resampled(count, np.random.default_rng(0))
        return replace(self, points=few.values, weights=few.weights)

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


def streamed_draws(results: FittedModel) -> int:
    """How many random draws stand for a fit whose points are too large to hold; else zero."""
    posterior = results.fit.posterior
    if (size := len(posterior.mean)) <= _MOST_HELD or isinstance(posterior, Draws):
        return 0
    return int(np.clip(2 ** np.log2(_MOST_VALUES / size).round(), _FEWEST_DRAWS, ENOUGH_DRAWS))


def describe(values: Array, weights: Array, alpha: float, null: float = 0.0) -> Array:
    """The `COLUMNS` of one quantity; NaN unless it has a value nearly everywhere."""
    valid = np.isfinite(values)
    if weights @ ~valid > OUTSIDE:
        return np.full(len(COLUMNS), np.nan)
    drawn = DrawnMarginals(values[valid, None], weights[valid] / weights[valid].sum())
    quantiles = drawn.quantile(np.array([0.5, alpha / 2, 1 - alpha / 2]))[:, 0]
    with np.errstate(over="ignore"):
        return np.r_[drawn.winsorised[:, 0], quantiles, 1 - drawn.cdf(np.array([null]))]
