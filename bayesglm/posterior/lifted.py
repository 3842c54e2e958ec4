"""A posterior over more coefficients than rows: a narrow one, plus the prior that data miss."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayesglm.arrays import Array
from bayesglm.linalg.columns import some_columns, squared
from bayesglm.linalg.matrix import Dense, Matrix, Ones
from bayesglm.posterior.base import Marginals, Posterior
from bayesglm.posterior.draws import DrawnMarginals, Draws
from bayesglm.posterior.large import LargePosterior
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.normals import NormalMixtures, Normals
from bayesglm.posterior.pinned import Pinned

_ROWS_PER_PIECE = 1024


@dataclass(frozen=True, eq=False)
class RowSpace:
    """How each of the mean's coefficient vectors follows from a shorter one.

    A vector of p coefficients is `loc + scale * (axes @ u + z)`, where z is orthogonal to the
    axes. Its short form is the columns `kept` as they are, then u. All other parameters follow
    the vectors in both forms.

    Attributes
    ----------
    loc, scale : ndarray
        The prior of each column; zero for those that are kept.
    axes : ndarray
        p x r orthonormal columns.
    kept : ndarray of int
    vectors : int
        How many coefficient vectors there are.
    """

    schema = "posterior.row_space"

    loc: Array
    scale: Array
    axes: Array
    kept: Array
    vectors: int

    @property
    def short_width(self) -> int:
        """The length of a vector's short form."""
        return len(self.kept) + self.axes.shape[1]

    @property
    def saved(self) -> int:
        """How many parameters fewer the short form has."""
        return self.vectors * (len(self.loc) - self.short_width)

    @property
    def stop(self) -> int:
        """Where the long vectors end."""
        return self.vectors * len(self.loc)

    def short_place(self, place: slice) -> slice:
        """The stretch of the short parameter vector that stands for one of the long."""
        if place.start >= self.stop:
            return slice(place.start - self.saved, place.stop - self.saved)
        first = place.start // len(self.loc) * self.short_width
        return slice(first, first + self.short_width)

    def short_matrix(self, matrix: Matrix) -> Dense:
        """Rows that act on one vector, as rows that act on its short form."""
        kept = some_columns(matrix, self.kept).to_array().T
        return Dense(np.vstack([kept, matrix.dot(self._steps.T)]))

    def short_rows(self, combinations: Array) -> Array:
        """Combinations of all long parameters, as combinations of the short ones."""
        *vectors, rest = self.split(combinations)
        return np.hstack([*(self.short_matrix(Dense(v.T)).to_array() for v in vectors), rest])

    def shorten(self, theta: Array) -> Array:
        """The short parameter vector that gives every row the same predictors."""
        *vectors, rest = self.split(theta)
        unit = np.where(self.scale > 0, self.scale, np.inf)
        short = [np.r_[each[self.kept], (each - self.loc) / unit @ self.axes] for each in vectors]
        return np.concatenate([*short, rest])

    def lengthen(self, short: Array) -> Array:
        """The long parameter vector with z = 0, or one for each row of a batch."""
        ends = self.short_width * np.arange(1, self.vectors + 1)
        *vectors, rest = np.split(short, ends, axis=-1)
        theta = np.empty((*short.shape[:-1], short.shape[-1] + self.saved))
        *targets, others = self.split(theta)
        others[...] = rest
        for target, each in zip(targets, vectors, strict=True):
            np.add(each[..., len(self.kept) :] @ self._steps.T, self.loc, out=target)
            target[..., self.kept] = each[..., : len(self.kept)]
        return theta

    def split(self, theta: Array) -> list[Array]:
        """Views of each long vector, then of the other parameters."""
        return np.split(theta, len(self.loc) * np.arange(1, self.vectors + 1), axis=-1)

    def unseen(self, matrix: Matrix, short: Dense) -> Array:
        """The variance that a standard z gives each row; `short` is its `short_matrix`."""
        whole = squared(matrix).dot(self.scale**2)
        rest = whole - (short.columns[len(self.kept) :] ** 2).sum(axis=0)
        # For a fitted row the two cancel, up to rounding.
        return np.where(rest > 1e-13 * whole, rest, 0.0)

    @cached_property
    def _steps(self) -> Array:
        return np.multiply(self.axes, self.scale[:, None], order="C")


