"""Gaussian process regression (Rasmussen and Williams 2006), for smooth functions of a row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from bayesglm.arrays import Array
from bayesglm.linalg.interpolation import squared_distances

# The kernel's lengths and the noise's variances that are tried; less would strain single precision.
_LENGTHS, _NUGGETS = (1.0, 2.0, 4.0, 8.0), 10.0 ** np.arange(-5, 1)
# More centres seldom change the best kernel, and trying all would cost more than the rows do.
_MOST_TUNED = 300
_CACHED_VALUES = 2**19


class Kernel(NamedTuple):
    """A rational quadratic covariance, with the variance of a noise beside it."""

    length: float
    nugget: float

    @classmethod
    def tuned(cls, centres: Array, values: Array, noises: Array, stakes: Array | float) -> Kernel:
        """The one that best predicts each centre's values from the others'."""
        squares, values, misses = squared_distances(centres, centres), values / noises, {}
        for length in _LENGTHS:
            spectrum, axes = np.linalg.eigh(cls(length, 0.0).at(squares) / np.outer(noises, noises))
            for nugget in _NUGGETS:
                shrunk = axes / (spectrum + nugget)
                left_out = (values @ axes) @ shrunk.T / np.vecdot(shrunk, axes)
                misses[cls(length, nugget)] = (stakes * abs(left_out)).mean()
        return min(misses, key=misses.__getitem__)

    def at(self, squares: Array) -> Array:
        """The covariance at some squared distances."""
        return 1 / (1 + squares / (2 * self.length**2))


@dataclass(frozen=True, eq=False)
class Regression:
    """A Gaussian process's mean, for points within a squared `gap` of one of its `centres`.

    `left_out` is what it would give at each centre without that one's own values, and `spacing`
    is the squared distance from each to the nearest other.
    """

    centres: Array
    kernel: Kernel
    level: Array
    weights: Array
    gap: float
    left_out: Array
    spacing: Array

    @classmethod
    def of(
        cls,
        centres: Array,
        values: Array,
        noises: Array,
        gap: float,
        like: Regression | None,
        stakes: Array | float = 1.0,
    ) -> Regression:
        """For values with a centre on each of the last axis, `like` one for fewer of them.

        `noises` are the relative sds of each centre's values, for each entry of the first axis.
        `stakes` are what an error in each value costs.
        """
        shape, noises = values.shape, noises.repeat(values[0].size // len(centres), axis=0)
        values = values.reshape(noises.shape)
        level = np.average(values, axis=-1, weights=noises**-2, keepdims=True)
        apart, many = values - level, len(centres) > _MOST_TUNED
        stakes = np.broadcast_to(stakes, shape).reshape(noises.shape)
        kernel = (
            like.kernel
            if like and many
            else Kernel.tuned(centres, apart, noises.max(axis=0), stakes)
        )
        squares, weights, left_out = squared_distances(centres, centres), 0 * apart, 0 * apart
        for own in {each.tobytes(): each for each in noises}.values():
            alike, covariance = (noises == own).all(axis=1), kernel.at(squares)
            covariance[np.diag_indices_from(covariance)] += kernel.nugget * own**2
            root = dtrtri(cholesky(covariance.T, lower=True, overwrite_a=True), lower=True)[0]
            weights[alike] = apart[alike] @ root.T @ root
            left_out[alike] = values[alike] - weights[alike] / np.einsum("ij,ij->j", root, root)
        level, left_out = level.reshape(*shape[:-1], 1), left_out.reshape(shape)
        # Rows that were not surveyed leave a somewhat larger gap, even if all others are centres.
        np.fill_diagonal(squares, np.inf)
        spacing = squares.min(axis=0).clip(min=0)
        gap = max(gap, np.quantile(spacing, 0.9) if len(centres) > 1 else 0.0)
        return cls(centres, kernel, level, weights, 1.5 * gap + 1e-4, left_out, spacing)

    def at(self, points: Array) -> Array:
        """The values at some points, on the last axis; NaN too far from every centre."""
        return self.with_gaps(points)[0]

    def with_gaps(self, points: Array) -> tuple[Array, Array]:
        """The same, and each point's squared distance to the nearest centre."""
        square, step = 2 * self.kernel.length**2, _CACHED_VALUES // len(self.centres)
        own, weights = self.centres.astype(np.float32), self.weights.astype(np.float32)
        # One product gives the kernel's inverse.
        own = np.c_[-2 * own, np.vecdot(own, own) + square, np.ones(len(own), np.float32)] / square
        table = np.vstack([points.T, np.ones((2, len(points)))], dtype=np.float32)
        table[-1] = np.einsum("in,in->n", table[:-2], table[:-2])
        found, nearest = np.empty((len(weights), len(points))), np.empty(len(points))
        for some in (slice(at, at + step) for at in range(0, len(points), step)):
            inverse = own @ table[:, some]
            nearest[some] = inverse.min(axis=0)
            found[:, some] = weights @ np.divide(1, inverse, out=inverse)
        found[:, ~((gaps := (nearest - 1) * square) <= self.gap)] = np.nan
        return self.level + found.reshape(*self.level.shape[:-1], -1), gaps
