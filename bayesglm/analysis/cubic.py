"""Third moments of some draws as cubic forms, which give any linear combination's for a few flops.

Single precision halves their cost, and is enough once the draws are whitened.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from bayesglm.arrays import Array

# The products of so many rows' pairs of columns stay in the processor's cache.
_CACHED_ROWS = 4096


def whitened(values: Array) -> Array:
    """Uncorrelated columns of unit variance that span some centred ones.

    Unless those are collinear, these are the nearest to them (Kessy, Lewin and Strimmer 2018).
    """
    sd = values.std(axis=0)
    values = values[:, sd > 0] / sd[sd > 0]
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    root = axes[:, (kept := variances > 1e-12)] / np.sqrt(variances[kept])
    return values @ (root @ axes.T if kept.all() else root)


def third_moments(values: Array) -> Array:
    """The means of the columns' triple products, each under the least of its three indices."""
    size, values = values.shape[1], values.astype(np.float32)
    found = np.zeros((size,) * 3, np.float32)
    for at in range(size):
        later, own = values[:, at:], found[at, at:, at:]
        own += (later.T * later[:, 0]) @ later * (3 / len(values))
        # A product that repeats the least index has fewer orders.
        own[0, 1:] /= 2
        own[1:, 0] /= 2
        own[0, 0] /= 3
    return found


def cubic_form(third: Array, units: Array) -> Array:
    """The third moment of the combination in each column of `units`, in single precision."""
    total = np.zeros(units.shape[1])
    for at, own in enumerate(third):
        total += units[at] * np.einsum("in,in->n", own[at:, at:] @ units[at:], units[at:])
    return total


@dataclass(frozen=True, eq=False)
class ProductForm:
    """The third moment of g'Bx for a random matrix B, where each x comes with several g.

    Attributes
    ----------
    left, right : ndarray
        What turns g and x into coordinates in which B is about white.
    terms : ndarray
        The coefficient of each cubic monomial in the first, times each in the second.
    """

    left: Array
    right: Array
    terms: Array

    @classmethod
    def of(cls, draws: Array) -> ProductForm:
        """From centred draws of B, along the first axis."""
        loadings = []
        for _ in range(2):
            z = whitened(flat := draws.reshape(-1, draws.shape[2]))
            loadings.append(z.T @ flat / len(z))
            draws = z.reshape(len(draws), -1, z.shape[1]).mT
        sizes = draws.shape[1:]
        third = third_moments(draws.reshape(len(draws), -1)).reshape(sizes * 3)
        first, second = map(_monomials, sizes)
        terms = np.zeros((first.max() + 1, second.max() + 1), np.float32)
        np.add.at(terms, (first[:, None, :, None, :, None], second[:, None, :, None]), third)
        return cls(loadings[1], loadings[0], terms)

    def at(self, g: Array, x: Array) -> Array:
        """For k x K x n values of g and p x n values of x, which `right` has turned already."""
        g, x = (self.left.astype(g.dtype) @ g).swapaxes(0, 1), x.astype(np.float32)
        starts = range(0, x.shape[1], _CACHED_ROWS)
        slopes = np.hstack([self._slopes(x[:, at : at + _CACHED_ROWS]) for at in starts])
        triples = combinations_with_replacement(g, 3)
        return np.einsum("tkn,tn->kn", [a * b * c for a, b, c in triples], slopes)

    def _slopes(self, x: Array) -> Array:
        """The coefficient of each cubic monomial in g."""
        pairs, done = _pairs(x), 0
        slopes = np.zeros((len(self.terms), x.shape[1]), np.float32)
        for at, value in enumerate(x):
            slopes += value * (self.terms[:, done : (done := done + len(pairs))] @ pairs)
            pairs = pairs[len(x) - at :]
        return slopes


def _pairs(values: Array) -> Array:
    found, done = np.empty((len(values) * (len(values) + 1) // 2, values.shape[1]), np.float32), 0
    for at, value in enumerate(values):
        np.multiply(value, values[at:], out=found[done : (done := done + len(values) - at)])
    return found


def _monomials(size: int) -> Array:
    """For each three indices, the rank of their product among the cubic monomials."""
    least_first = np.sort(np.indices((size,) * 3), axis=0)
    return np.unique(np.ravel_multi_index(least_first, (size,) * 3), return_inverse=True)[1]
