"""The basis functions behind `s`, `gp` and `rbf`. Each maps d x m inputs to k x m columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.formula.transforms import basis_size, numeric
from bayesglm.errors import DataError, DataWarning, warn

_MOST_POINTS = 2000
_KNOTS = 20
# Each kernel's Matern order, and the frequency, times the length scale, that a basis must reach.
KERNELS = {
    "squared_exponential": (None, 6.0),
    "matern52": (2.5, 20.0),
    "matern32": (1.5, 40.0),
    "matern12": (0.5, 100.0),
}
# By number of inputs: how many waves, and the room between the domain and their zeros, in spans.
_WAVES: dict[int, tuple[float, float]] = {1: (64, 0.6), 2: (144, 0.4), 3: (256, 0.25)}
_MOST_CHOSEN_WAVES = 400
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
        if len(outside := _beyond(x, low, high)):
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
        period = float(_positive("period", period, 1)[0])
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


@dataclass(frozen=True, eq=False)
class HilbertBasis(CurveBasis):
    """Products of sines that vanish on a box around the domain.

    With the kernel's spectral density as their variances, they add up to a Gaussian process: the
    Hilbert-space approximation of Solin and Sarkka (2020).

    Attributes
    ----------
    domain, box : ndarray
        The d lower ends, then the d upper ends.
    orders : ndarray
        k x d numbers of half waves.
    spans : ndarray
        The range of each input in the data.
    kernel : str
    amplitude : float or None
    length_scale : ndarray or None
        The values that the formula fixes.
    """

    schema = "basis.gp"

    domain: Array
    box: Array
    orders: Array
    spans: Array
    kernel: str
    amplitude: float | None
    length_scale: Array | None

    most_inputs = len(_WAVES)

    @classmethod
    def learn(
        cls,
        x: Array,
        kernel: Any = "squared_exponential",
        amplitude: Any = None,
        length_scale: Any = None,
        domain: Any = None,
        k: Any = None,
    ) -> HilbertBasis:
        """Choose the box and the slowest `k` waves in it."""
        if not isinstance(kernel, str) or kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(map(repr, KERNELS))}.")
        spans, inputs = _spans(x), len(x)
        domain = _domain(x, domain)
        count, room = _WAVES[inputs]
        if amplitude is not None:
            amplitude = float(_positive("amplitude", amplitude, 1)[0])
        if length_scale is None:
            units, margin = spans, room * spans
            count *= float(
                np.prod((np.ptp(domain, axis=0) + 2 * margin) / (1.2 + 2 * room) / spans)
            )
        else:
            units = length_scale = _positive("length_scale", length_scale, inputs)
            margin = 3 * length_scale
            reach = KERNELS[kernel][1] * (np.ptp(domain, axis=0) + 2 * margin) / units / np.pi
            count = reach.prod() * (1, np.pi / 4, np.pi / 6)[inputs - 1]
        count = min(max(count, 16), _MOST_CHOSEN_WAVES)
        k = round(count) if k is None else basis_size("k", k, 1, least=2)
        box = domain + np.array([-margin, margin])
        orders = _slowest(units / np.ptp(box, axis=0), k)
        return cls(domain, box, orders, spans, kernel, amplitude, length_scale)

    @property
    def width(self) -> int:
        """The number of functions."""
        return len(self.orders)

    @property
    def frequencies(self) -> Array:
        """The k x d angular frequencies."""
        return np.pi * self.orders / np.ptp(self.box, axis=0)

    @property
    def height(self) -> float:
        """What makes a wave's square integrate to one over the box."""
        return float(np.sqrt(2 / np.ptp(self.box, axis=0)).prod())

    def at(self, x: Array) -> Array:
        """The waves, with peaks of one."""
        found = np.ones((self.width, x.shape[1]))
        for values, orders, (low, high) in zip(x, self.orders.T, self.box.T, strict=True):
            angles = np.outer(np.arange(orders.max() + 1), np.pi * (values - low) / (high - low))
            found *= np.sin(angles)[orders]
        return found

    def check_reach(self, term: str, name: str, axis: int, x: Array) -> None:
        low, high = self.domain[:, axis]
        if len(outside := _beyond(x, low, high)):
            raise DataError(
                f"{name} = {outside[0]:g} is outside the domain of {term!r}, {low:g} to "
                f"{high:g}. To predict there, widen it, as in gp(x, domain=(low, high))."
            )


