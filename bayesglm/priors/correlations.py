"""The LKJ prior, and correlation matrices as functions of unbounded numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from bayesglm.arrays import Array
from bayesglm.priors.base import Prior
from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.unknown import Derived, Unknown

# Past this, tanh is within rounding of one, and a precision would be singular.
LARGEST_ATANH = 12.0


@dataclass(frozen=True)
class LKJ(Prior):
    """A prior for correlations, whose density is proportional to det(R) ** (eta - 1).

    Write ``prior={"corr[g]": LKJ(1)}`` for the effects of the groups `g`, or
    ``prior={"rho[ar1(t)]": LKJ(1)}``. It is that of Lewandowski, Kurowicka and Joe (2009).

    Parameters
    ----------
    eta : float
        At 1 all correlation matrices are equally likely; larger values favour weak correlations.
    """

    eta: float = 2.0

    def __post_init__(self) -> None:
        self._require_number("eta", positive=True)

    def unknowns(self, name: str, labels: list[str], size: int) -> Iterator[Unknown]:
        """The atanh of each pair's partial correlation, given the variables before both.

        Under this prior those are independent, and each is a Beta stretched over (-1, 1).
        """
        pairs = combinations(range(size), 2)
        for at, (label, (first, second)) in enumerate(zip(labels, pairs, strict=True)):
            law = 0.0, 1.0, AtanhBetaDensity(self.eta + (size - 2 - first) / 2)
            derived = Derived(at, partial(_entry, size, first, second)) if first else None
            yield Unknown(
                name, self, law, np.zeros(1), False, (label,), correlation=size, derived=derived
            )

    def density(self, x: Array, size: int) -> Array:
        """The density of any one correlation among `size` variables."""
        shape, inside = self.eta - 1 + size / 2, np.abs(x) < 1
        return inside * (1 - (x * inside) ** 2) ** (shape - 1) / special.beta(0.5, shape)


@dataclass(frozen=True)
class AtanhBetaDensity(StandardDensity):
    """The density of z when (1 + tanh z) / 2 is Beta(shape, shape)."""

    shape: float

    def _value(self, z: Array) -> Array:
        return -2 * self.shape * (np.logaddexp(z, -z) - math.log(2)) - special.betaln(
            0.5, self.shape
        )

    def _slope(self, z: Array) -> Array:
        return -2 * self.shape * np.tanh(z)

    def _curvature(self, z: Array) -> Array:
        return -2 * self.shape * (1 - np.tanh(z) ** 2)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.log(rng.gamma(self.shape, size=shape) / rng.gamma(self.shape, size=shape)) / 2


def cholesky_factor(values: Array, size: int) -> Array:
    """A correlation matrix's lower factor, from the atanh of its partial correlations.

    The pairs are in the order (0, 1), (0, 2), ..., (1, 2), ... along the last axis.
    """
    first, second = np.triu_indices(size, 1)
    values, shape = values.clip(-LARGEST_ATANH, LARGEST_ATANH), (*values.shape[:-1], size, size)
    partials, left = np.zeros(shape) + np.eye(size), np.ones(shape)
    partials[..., second, first], left[..., second, first + 1] = (
        np.tanh(values),
        1 / np.cosh(values),
    )
    return partials * left.cumprod(axis=-1)


def _entry(size: int, first: int, second: int, values: Array) -> Array:
    """One correlation, which does not depend on the pairs that come after its own."""
    padding = np.zeros((*values.shape[:-1], size * (size - 1) // 2 - values.shape[-1]))
    factor = cholesky_factor(np.concatenate([values, padding], axis=-1), size)
    return np.vecdot(factor[..., first, :], factor[..., second, :])
