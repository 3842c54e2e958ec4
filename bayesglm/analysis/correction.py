"""The error of a quick summary of rows, learned from some of them and predicted for the others.

It is a smooth function of a row, so a Gaussian process follows it (Rasmussen and Williams 2006).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from bayesglm.analysis.predictive_model import MOST_COLUMNS, PredictiveModel
from bayesglm.analysis.skews import Skews
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.linalg.interpolation import squared_distances
from bayesglm.linalg.matrix import Matrix

# The kernel's lengths and the noise's variances that are tried; less would strain single precision.
_LENGTHS, _NUGGETS = (1.0, 2.0, 4.0, 8.0), 10.0 ** np.arange(-5, 1)
# More centres seldom change the best kernel, and trying all would cost more than the rows do.
_MOST_TUNED = 300
_CACHED_VALUES = 2**19
# A limit that lies so many more sds out has reached the end of its range, as a ridge's does.
_FARTHEST = 4.0
# A far tail can put a mean's error well past this, which would then ripple into near rows'.
_LARGE = 1.0
# Rows whose skewness differs by 2/3 are then as far apart as those of opposite directions.
_PER_SKEWNESS = 3.0


class Rough(NamedTuple):
    """A quick summary of some rows' means, each with classes on a further axis if there are any.

    Attributes
    ----------
    figures : ndarray
        The mean, and perhaps the sd and the limits, along the first axis.
    center, spread : ndarray
        The mean and the sd on the link's scale.
    shape : ndarray
        Whatever else bears on the figures' error, along the first axis.
    """

    figures: Array
    center: Array
    spread: Array
    shape: Array

    @property
    def traits(self) -> Array:
        """All that is known of each row's posterior, with a column for each row."""
        found = np.concatenate([[self.center, np.log(self.spread)], self.shape])
        return found.reshape(-1, found.shape[-1])

    @property
    def width(self) -> Array:
        """Each row's largest spread."""
        return np.atleast_2d(self.spread).max(axis=0)

    def take(self, rows: Array) -> Rough:
        """Some of the rows."""
        return Rough(*(each[..., rows] for each in self))

    def errors(self, exact: Array, link: Callable[[Array], Array]) -> Array:
        """How far the figures fall short: the sd in logs, the others on the link's scale."""
        found = link(exact) - link(self.figures)
        found[1:2] = np.log(exact[1:2] / self.figures[1:2])
        found /= self._units
        found[0] = np.arcsinh(found[0] / _LARGE) * _LARGE
        found[2:3], found[3:] = found[2:3].clip(min=-_FARTHEST), found[3:].clip(max=_FARTHEST)
        return found

    def less(self, errors: Array, link: Callable, inverse: Callable[[Array], Array]) -> Array:
        """The figures without their `errors`."""
        found, others = errors * self._units, np.arange(len(errors)) != 1
        found[0] = np.sinh(errors[0] / _LARGE) * _LARGE * self.spread**2
        found[others] = inverse(link(self.figures[others]) + found[others])
        found[1:2] = self.figures[1:2] * np.exp(found[1:2])
        return found

    @property
    def _units(self) -> Array:
        """The order at which each error vanishes with the spread."""
        return np.stack([self.spread**2, *[self.spread] * (len(self.figures) - 1)])


@dataclass(frozen=True, eq=False)
class RowSpace:
    """Coordinates in which near rows have a like posterior.

    They are a row's traits, and its direction among the whitened coefficients: among the common
    ones, with its skewness, if there are `skews`, or else by `root` if they are few,
    unless the traits give classes their shapes. `others` are the roots of any further designs.
    """

    low: Array
    span: Array
    skews: Skews | None
    root: Array | None
    others: tuple[tuple[int, Array], ...] = ()

    @classmethod
    def of(cls, rough: Rough, source: PredictiveModel, skews: Skews | None) -> RowSpace:
        """For rows like these. A trait's range is then that of a direction."""
        traits, root, read = rough.traits, None, source.read
        shaped = skews or (source.mixed_curves and source.family.has_classes)
        if not shaped and len(read) <= MOST_COLUMNS:
            root = np.zeros((len(read), source.layout.places[0].stop))
            root[:, read] = _root(source, read)
        span = (np.ptp(traits, axis=1) + 0.1) / 2
        return cls(traits.min(axis=1)[:, None], span[:, None], skews, root)

    def with_others(self, source: PredictiveModel) -> RowSpace:
        """With the directions in the other formulas that bear on the mean, such as a zero part."""
        layout, used = source.layout, source.estimand and source.estimand.expectation.uses_extras
        others = [
            (design, _root(source, np.r_[place]))
            for design, place in zip(layout.designs, layout.places, strict=True)
            if used and design and place.stop - place.start <= MOST_COLUMNS
        ]
        return replace(self, others=tuple(others))

    def at(self, rough: Rough, block: Block) -> Array:
        """The coordinates of some rows, a row each."""
        found = [(rough.traits - self.low) / self.span]
        if self.skews is not None:
            found.append(directions(self.skews, block.matrices[0]))
        for design, root in self.others if self.root is None else ((0, self.root), *self.others):
            whitened = block.matrices[design].dot(root)
            found.append(whitened / (np.linalg.norm(whitened, axis=0) + 1e-300))
        return np.vstack(found).T


def _root(source: PredictiveModel, at: Array) -> Array:
    """A square root of the covariance of some parameters."""
    chosen = 1.0 * (at[:, None] == np.arange(len(source.whole.mean)))
    values, axes = np.linalg.eigh(source.whole.covariance_of(chosen))
    return (axes * np.sqrt(values.clip(min=0))).T


def directions(skews: Skews, matrix: Matrix) -> Array:
    """Each row's direction and measures of its shape, as a column of coordinates."""
    units, shapes = skews.at(matrix)
    return np.vstack([units, _PER_SKEWNESS * shapes])


def of_all_sizes(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The largest row, some at random, and others whose ranks from the top are log-uniform."""
    total = len(sizes)
    ranks = np.r_[0, rng.integers(total, size=count // 3), total ** rng.random(count) - 1]
    return np.sort(np.argsort(-sizes)[np.unique(ranks.astype(int))])


def covering(
    points: Array, gaps: Array, chosen: Array, count: int, units: Array
) -> tuple[Array, Array]:
    """Up to `count` more points, each the farthest from those chosen (Gonzalez 1985).

    Each point's distance counts in its own `units`.
    `gaps` are the squared distances to any that were chosen earlier, and come back narrowed.
    """
    gaps = np.fmin(gaps, squared_distances(points[chosen], points).min(axis=0, initial=np.inf))
    squares, more = np.vecdot(points, points), list[int]()
    while len(more) < count and gaps.max() > 1e-9:
        more.append(at := int((gaps * units**2).argmax()))
        np.minimum(gaps, squares + squares[at] - 2 * (points @ points[at]), out=gaps)
    return np.array(more, int), gaps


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