@dataclass(frozen=True, eq=False)
class Lifted(LargePosterior):
    """`short` describes the short parameter vector; z is Normal, as the prior has it.

    The sd of z is one, or the exponential of the short parameter at `log_scale_at`.
    """

    schema = "posterior.lifted"

    short: Posterior
    space: RowSpace
    log_scale_at: int | None = None

    @cached_property
    def mean(self) -> Array:
        return self.space.lengthen(self.short.mean)

    @cached_property
    def variances(self) -> Array:
        space, covariance = self.space, self.short.covariance
        unseen = self._unseen_variance * (1 - np.vecdot(space.axes, space.axes)).clip(min=0)
        found = []
        for first in range(0, space.vectors * space.short_width, space.short_width):
            middle, last = first + len(space.kept), first + space.short_width
            seen = np.vecdot(space.axes @ covariance[middle:last, middle:last], space.axes)
            found.append(space.scale**2 * (seen + unseen))
            found[-1][space.kept] = np.diag(covariance)[first:middle]
        return np.concatenate([*found, np.diag(covariance)[space.stop - space.saved :]])

    def covariance_of(self, combinations: Array) -> Array:
        space = self.space
        total = self.short.covariance_of(space.short_rows(combinations))
        for vector in space.split(combinations)[:-1]:
            rest = self._orthogonal(vector * space.scale)
            total += self._unseen_variance * (rest @ rest.T)
        return total

    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        space = self.space
        one = space.short_matrix(left) if here.start < space.stop else left
        other = one if right is left else right
        if right is not left and there.start < space.stop:
            other = space.short_matrix(right)
        middle = self.short.covariance[space.short_place(here), space.short_place(there)]
        if isinstance(one, Ones):
            one = Dense(one.to_array().T)
        total = one.paired(middle, other)
        if here == there and here.start < space.stop:
            assert isinstance(one, Dense)
            total = total + self._unseen_variance * space.unseen(left, one)
        return total

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        if place.start >= self.space.stop:
            return self.short.marginals(matrix, self.space.short_place(place))
        return _InPieces(self, matrix, place)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        short = self.space.short_matrix(matrix)
        found = self.short.with_noise(short, self.space.short_place(place), size)
        return None if found is None else self._completed(found, matrix, short)

    def piece(self, matrix: Matrix, place: slice) -> Marginals:
        """`marginals` for rows that are few enough to hold at every node or draw."""
        short = self.space.short_matrix(matrix)
        found = self.short.marginals(short, self.space.short_place(place))
        return self._completed(found, matrix, short)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._with_z(self.short.sample(draws, rng), rng)

    def points(self, count: int) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        short, weights = self.short.points(self.affordable(count))
        if len(short) > (most := self.affordable(len(short))):
            short, weights = Draws(short, weights).sample(most, rng), np.full(most, 1 / most)
        return self._with_z(short, rng), weights

    def _with_z(self, short: Array, rng: np.random.Generator) -> Array:
        theta = self.space.lengthen(short)
        at = self.log_scale_at
        sd = np.ones((len(short), 1)) if at is None else np.exp(short[:, [at]])
        for vector in self.space.split(theta)[:-1]:
            for first in range(0, len(theta), 256):
                rows = slice(first, first + 256)
                z = self._orthogonal(rng.standard_normal(vector[rows].shape))
                vector[rows] += z * sd[rows] * self.space.scale
        return theta

    def _orthogonal(self, rows: Array) -> Array:
        return rows - rows @ self.space.axes @ self.space.axes.T

    def _completed(self, found: Marginals, matrix: Matrix, short: Dense) -> Marginals:
        """The distributions of some rows of the short form, with the share of z added."""
        added = self._scales[0][:, None] ** 2 * self.space.unseen(matrix, short)
        moved = matrix.dot(self.space.loc)
        if isinstance(found, Normals):
            return _widened(found, moved, added[0])
        if isinstance(found, NormalMixtures):
            return replace(found, parts=_widened(found.parts, moved, added))
        values, weights = found.nodes(40)
        # Steps of the golden ratio spread z evenly along any run of draws.
        z = ndtri((0.5 + np.arange(len(weights)) * (np.sqrt(5) - 1) / 2) % 1)
        return DrawnMarginals(values + moved + np.sqrt(added) * z[:, None], weights)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        """The sd of z at each of the short posterior's nodes or draws, and their weights."""
        posterior, at = self.short, self.log_scale_at
        if at is None:
            return np.ones(1), np.ones(1)
        if isinstance(posterior, Pinned):
            if at in posterior.positions:
                return np.exp(posterior.mean[[at]]), np.ones(1)
            at -= int((posterior.positions < at).sum())
            posterior = posterior.free
        if isinstance(posterior, Mixture):
            from_end = at - len(posterior.mean)
            return np.exp(posterior.nodes.values[:, from_end]), posterior.nodes.weights
        assert isinstance(posterior, Draws)
        return np.exp(posterior.values[:, at]), posterior.weights

    @property
    def _unseen_variance(self) -> float:
        scales, weights = self._scales
        return float(weights @ scales**2)


def _widened(normals: Normals, moved: Array, added: Array) -> Normals:
    spread = np.sqrt(normals.spread**2 + added)
    if normals.skewness is None:
        return Normals(normals.center + moved, spread)
    shrunk = normals.skewness * (normals.spread / np.maximum(spread, 1e-300)) ** 3
    return Normals(normals.center + moved, spread, shrunk)


@dataclass(frozen=True, eq=False)
class _InPieces(Marginals):
    """Moments from the short form's own; all else for a few rows at a time."""

    posterior: Lifted
    matrix: Matrix
    place: slice

    @cached_property
    def mean(self) -> Array:
        return self.matrix.dot(self.posterior.mean[self.place])

    @cached_property
    def sd(self) -> Array:
        parts = (self.matrix.take(rows) for rows in self._rows)
        found = [self.posterior.paired(part, self.place, part, self.place) for part in parts]
        return np.sqrt(np.concatenate(found).clip(min=0))

    def quantile(self, probabilities: Array) -> Array:
        return np.hstack([self._piece(rows).quantile(probabilities) for rows in self._rows])

    def cdf(self, values: Array) -> Array:
        values = np.broadcast_to(values, self.matrix.shape[:1])
        return np.concatenate([self._piece(rows).cdf(values[rows]) for rows in self._rows])

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self._whole.nodes(count)

    @property
    def _rows(self) -> list[slice]:
        starts = range(0, max(self.matrix.shape[0], 1), _ROWS_PER_PIECE)
        return [slice(first, first + _ROWS_PER_PIECE) for first in starts]

    @cached_property
    def _whole(self) -> Marginals:
        return self.posterior.piece(self.matrix, self.place)

    def _piece(self, rows: slice) -> Marginals:
        if self.matrix.shape[0] <= _ROWS_PER_PIECE:
            return self._whole
        return self.posterior.piece(self.matrix.take(rows), self.place)