@dataclass(frozen=True, eq=False)
class RadialBasis(CurveBasis):
    """Gaussian basis functions, exp(-|(x - center) / widths|^2 / 2), at k x d `centers`.

    They are those of Broomhead and Lowe (1988). For several inputs, the centres are chosen by the
    farthest-point rule of Gonzalez (1985).
    """

    schema = "basis.rbf"

    centers: Array
    widths: Array

    most_inputs = 100

    @classmethod
    def learn(cls, x: Array, centers: Any = None, width: Any = None, k: Any = None) -> RadialBasis:
        """Spread the centres over the data, about one width apart, unless they are given."""
        spans, inputs = _spans(x), len(x)
        if centers is not None:
            centers = numeric(centers)
            centers = centers[:, None] if centers.ndim == 1 and inputs == 1 else centers
            if centers.shape[1:] != (inputs,) or not np.isfinite(centers).all() or k is not None:
                raise ValueError(f"centers must list points of {inputs} number(s), without k=.")
            basis_size("the number of centers", len(centers), 1)
        else:
            count = (10 if inputs == 1 else 30) if k is None else basis_size("k", k, 1, least=2)
            centers = _spread_out(x, spans, count)
        if width is not None:
            return cls(centers, _positive("width", width, inputs))
        scaled = centers / spans
        apart = np.array([np.linalg.norm(scaled - each, axis=1) for each in scaled])
        return cls(centers, spans * np.where(apart > 0, apart, inputs**0.5).min(axis=1).mean())

    @property
    def width(self) -> int:
        """The number of functions."""
        return len(self.centers)

    def at(self, x: Array) -> Array:
        """The functions, with peaks of one."""
        squares = np.zeros((self.width, x.shape[1]))
        for values, centers, width in zip(x, self.centers.T, self.widths, strict=True):
            squares += ((values - centers[:, None]) / width) ** 2
        return np.exp(-squares / 2)


def spanning(distinct: Array) -> Array:
    """A modest number of points that are spread as some distinct values are."""
    return np.quantile(distinct, np.linspace(0, 1, min(len(distinct), _MOST_POINTS)))


def _beyond(x: Array, low: float, high: float) -> Array:
    slack = _OVERHANG * (high - low)
    return x[(x < low - slack) | (x > high + slack)]


def _spans(x: Array) -> Array:
    spans = np.ptp(x, axis=1)
    if not spans.all():
        raise ValueError("an input is constant.")
    return spans


def _positive(name: str, given: Any, count: int) -> Array:
    values = np.asarray(given)
    usable = values.dtype.kind in "fiu" and values.shape in ((), (count,))
    if not usable or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must be a positive number{', or one per input' * (count > 1)}.")
    return values * np.ones(count)


def _domain(x: Array, given: Any) -> Array:
    low, high = x.min(axis=1), x.max(axis=1)
    if given is None:
        return np.array([low - (high - low) / 10, high + (high - low) / 10])
    domain = np.atleast_2d(numeric(given)).T
    if domain.shape != (2, len(x)) or not np.isfinite(domain).all():
        raise ValueError("domain must be a (low, high) pair for each input.")
    if (domain[0] > low).any() or (domain[1] < high).any():
        ranges = ", ".join(f"{a:g} to {b:g}" for a, b in zip(low, high, strict=True))
        raise ValueError(f"domain must cover the data, which run from {ranges}.")
    return domain


def _slowest(steps: Array, count: int) -> Array:
    """The `count` tuples of whole numbers from 1 up that are shortest in units of `steps`."""
    orders = np.empty((1, 0), int)
    for axis in range(len(steps)):
        further = np.arange(1, count + 1)
        orders = np.c_[orders.repeat(len(further), axis=0), np.tile(further, len(orders))]
        # Rounding settles ties the same way in any units.
        lengths = ((orders * steps[: axis + 1] / steps.max()) ** 2).sum(axis=1).round(9)
        orders = orders[np.argsort(lengths, kind="stable")[:count]]
    return orders


def _spread_out(x: Array, spans: Array, count: int) -> Array:
    """An even grid for one input; for more, each next point is the farthest from the others."""
    if len(x) == 1:
        return np.linspace(x.min(), x.max(), count)[:, None]
    points = np.unique(x.T, axis=0)
    points = points[:: -(-len(points) // (10 * _MOST_POINTS))]
    scaled = (points - points.mean(axis=0)) / spans
    chosen, distances = [(scaled**2).sum(axis=1).argmin()], np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        distances = np.minimum(distances, ((scaled - scaled[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(distances.round(12).argmax())
    return points[chosen]
