"""A curve's basis, and the splines behind `s`. Each maps d x m inputs to k x m columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.formula.transforms import basis_size
from bayesglm.errors import DataWarning, warn

MOST_POINTS = 2000
_KNOTS = 20
# A numerical derivative may step this share of the range past the data without a warning.
_OVERHANG = 0.002


class CurveBasis(ABC):
    """The functions behind a term.

    Attributes
    ----------
    most_inputs : int
    centered : bool
        Whether every function averages zero, so that each level of `by` needs its own height.
    """

    most_inputs: ClassVar[int]
    centered: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def learn(cls, x: Array) -> CurveBasis:
        """Fit the basis to d x n inputs. Any further parameters are the term's options."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of functions."""

    @property
    def unpenalized(self) -> tuple[str, ...]:
        """The names of the leading functions that have no shared scale; {0} is the first input."""
        return ()

    def root_mean_squares(self, points: Array) -> Array:
        """The root mean square of each function of one input, whose values are like `points`."""
        return np.sqrt((self.at(points[None]) ** 2).mean(axis=1))

    @abstractmethod
    def at(self, x: Array) -> Array:
        """From d x m inputs to width x m values."""

    def check_reach(self, term: str, name: str, axis: int, x: Array) -> None:  # noqa: B027
        """Warn of, or refuse, values of one input that lie beyond the basis."""


