"""Spline bases. Knots are learned here and kept as plain numbers; patsy evaluates its own kinds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import patsy

from bayesglm.arrays import Array
from bayesglm.data.formula.transforms import basis_size, numeric, quantiles, vector
from bayesglm.errors import DataError, DataWarning, warn


@dataclass(frozen=True)
class Knots:
    """The inner knots of a spline and its two ends."""

    schema = "transform.knots"

    inner: tuple[float, ...]
    lower: float
    upper: float

    @classmethod
    def place(
        cls, x: Array, weights: Array | None, count: int | None, given: Any, lower: Any, upper: Any
    ) -> Knots:
        """The `given` inner knots, or `count` of them at quantiles of `x`."""
        lower = float(x.min() if lower is None else lower)
        upper = float(x.max() if upper is None else upper)
        if not lower < upper:
            raise ValueError(f"a spline needs a range of values, not {lower:g} to {upper:g}.")
        if given is not None:
            inner = np.sort(numeric(given).reshape(-1))
            basis_size("the number of knots", len(inner), len(x), least=0)
            if count not in (None, len(inner)):
                raise ValueError(f"df implies {count} inner knots, but {len(inner)} were given.")
        elif count is None:
            raise ValueError("it needs df= or knots=.")
        else:
            inside = (lower <= x) & (x <= upper)
            if not inside.any():
                raise ValueError(f"no value lies between its ends, {lower:g} and {upper:g}.")
            counts = None if weights is None else weights[inside]
            inner = quantiles(x[inside], counts, np.linspace(0, 1, count + 2)[1:-1])
        if not ((lower <= inner) & (inner <= upper)).all():
            raise ValueError(f"its knots must lie between {lower:g} and {upper:g}.")
        return cls(tuple(inner.tolist()), lower, upper)

    def as_options(self) -> dict[str, Any]:
        """The arguments that give patsy these knots."""
        return {"knots": self.inner, "lower_bound": self.lower, "upper_bound": self.upper}


@dataclass(frozen=True)
class BSpline:
    """patsy's `bs`."""

    schema = "transform.bs"

    knots: Knots
    degree: int
    include_intercept: bool

    @classmethod
    def learn(
        cls,
        weights: Array | None,
        /,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: Any = None,
        upper_bound: float | None = None,
        *,
        intercept: bool = False,
        boundary_knots: Any = None,
    ) -> BSpline:
        """Place the knots. The last two options are R's names for the three before them."""
        include_intercept = include_intercept or intercept
        if np.size(lower_bound) == 2:  # where R has Boundary.knots
            boundary_knots = lower_bound
        if boundary_knots is not None:
            lower_bound, upper_bound = boundary_knots
        values = vector(x)
        degree = basis_size("degree", degree, len(values), least=0)
        count = _inner_count(df, degree + include_intercept, len(values))
        placed = Knots.place(values, weights, count, knots, lower_bound, upper_bound)
        return cls(placed, degree, bool(include_intercept))

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """The basis, which exists only between the outer knots."""
        values, lower, upper = vector(x), self.knots.lower, self.knots.upper
        if len(outside := values[(values < lower) | (values > upper)]):
            raise DataError(
                f"the value {outside[0]:.12g} lies outside the spline's range, {lower:.12g} to "
                f"{upper:.12g}. Widen it with lower_bound= and upper_bound=, or use ns() or cr(), "
                "which extend linearly."
            )
        options = self.knots.as_options()
        return patsy.bs(
            values, None, options.pop("knots"), self.degree, self.include_intercept, **options
        )


