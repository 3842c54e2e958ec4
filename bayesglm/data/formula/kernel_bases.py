"""The basis functions behind `gp` and `rbf`, which stand for a kernel of several inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.formula.bases import MOST_POINTS, CurveBasis, beyond, positive_numbers
from bayesglm.data.formula.transforms import basis_size, numeric
from bayesglm.errors import DataError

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
            amplitude = float(positive_numbers("amplitude", amplitude, 1)[0])
        if length_scale is None:
            units, margin = spans, room * spans
            count *= float(
                np.prod((np.ptp(domain, axis=0) + 2 * margin) / (1.2 + 2 * room) / spans)
            )
        else:
            units = length_scale = positive_numbers("length_scale", length_scale, inputs)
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
        if len(outside := beyond(x, low, high)):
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
            return cls(centers, positive_numbers("width", width, inputs))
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


def _spans(x: Array) -> Array:
    spans = np.ptp(x, axis=1)
    if not spans.all():
        raise ValueError("an input is constant.")
    return spans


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
    points = points[:: -(-len(points) // (10 * MOST_POINTS))]
    scaled = (points - points.mean(axis=0)) / spans
    chosen, distances = [(scaled**2).sum(axis=1).argmin()], np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        distances = np.minimum(distances, ((scaled - scaled[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(distances.round(12).argmax())
    return points[chosen]
