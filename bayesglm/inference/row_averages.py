"""Average each row's log density over the Gaussian spread of its own few predictors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Predictors
from bayesglm.linalg.quadrature import normal_rule

_MOST_FOR_PRODUCT_RULE = 3
_CACHED_VALUES = 2**16
# Rows that skew their own predictor less are left to the coefficients' directions.
_NEGLIGIBLE_SKEWNESS, _MOST_OUTLYING, _ALIKE = 0.004, 32, 0.9


def average_rows(
    jet_at: Callable[[list[Array], int], Jet],
    eta: list[Array],
    covariances: Array,
    resolution: int,
    smooth: bool,
) -> tuple[float, Array, Array, Array | None]:
    """The total value, and each row's first three derivatives, with rows on the last axis.

    Stein's (1981) identity gives one derivative more than the density supplies: the third from the
    second or, at a kink, the second from the first.
    """
    n_rows, count = covariances.shape[:2]
    nodes, weights = _rule(count, resolution if smooth else 8 * resolution, smooth)
    root, inverse = _roots(covariances)
    moved = [eta[a] + nodes @ root[a] for a in range(count)]
    jet = jet_at(moved, 2 if smooth else 1)
    shape = len(weights), n_rows
    value = weights @ jet.value.sum(axis=-1)
    slopes = _stacked(jet.gradient, shape)
    scored = (nodes * weights[:, None]).T
    if not smooth:
        hessians = np.einsum("akn,kbn->abn", scored @ slopes, inverse)
        return value, weights @ slopes, (hessians + hessians.swapaxes(0, 1)) / 2, None

    curvatures = _stacked([entry for row in jet.hessian for entry in row], shape)
    curvatures = curvatures.reshape(count, count, *shape)
    hessians = weights @ curvatures
    if count > _MOST_FOR_PRODUCT_RULE:
        # Nodes on the axes miss mixed fourth derivatives, which the Hessians do see.
        both = curvatures[:, :, 0] + hessians
        value = jet.value[0].sum() + np.einsum("abn,nab->", both, covariances) / 4
        along = (scored @ curvatures).reshape(-1, count, n_rows).transpose(2, 0, 1)
        third = np.ascontiguousarray(along) @ np.ascontiguousarray(inverse.transpose(2, 0, 1))
        return (
            value,
            weights @ slopes,
            hessians,
            np.moveaxis(third.reshape(-1, *[count] * 3), 0, -1),
        )
    third = np.einsum("abkn,kcn->abcn", scored @ curvatures, inverse)
    return value, weights @ slopes, hessians, third


@dataclass(frozen=True, eq=False)
class Cubic:
    """A tensor T of third derivatives in the parameters, held as K x K x K for each row.

    `variances` are those of each row's first predictor.
    """

    predictors: Predictors
    third: Array
    variances: Array

    @property
    def widest(self) -> float:
        """The largest sd of a first predictor, among the rows that have any weight."""
        return float(np.sqrt(self.variances[self.third[0, 0, 0] != 0].max(initial=0)))

    def outlying(self, covariance: Array) -> Array:
        """The first predictors of a few rows that skew them most, as combinations."""
        sizes = np.abs(self.third[0, 0, 0]) * self.variances * np.sqrt(np.abs(self.variances))
        rows = np.zeros((len(chosen := most_skewing(sizes)), len(covariance)))
        rows[:, self.predictors.places[0]] = self.predictors.matrices[0].take(chosen).to_array()
        return unlike(rows, covariance)

    def contract(self, left: Array, right: Array) -> Array:
        """T[left, right, .] for each pair of rows of `left` and `right`."""
        found = np.empty(left.shape)
        for batch in self._batches(len(left)):
            first = self.predictors.along(left[batch])
            second = first if right is left else self.predictors.along(right[batch])
            found[batch] = self.predictors.pullback(self._per_row(first, second), left[batch].shape)
        return found

    def cubes(self, steps: Array) -> Array:
        """T[step, step, step] for each row of `steps`."""
        found = np.empty(len(steps))
        for batch in self._batches(len(steps)):
            moves = self.predictors.along(steps[batch])
            pairs = zip(self._per_row(moves, moves), moves, strict=True)
            found[batch] = sum((slope * move).sum(axis=-1) for slope, move in pairs)
        return found

    def _per_row(self, first: list[Array], second: list[Array]) -> list[Array]:
        count, n_rows = self.third.shape[2:]
        if count == 1:
            return [self.third[0, 0, 0] * first[0] * second[0]]
        shape = len(first[0]), n_rows
        left = np.ascontiguousarray(_stacked(first, shape).T)
        right = left if second is first else np.ascontiguousarray(_stacked(second, shape).T)
        found = np.empty((count, *shape))
        step = max(_CACHED_VALUES // (shape[0] * count * count), 1)
        for rows in (slice(at, at + step) for at in range(0, n_rows, step)):
            once = (left[rows] @ self._by_row[rows]).reshape(-1, shape[0], count, count)
            found[..., rows] = np.einsum("nrab,nrb->nra", once, right[rows]).T
        return list(found)

    @cached_property
    def _by_row(self) -> Array:
        count, n_rows = self.third.shape[2:]
        return np.ascontiguousarray(self.third.reshape(count, -1, n_rows).transpose(2, 0, 1))

    def _batches(self, total: int) -> list[slice]:
        size = max(40_000 // self.predictors.n_rows, 16)
        return [slice(first, first + size) for first in range(0, total, size)]


def most_skewing(sizes: Array) -> Array:
    """The rows that add most to their own predictor's skewness, largest first."""
    rows = np.flatnonzero(sizes > _NEGLIGIBLE_SKEWNESS)
    return rows[np.argsort(-sizes[rows], kind="stable")[: 8 * _MOST_OUTLYING]]