@dataclass(frozen=True)
class NaturalSpline:
    """R's `ns`: cubic B-splines, combined so that they are linear beyond the outer knots."""

    schema = "transform.ns"

    knots: Knots
    intercept: bool

    @classmethod
    def learn(
        cls,
        weights: Array | None,
        /,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        boundary_knots: Any = (None, None),
    ) -> NaturalSpline:
        """Place the knots."""
        values = vector(x)
        count = 0 if df is None and knots is None else _inner_count(df, 1 + intercept, len(values))
        placed = Knots.place(values, weights, count, knots, *boundary_knots)
        if {placed.lower, placed.upper} & set(placed.inner):
            raise ValueError("an inner knot falls on the boundary. Lower df, or give knots=.")
        return cls(placed, bool(intercept))

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """The basis."""
        from scipy import interpolate

        values, ends = vector(x), [self.knots.lower, self.knots.upper]
        knots = np.sort([*ends * 4, *self.knots.inner])
        pieces = np.eye(len(knots) - 4)[:, 0 if self.intercept else 1 :]
        curvature = interpolate.BSpline(knots, pieces, 3)(ends, 2)
        straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
        spline = interpolate.BSpline(knots, pieces @ straight, 3)
        inside = np.clip(values, self.knots.lower, self.knots.upper)
        basis, beyond = spline(inside), values != inside
        basis[beyond] += (values - inside)[beyond, None] * spline(inside[beyond], 1)
        return basis


@dataclass(frozen=True)
class CubicSpline:
    """patsy's `cr` and `cc`."""

    schema = "transform.cr"

    knots: Knots
    cyclic: bool
    constraints: list[list[float]] | None = None

    @classmethod
    def learn(
        cls,
        weights: Array | None,
        /,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
        *,
        cyclic: bool = False,
    ) -> CubicSpline:
        """Place the knots, and turn a centring constraint into numbers."""
        values = vector(x)
        lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        count = _inner_count(df, 2 - cyclic - lost, len(values))
        distinct = np.unique(values)
        free = cls(Knots.place(distinct, None, count, knots, lower_bound, upper_bound), cyclic)
        if cyclic and lower_bound is None and upper_bound is None:
            _warn_of_joined_ends(distinct, len(values) if weights is None else weights.sum())
        return replace(free, constraints=_constraints(constraints, free, weights, values))

    @classmethod
    def learn_cyclic(cls, *args: Any, **options: Any) -> CubicSpline:
        """The same for a spline whose ends meet."""
        return cls.learn(*args, **options, cyclic=True)

    def apply(self, x: Any, *_: Any, **__: Any) -> Array:
        """The basis."""
        basis = patsy.cc if self.cyclic else patsy.cr
        return basis(vector(x), constraints=self.constraints, **self.knots.as_options())


@dataclass(frozen=True)
class Tensor:
    """patsy's `te`."""

    schema = "transform.te"

    constraints: list[list[float]] | None = None

    @classmethod
    def learn(cls, weights: Array | None, /, *bases: Any, constraints: Any = None) -> Tensor:
        """Turn a centring constraint into numbers."""
        width = math.prod(np.size(basis) // len(basis) for basis in bases)
        basis_size("the number of columns", width, len(bases[0]))
        return cls(_constraints(constraints, cls(), weights, *bases))

    def apply(self, *bases: Any, **_: Any) -> Array:
        """The products of the bases' columns."""
        return patsy.te(*map(numeric, bases), constraints=self.constraints)


def _inner_count(df: Any, without_knots: int, n_rows: int) -> int | None:
    if df is None:
        return None
    return basis_size("df", df, n_rows, max(without_knots, 1)) - without_knots


def _warn_of_joined_ends(distinct: Array, n_rows: float) -> None:
    """Months, hours and the like end one step short of their period."""
    low, high, steps = distinct[0], distinct[-1], np.diff(distinct)
    on_a_grid = n_rows > len(distinct) and np.allclose(steps / steps.min(), 1)
    if on_a_grid or not (distinct % 1).any():
        warn(
            f"cc() takes the range of its values as the period, so {low:g} and {high:g} are the "
            "same point of the cycle. If they are a step apart, as December and January are, add "
            f"lower_bound={low:g}, upper_bound={high + steps.min():g}.",
            DataWarning,
        )


def _constraints(
    given: Any, free: CubicSpline | Tensor, weights: Array | None, *inputs: Any
) -> Any:
    if isinstance(given, str) and given == "center":
        return [np.average(free.apply(*inputs), axis=0, weights=weights).tolist()]
    return None if given is None else np.atleast_2d(numeric(given)).tolist()
