"""Reduce the rows of a linear Gaussian model to one small triangular factor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Rows
from bayesglm.linalg.levels import as_array

# A Gram matrix loses twice the digits that a QR factor does.
_SMALLEST_SAFE_PIVOT = 1e-3
_MOST_QR_WORK = 2e10
# A square table of this side takes 1.3 MB.
_WIDEST_DENSE = 400
# An intercept is the total of a group term's columns. This share of their squares tells them apart.
_JITTER = 1e-11


@dataclass(frozen=True, eq=False)
class LinearData:
    """All that the likelihood needs: |X w - y|^2 = |design (w - origin) - response|^2.

    Attributes
    ----------
    origin, design, response : ndarray
        `design` is sparse once it is `compact`.
    count : float
        The number of observations.
    constant : float
        The log likelihood's terms in neither the coefficients nor sigma.
    rounding : float
        The size of residual that rounding the response would explain.
    """

    origin: Array
    design: Any
    response: Array
    count: float
    constant: float
    rounding: float

    def about(self, origin: Array) -> LinearData:
        """The same data, with the coefficients measured from another origin."""
        response = self.response - self.design @ (origin - self.origin)
        return replace(self, origin=origin, design=as_array(self.design), response=response)

    def compact(self) -> LinearData:
        """With a sparse `design`, if it is wide and most pairs of its columns share no row.

        Eliminating the sparsest columns first keeps their zeros (Tinney and Walker 1967).
        """
        if len(self.origin) <= _WIDEST_DENSE:
            return self
        joined = np.c_[self.design, self.response]
        norms = np.linalg.norm(joined, axis=0) + 1e-300
        products = (joined / norms).T @ (joined / norms)
        products[np.abs(products) < _JITTER / len(norms)] = 0
        if np.count_nonzero(products) > products.size / 4:
            return self
        order = np.argsort(np.count_nonzero(products, axis=0), kind="stable")
        lower = np.linalg.cholesky(products[np.ix_(order, order)] + _JITTER * np.eye(len(norms)))
        joined = lower[order.argsort()].T * norms
        return replace(self, design=sparse.csr_array(joined[:, :-1]), response=joined[:, -1])


@dataclass(frozen=True, eq=False)
class ReducedRows(Rows):
    """Rows that come with their reduction, so that `reduce_rows` need not read them."""

    # Not an argument, so that a copy with other observations starts without it.
    reduced: LinearData | None = field(default=None, init=False)

    @classmethod
    def of(cls, rows: Rows, batches: Sequence[Rows], origin: Array) -> ReducedRows:
        """`rows`, which are those of the `batches` one after another."""
        new = cls(rows.designs, rows.centers, rows.observed)
        object.__setattr__(new, "reduced", pooled([reduce_rows(each, origin) for each in batches]))
        return new


def reduction_of(rows: Rows) -> LinearData | None:
    """The reduction that some rows come with, if any."""
    return rows.reduced if isinstance(rows, ReducedRows) else None


def pooled(batches: Sequence[LinearData]) -> LinearData:
    """The reduction of all the rows of batches that share an origin."""
    factor = _triangle(np.vstack([np.c_[each.design, each.response] for each in batches]))
    count = sum(each.count for each in batches)
    constant = sum(each.constant for each in batches)
    rounding = np.sqrt(sum(each.count * each.rounding**2 for each in batches) / count)
    return LinearData(batches[0].origin, factor[:, :-1], factor[:, -1], count, constant, rounding)


def reduce_rows(rows: Rows, origin: Array) -> LinearData:
    """One pass over the rows, or two where the columns are almost collinear."""
    if reduced := reduction_of(rows):
        return reduced.about(origin)

    def weighted(block: Block) -> tuple[Array, Array]:
        observed = block.observed
        residual = observed.y - block.matrices[0].dot(origin)
        if observed.offset is not None:
            residual = residual - observed.offset
        return residual, observed.weights(block.n_rows)

    def sums(block: Block) -> tuple[Array | float, ...]:
        residual, weights = weighted(block)
        y, size, frequency = block.observed.y, block.observed.size, block.observed.frequency
        counts = np.ones(block.n_rows) if frequency is None else frequency
        matrix, pulled = block.matrices[0], weights * residual
        log_size = 0.0 if size is None else counts @ np.log(size)
        products = matrix.gram(weights), matrix.pullback(pulled), pulled @ residual
        return *products, counts.sum(), log_size, (weights * y) @ y

    def triangle(block: Block) -> Array:
        residual, weights = weighted(block)
        joined = np.column_stack([block.matrices[0].to_array(), residual])
        return _triangle(joined * np.sqrt(weights)[:, None])

    gram, cross, square, count, log_size, magnitude = rows.sum(sums)
    factor, safe = _root(np.block([[gram, cross[:, None]], [cross, square]]))
    if not safe and rows.n_rows * len(origin) ** 2 <= _MOST_QR_WORK:
        factors = rows.each_part(lambda part, _: _triangle(np.vstack(part.map(triangle))))
        factor = _triangle(np.vstack(list(factors)))
    constant = (log_size - count * np.log(2 * np.pi)) / 2
    rounding = 8 * np.finfo(float).eps * np.sqrt(magnitude / count)
    return LinearData(origin, factor[:, :-1], factor[:, -1], count, constant, rounding)


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _root(gram: Array) -> tuple[Array, bool]:
    """R with R'R = gram, and whether it kept enough digits."""
    norms = np.sqrt(np.diag(gram))
    units = np.where(norms > 0, norms, 1.0)
    correlation = gram / units / units[:, None]
    try:
        upper = np.linalg.cholesky(correlation).T
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(correlation)
        return (axes * np.sqrt(variances.clip(min=0))).T * norms, False
    return upper * norms, bool(np.diag(upper).min() > _SMALLEST_SAFE_PIVOT)
