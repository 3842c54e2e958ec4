"""Marginals that are Normal curves, slightly skewed or not, and mixtures of them."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayesglm.arrays import Array, Selection
from bayesglm.caching import unlocked_property
from bayesglm.linalg.quadrature import normal_rule
from bayesglm.posterior.base import Marginals

_CACHED_VALUES = 2**15
# Newton's error is about the square of its last step, in sds.
_LAST_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class Normals(Marginals):
    """Normal curves or, given a skewness, shifted lognormal ones with the same mean and sd."""

    center: Array
    spread: Array
    skewness: Array | None = None

    @property
    def mean(self) -> Array:
        return self.center

    @property
    def sd(self) -> Array:
        return self.spread

    def quantile(self, probabilities: Array) -> Array:
        return self.at_scores(ndtri(probabilities))

    def cdf(self, values: Array) -> Array:
        return ndtr(self.scores(values)[0])

    def nodes(self, count: int) -> tuple[Array, Array]:
        scores, weights = normal_rule(count)
        return self.at_scores(scores), weights

    def take(self, chosen: Selection) -> Self:
        """Some of the quantities."""
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(self, **{k: v[..., chosen] for k, v in arrays.items() if v is not None})

    def at_scores(self, scores: Array) -> Array:
        """The values at each of some Normal scores, along a new first axis."""
        z = np.reshape(scores, (-1,) + (1,) * self.center.ndim)
        if self.skewness is None:
            return self.center + self.spread * z
        shape, unit = self._shape
        return self.center + np.expm1(shape * (z - shape / 2)) * (self.spread / unit)

    def scores(self, values: Array) -> tuple[Array, Array]:
        """The Normal score of each value, and its derivative."""
        spread = np.maximum(self.spread, 1e-150)
        z = (values - self.center) / spread
        if self.skewness is None:
            return z, 1 / spread
        shape, unit = self._shape
        growth = np.maximum(unit * z, 1e-15 - 1)
        return np.log1p(growth) / shape + shape / 2, unit / (shape * spread * (1 + growth))

    @unlocked_property
    def _shape(self) -> tuple[Array, Array]:
        """The signed sd of the lognormal's logarithm, and the lognormal's signed relative sd."""
        assert self.skewness is not None
        shape = np.copysign(np.maximum(np.abs(self.skewness) / 3, 1e-9), self.skewness)
        return shape, np.copysign(np.sqrt(np.expm1(shape**2)), shape)


@dataclass(frozen=True, eq=False)
class NormalMixtures(Marginals):
    """n mixtures with the same J weights; `parts` holds J x n curves.

    Only the first `moments` moments exist in the distribution that the mixture stands for.
    """

    weights: Array
    parts: Normals
    moments: int = 2

    @unlocked_property
    def mean(self) -> Array:
        return self.weights @ self.parts.center * (1.0 if self.moments >= 1 else np.nan)

    @unlocked_property
    def sd(self) -> Array:
        variance = self.weights @ (self.parts.spread**2 + (self.parts.center - self.mean) ** 2)
        return np.sqrt(variance) * (1.0 if self.moments >= 2 else np.nan)

    def take(self, chosen: Selection) -> NormalMixtures:
        """Some of the quantities."""
        return replace(self, parts=self.parts.take(chosen))

    def quantile(self, probabilities: Array) -> Array:
        wanted, count = ndtri(np.asarray(probabilities)), self.parts.center.shape[-1]
        found, step = np.empty((len(wanted), count)), max(_CACHED_VALUES // len(self.weights), 1)
        # Few quantities take all probabilities in one pass; many, one at a time, stay in cache.
        together = max(step // max(count, 1), 1)
        with np.errstate(all="ignore"):
            for first in range(0, count, step):
                some = self if count <= step else self.take(slice(first, first + step))
                for at in range(0, len(wanted), together):
                    scores = wanted[at : at + together]
                    found[at : at + together, first : first + step] = some._solve(scores)
        return found

    def _solve(self, wanted: Array) -> Array:
        """Newton's method on the Normal score, which is almost linear in the value."""
        weights, parts, count = self.weights, self.parts, self.parts.center.shape[-1]
        of_parts = parts.at_scores(wanted)
        low, high = of_parts.min(axis=1).ravel(), of_parts.max(axis=1).ravel()
        # The start is right to second order in the differences between the components.
        middle, spread = weights @ of_parts, weights @ parts.spread
        apart = of_parts - middle[:, None]
        shape = weights @ (apart * (wanted[:, None, None] * apart / 2 - parts.spread + spread))
        values = np.fmin(np.fmax((middle + shape / spread).ravel(), low), high)
        precision = np.tile(_LAST_STEP * parts.spread.min(axis=0), len(wanted))
        wanted, going = np.repeat(wanted, count), np.arange(len(values))
        parts = parts if len(values) == count else parts.take(going % count)
        for _ in range(200):
            at, goal = values[going], wanted[going]
            scores, slopes = parts.scores(at)
            found = ndtri(weights @ ndtr(scores))
            density = weights @ (np.exp(-0.5 * scores**2) * slopes)
            low, high = np.where(found <= goal, at, low), np.where(found >= goal, at, high)
            moved = at + (goal - found) * np.exp(-0.5 * found**2) / density
            inside = (moved >= low) & (moved <= high)
            values[going] = moved = np.where(inside, moved, (low + high) / 2)
            near = inside & (abs(goal - found) < _LAST_STEP)
            left = abs(moved - at) > precision[going] * np.where(near, 1, 1e-3) + 1e-15 * abs(at)
            if not left.any():
                break
            if not left.all():
                going, low, high, parts = going[left], low[left], high[left], parts.take(left)
        return values.reshape(-1, count)

    def cdf(self, values: Array) -> Array:
        return self.weights @ self.parts.cdf(values)

    def nodes(self, count: int) -> tuple[Array, Array]:
        values, weights = self.parts.nodes(count)
        return values.reshape(-1, values.shape[-1]), np.outer(weights, self.weights).ravel()