@dataclass(frozen=True, eq=False)
class Smooth(CurveBasis):
    """Natural cubic splines: a line, then curves that are orthogonal on the data.

    Each curve has the same integrated squared second derivative, and their squares add up to one
    on average. Independent coefficients of sd tau therefore give a wiggle of typical size tau.
    This is the basis of Demmler and Reinsch (1975), for splines held by their values and second
    derivatives as in Green and Silverman (1994, chapter 2).

    Attributes
    ----------
    knots : ndarray
    values, bends : ndarray
        Each function and its second derivative at the knots.
    """

    schema = "basis.s"

    knots: Array
    values: Array
    bends: Array

    most_inputs = 1
    unpenalized = ("linear",)
    centered = True

    @classmethod
    def learn(cls, x: Array, k: Any = None, period: Any = None) -> CurveBasis:
        """Place `k` knots at quantiles of the distinct values, unless the curve has a `period`."""
        if period is not None:
            return Cyclic.learn(x, k, period)
        distinct = np.unique(x)
        count = min(_KNOTS, len(distinct)) if k is None else basis_size("k", k, 1, least=3)
        if len(distinct) < max(count, 3):
            cure = "Lower k." if len(distinct) > 2 else "Use it as a plain term."
            raise ValueError(f"its input has only {len(distinct)} distinct value(s). {cure}")
        knots = np.quantile(distinct, np.linspace(0, 1, count))
        gaps = np.diff(knots)
        roughness = np.diag(gaps[:-1] + gaps[1:]) / 3
        roughness += (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
        inner = np.linalg.inv(np.linalg.cholesky(roughness))
        slopes = np.pad((inner @ roughness).cumsum(axis=1), [(0, 0), (1, 0)])
        values = np.pad((slopes * gaps).cumsum(axis=1), [(0, 0), (1, 0)])
        bends = np.pad(inner, [(0, 0), (1, 1)])

        points = spanning(distinct)
        line, at_knots = ((each - points.mean()) / points.std() for each in (points, knots))
        curves = cls(knots, values, bends).at(points[None])
        values = values - curves.mean(axis=1)[:, None]
        values -= np.outer(curves @ line / len(points), at_knots)
        curves = cls(knots, values, bends).at(points[None]) / np.sqrt(len(points))
        axes, sizes, _ = np.linalg.svd(curves, full_matrices=False)
        turn = axes.T * np.copysign(1 / np.linalg.norm(sizes), axes.T @ values[:, -1])[:, None]
        return cls(
            knots, np.vstack([at_knots, turn @ values]), np.vstack([0 * knots, turn @ bends])
        )

    @property
    def width(self) -> int:
        """The number of functions."""
        return len(self.values)

    def at(self, x: Array) -> Array:
        """The functions, which are straight beyond the outer knots."""
        left = (np.searchsorted(self.knots, x[0]) - 1).clip(0, len(self.knots) - 2)
        gap = np.diff(self.knots)[left]
        along = (x[0] - self.knots[left]) / gap
        weights, each = np.zeros((2, len(self.knots), len(left))), np.arange(len(left))
        for knot, share in (left, 1 - along), (left + 1, along):
            inside = share.clip(0, 1)
            weights[:, knot, each] = share, (inside * inside * inside - share) * gap**2 / 6
        return np.c_[self.values, self.bends] @ weights.reshape(2 * len(self.knots), len(left))

    def check_reach(self, term: str, name: str, axis: int, x: Array) -> None:
        low, high = self.knots[[0, -1]]
        if len(outside := beyond(x, low, high)):
            warn(
                f"{term!r} was fitted for {name} from {low:g} to {high:g}. It is extended as "
                f"a straight line to {len(outside):,} value(s) beyond it, such as {outside[0]:g}.",
                DataWarning,
            )


@dataclass(frozen=True, eq=False)
class Cyclic(CurveBasis):
    """A cosine and a sine for each of the first `harmonics` of a `period`, less their `means`.

    On a circle these are the functions that `Smooth` finds (Wahba 1990, chapter 2): heights that
    fall with the squared frequency give each the same integrated squared second derivative.
    """

    schema = "basis.cyclic"

    period: float
    harmonics: int
    means: Array

    most_inputs = 1
    centered = True

    @classmethod
    def learn(cls, x: Array, k: Any = None, period: Any = None) -> Cyclic:
        """Take k // 2 harmonics, or as many as the distinct points of the cycle can show."""
        period = float(positive_numbers("period", period, 1)[0])
        phases = np.unique((x / period % 1).round(9) % 1)
        if len(phases) < 3:
            raise ValueError(f"its input has only {len(phases)} distinct point(s) in the cycle.")
        count = _KNOTS if k is None else basis_size("k", k, 1, least=3)
        plain = cls(period, min(count, len(phases)) // 2, np.zeros(1))
        return replace(plain, means=plain.at(period * spanning(phases)[None]).mean(axis=1))

    @property
    def width(self) -> int:
        """The number of functions."""
        return 2 * self.harmonics

    def root_mean_squares(self, points: Array) -> Array:
        """Over the whole cycle, so that no point of it is special."""
        falling = np.arange(1, self.harmonics + 1).repeat(2) ** -2.0
        return falling / np.linalg.norm(falling)

    def at(self, x: Array) -> Array:
        """The functions, whose squares add up to one before `means` is taken off."""
        turn = np.exp(2j * np.pi * (x[0] / self.period % 1))
        waves = np.broadcast_to(turn, (self.harmonics, len(turn))).cumprod(axis=0)
        both = np.stack([waves.real, waves.imag], axis=1).reshape(self.width, len(turn))
        return both * (np.sqrt(2) * self.root_mean_squares(x)[:, None]) - self.means[:, None]


def spanning(distinct: Array) -> Array:
    """A modest number of points that are spread as some distinct values are."""
    return np.quantile(distinct, np.linspace(0, 1, min(len(distinct), MOST_POINTS)))


def beyond(x: Array, low: float, high: float) -> Array:
    slack = _OVERHANG * (high - low)
    return x[(x < low - slack) | (x > high + slack)]


def positive_numbers(name: str, given: Any, count: int) -> Array:
    values = np.asarray(given)
    usable = values.dtype.kind in "fiu" and values.shape in ((), (count,))
    if not usable or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must be a positive number{', or one per input' * (count > 1)}.")
    return values * np.ones(count)
