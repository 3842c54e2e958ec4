"""Functions that learn from the training data. What each learns is plain numbers."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Protocol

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


def repeats(weights: Array | None, n_rows: int) -> Array:
    """How many times each row counts."""
    return np.ones(n_rows) if weights is None else weights


def as_counts(weights: Array, average: float) -> Array:
    """Weights lifted to an `average` of one if it is less: shares are no counts of rows."""
    # Rounding makes equal shares exactly one, where a quantile steps.
    return weights if average >= 1 else (weights / average).round(12)


def quantiles(x: Array, weights: Array | None, probabilities: Array) -> Array:
    """Those of the repeated rows, by R's default rule: type 7 of Hyndman and Fan (1996)."""
    if weights is None:
        return np.quantile(x, probabilities)
    order = np.argsort(x)
    running = weights[order].cumsum()
    places = probabilities * (running[-1] - 1)
    ranks = np.searchsorted(running, [np.floor(places), np.ceil(places)], side="right")
    below, above = x[order[ranks.clip(max=len(x) - 1)]]
    return below + (above - below) * (places % 1)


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


class Moments(NamedTuple):
    """The number of rows, and each column's mean and sum of squares about it."""

    n_rows: float
    mean: Array
    squares: Array

    @classmethod
    def of(cls, x: Any, weights: Array | None) -> Moments:
        """Those of `x`, unless it is moments already."""
        if isinstance(x, Moments):
            return x
        values = numeric(x)
        count = len(values) if weights is None else weights.sum()
        mean = np.average(values, axis=0, weights=weights)
        mean = np.where(np.ptp(values, axis=0), mean, values[0])  # exact for a constant
        return cls(count, mean, count * np.average((values - mean) ** 2, axis=0, weights=weights))

    def spread(self, center: Array, ddof: int) -> Any:
        """The root mean square about `center`."""
        squares = self.squares + self.n_rows * (self.mean - center) ** 2
        if not np.all(squares):
            raise ValueError("the values are constant, so they have no spread to divide by.")
        return np.sqrt(squares / (self.n_rows - ddof)).tolist()


@dataclass(frozen=True)
class Standardize:
    """`center`, `standardize` and `scale`: a mean and a divisor for each column."""

    schema = "transform.scale"

    mean: Any
    divisor: Any

    @classmethod
    def learn(
        cls,
        weights: Array | None,
        /,
        x: Any,
        center: bool = True,
        rescale: bool = True,
        ddof: int = 0,
        *,
        scale: bool = True,
    ) -> Standardize:
        """patsy's `standardize`."""
        if not {center, rescale, scale} <= {True, False}:
            raise ValueError("center and rescale must be True or False. scale() takes numbers.")
        moments = Moments.of(x, weights)
        divisor = moments.spread(moments.mean, ddof) if rescale and scale else 1.0
        return cls(moments.mean.tolist() if center else 0.0, divisor)

    @classmethod
    def learn_center(cls, weights: Array | None, /, x: Any) -> Standardize:
        """The mean alone."""
        return cls.learn(weights, x, rescale=False)

    @classmethod
    def learn_scale(
        cls,
        weights: Array | None,
        /,
        x: Any,
        center: Any = True,
        scale: Any = True,
        ddof: int | None = None,
        *,
        rescale: bool | None = None,
    ) -> Standardize:
        """R's `scale`, which takes numbers too, and divides by the spread about its centre.

        patsy has the name as well: about the mean, the divisor is patsy's n, not R's n - 1.
        """
        if rescale is not None:
            return cls.learn(weights, x, center, rescale, ddof or 0, scale=scale)
        moments = Moments.of(x, weights)
        if ddof is None:
            ddof = 0 if center is True else 1
        if isinstance(center, bool | np.bool_):
            center = moments.mean * center
        if isinstance(scale, bool | np.bool_):
            scale = moments.spread(numeric(center), ddof) if scale else 1.0
        center, scale = numeric(center), numeric(scale)
        if not {center.size, scale.size} <= {1, moments.mean.size} or not scale.all():
            raise ValueError(
                "center and scale must be TRUE, FALSE or a number per column, and scale not 0."
            )
        return cls(center.tolist(), scale.tolist())

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """`x`, centred and scaled."""
        return (numeric(x) - self.mean) / self.divisor


@dataclass(frozen=True)
class Polynomial:
    """R's `poly`: polynomials orthonormal on the training data, by their three-term recurrence.

    Raw powers have no `norms`.
    """

    schema = "transform.poly"

    degree: int
    centers: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()
    origin: float = 0.0

    @classmethod
    def learn(
        cls, weights: Array | None, /, x: Any, *more: Any, degree: Any = 1, raw: bool = False
    ) -> Polynomial:
        """Find the recurrence (Forsythe 1957). As in R, one number after `x` is the degree."""
        if len(more) > 1 or any(map(np.ndim, more)):
            raise ValueError(
                "it takes one column and a degree, as in poly(x, 2, raw=TRUE). For two columns, "
                "write poly(x, 2) * poly(z, 2)."
            )
        values, degree = vector(x), more[0] if more else degree
        counts = repeats(weights, len(values))
        degree = basis_size("degree", degree, len(values))
        if raw:
            return cls(degree)
        if degree >= (distinct := len(np.unique(values))):
            raise ValueError(f"the degree must be less than the {distinct} distinct values.")
        origin = float(np.average(values, weights=weights))
        values = values - origin
        centers, norms = [], [float(counts.sum()) ** 0.5]
        before, current = np.zeros_like(values), np.full_like(values, 1 / norms[0])
        for _ in range(degree):
            centers.append(float((counts * values) @ current**2))
            following = (values - centers[-1]) * current - norms[-1] * before
            norms.append(float(np.linalg.norm(following * np.sqrt(counts))))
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

    schema = "transform.own"

    instance: Any

    @classmethod
    def learn(
        cls, kind: type, weights: Array | None, /, *args: Any, **options: Any
    ) -> PatsyTransform:
        """Show it the training rows, each once: its protocol has no weights."""
        instance = kind()
        instance.memorize_chunk(*args, **options)
        instance.memorize_finish()
        return cls(instance)

    def apply(self, *args: Any, **options: Any) -> Any:
        """Its value."""
        return self.instance.transform(*args, **options)