def unlike(combinations: Array, covariance: Array, given: int = 0) -> Array:
    """Those after the first `given` that are not much like any before, with unit variance.

    A coefficient's skewness says little of that at the edge of a curve, or in a corner of the data.
    """
    loadings = combinations @ covariance
    sd = np.sqrt(np.vecdot(loadings, combinations))[:, None] + 1e-150
    units = combinations / sd
    apart = np.abs(loadings / sd @ units.T) <= _ALIKE
    free = apart[:given].all(axis=0) & (sd[:, 0] > 1e-100)
    kept: list[int] = []
    while len(free) and free[at := int(free.argmax())] and len(kept) < _MOST_OUTLYING:
        kept.append(at)
        free &= apart[at]
    return units[kept]


@lru_cache
def _rule(count: int, resolution: int, smooth: bool) -> tuple[Array, Array]:
    """Nodes and weights for `count` independent standard Normals."""
    if count > _MOST_FOR_PRODUCT_RULE:
        axes = np.sqrt(3) * np.eye(count)
        weights = np.r_[1 - count / 3, np.full(2 * count, 1 / 6)]
        return np.vstack([np.zeros(count), axes, -axes]), weights
    # Only the first predictor, the mean's, can have a kink.
    others = max(3, resolution - count + 1) if smooth else 5
    rules = [normal_rule(others if smooth else resolution + 1)] + [normal_rule(others)] * (
        count - 1
    )
    nodes = np.meshgrid(*(rule[0] for rule in rules), indexing="ij")
    weights = reduce(np.multiply.outer, (rule[1] for rule in rules))
    return np.column_stack([axis.ravel() for axis in nodes]), weights.ravel()


def _roots(covariances: Array) -> tuple[Array, Array]:
    """Each row's Cholesky factor and its inverse, as K x K x n."""
    sd = np.sqrt(np.maximum(np.einsum("naa->an", covariances), 1e-200))
    if len(sd) == 1:
        return sd[None], 1 / sd[None]
    correlation = covariances.transpose(1, 2, 0) / sd / sd[:, None]
    lower, inverse = np.zeros((2, *correlation.shape))
    for a in range(len(sd)):
        column = correlation[a:, a] - np.einsum("bkn,kn->bn", lower[a:, :a], lower[a, :a])
        # Predictors may be perfectly correlated, or by rounding even more than that.
        pivot = np.sqrt(np.maximum(column[0], 1e-6))
        lower[a, a], lower[a + 1 :, a] = pivot, (column[1:] / pivot).clip(-1, 1)
        inverse[a, :a] = np.einsum("kn,kbn->bn", lower[a, :a], inverse[:a, :a]) / -pivot
        inverse[a, a] = 1 / pivot
    return lower * sd[:, None], inverse / sd


def _stacked(arrays: Sequence[Any], shape: tuple[int, ...]) -> Array:
    stack = np.empty((len(arrays), *shape))
    for layer, array in zip(stack, arrays, strict=True):
        layer[...] = array
    return stack
