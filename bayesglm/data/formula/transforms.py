"""Functions that learn from the training data. What each learns is plain numbers."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.formula.limits import MAX_BASIS_COLUMNS, MAX_BASIS_VALUES


class Transform(Protocol):
    """What a stateful function has learned. `apply` is given the arguments of the call."""

    def apply(self, *args: Any, **options: Any) -> Any:
        """The function's value for any rows."""


def numeric(x: Any) -> Array:
    """`x` as float64, refusing text even where it could be parsed."""
    values = np.asarray(x)
    if values.dtype.kind not in "fiub":
        raise TypeError("it needs numbers.")
    return values.astype(np.float64, copy=False)


def vector(x: Any) -> Array:
    """`x` as one float64 column."""
    values = numeric(x)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError("it needs one column.")
    return values.reshape(-1)


def basis_size(name: str, size: Any, n_rows: int, least: int = 1) -> int:
    """Check a count of basis columns before anything is allocated for them."""
    if not isinstance(size, Real) or size % 1 or float(size) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}.")
    count = int(float(size))
    if count > MAX_BASIS_COLUMNS or count * n_rows > MAX_BASIS_VALUES:
        raise ValueError(
            f"{count:,} columns of {n_rows:,} rows pass the limit for a basis, which is "
            f"{MAX_BASIS_COLUMNS:,} columns and {MAX_BASIS_VALUES:,} values."
        )
    return count


@dataclass(frozen=True)
class Standardize:
    """`center`, `standardize` and `scale`: a mean and a divisor for each column."""

    mean: Any
    divisor: Any

    @classmethod
    def learn(
        cls, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0, *, scale: bool = True
    ) -> Standardize:
        """Take patsy's options, and R's `scale=FALSE`."""
        if not {center, rescale, scale} <= {True, False}:
            raise ValueError("center and rescale must be True or False.")
        values = numeric(x)
        mean = values.mean(axis=0).tolist() if center else 0.0
        if not (rescale and scale):
            return cls(mean, 1.0)
        if not np.ptp(values, axis=0).all():
            raise ValueError("the values are constant, so they have no spread to divide by.")
        return cls(mean, values.std(axis=0, ddof=ddof).tolist())

    @classmethod
    def learn_center(cls, x: Any) -> Standardize:
        """The mean alone."""
        return cls.learn(x, rescale=False)

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """`x`, centred and scaled."""
        return (numeric(x) - self.mean) / self.divisor


@dataclass(frozen=True)
class Polynomial:
    """R's `poly`: polynomials orthonormal on the training data, by their three-term recurrence.

    Raw powers have no `norms`.
    """

    degree: int
    centers: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()
    origin: float = 0.0

    @classmethod
    def learn(cls, x: Any, degree: int = 1, *, raw: bool = False) -> Polynomial:
        """Find the recurrence."""
        values = vector(x)
        degree = basis_size("degree", degree, len(values))
        if raw:
            return cls(degree)
        if degree >= (distinct := len(np.unique(values))):
            raise ValueError(f"the degree must be less than the {distinct} distinct values.")
        origin = float(values.mean())
        values = values - origin
        centers, norms = [], [len(values) ** 0.5]
        before, current = np.zeros_like(values), np.full_like(values, 1 / norms[0])
        for _ in range(degree):
            centers.append(float(values @ current**2))
            following = (values - centers[-1]) * current - norms[-1] * before
            norms.append(float(np.linalg.norm(following)))
            before, current = current, following / norms[-1]
        return cls(degree, tuple(centers), tuple(norms), origin)

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """One column per degree."""
        values = vector(x) - self.origin
        if not self.norms:
            return values[:, None] ** np.arange(1, self.degree + 1)
        columns = [np.zeros_like(values), np.full_like(values, 1 / self.norms[0])]
        for k, center in enumerate(self.centers):
            following = (values - center) * columns[-1] - self.norms[k] * columns[-2]
            columns.append(following / self.norms[k + 1])
        return np.array(columns[2:]).T


@dataclass(frozen=True, eq=False)
class PatsyTransform:
    """A user's own `patsy.stateful_transform`."""

    instance: Any

    @classmethod
    def learn(cls, kind: type, *args: Any, **options: Any) -> PatsyTransform:
        """Show it the training data."""
        instance = kind()
        instance.memorize_chunk(*args, **options)
        instance.memorize_finish()
        return cls(instance)

    def apply(self, *args: Any, **options: Any) -> Any:
        """Its value."""
        return self.instance.transform(*args, **options)
