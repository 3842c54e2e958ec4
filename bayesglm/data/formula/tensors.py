"""The bases of `te` and `ti`: products of one spline basis for each input."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.formula.bases import CurveBasis, Smooth, spanning
from bayesglm.data.formula.transforms import basis_size

# Knots per margin, by the number of inputs: about 50 to 250 functions in all.
_KNOTS = {1: 10, 2: 7, 3: 5, 4: 4}


@dataclass(frozen=True, eq=False)
class TensorSmooth(CurveBasis):
    """Every product of a function from each margin, with a penalty along each (Wood 2006).

    A margin's functions are a constant and those of `s()`, scaled to a mean square of one. They are
    orthogonal and their penalty is diagonal, so the surface's penalties are diagonal too.

    Attributes
    ----------
    margins : tuple of CurveBasis
    sizes : tuple of ndarray
        The root mean square of each function of each margin.
    """

    schema = "basis.te"

    margins: tuple[CurveBasis, ...]
    sizes: tuple[Array, ...]

    most_inputs = len(_KNOTS)
    centered = True
    main_effects: ClassVar[bool] = True

    @classmethod
    def learn(cls, x: Array, k: Any = None, period: Any = None) -> TensorSmooth:
        """`k` and `period` are as for `s()`: one for all inputs, or one each."""
        margins, sizes = [], []
        options = zip(x, _each("k", k, len(x)), _each("period", period, len(x)), strict=True)
        for values, count, cycle in options:
            distinct = np.unique(values)
            count = max(min(_KNOTS[len(x)], len(distinct)), 3) if count is None else count
            margins.append(margin := Smooth.learn(values[None], count, cycle))
            sizes.append(margin.root_mean_squares(spanning(distinct)))
        basis_size("the number of functions", math.prod(len(own) + 1 for own in sizes), 1)
        return cls(tuple(margins), tuple(sizes))

    @property
    def width(self) -> int:
        """The number of functions."""
        return self._orders.shape[1]

    @property
    def unpenalized(self) -> tuple[str, ...]:
        """The products of straight lines, named after their inputs."""
        flat = self._orders.T[~self._roughness(self._orders).any(axis=0)]
        return tuple(":".join(f"{{{axis}}}" for axis in np.flatnonzero(each)) for each in flat)

    @property
    def penalties(self) -> Array:
        """For each margin, the precision that a scale of one gives each penalised function."""
        return self._roughness(self._orders)[:, len(self.unpenalized) :]

    def at(self, x: Array) -> Array:
        """The functions."""
        found = np.ones((self.width, x.shape[1]))
        for values, margin, sizes, orders in zip(
            x, self.margins, self.sizes, self._orders, strict=True
        ):
            own = margin.at(values[None]) / sizes[:, None]
            found *= np.vstack([np.ones(len(values)), own])[orders]
        return found

    def check_reach(self, term: str, name: str, axis: int, x: Array) -> None:
        self.margins[axis].check_reach(term, name, 0, x)

    @cached_property
    def _orders(self) -> Array:
        """Which function of each margin, with 0 for the constant, is in each product."""
        ranges = (range(not self.main_effects, len(own) + 1) for own in self.sizes)
        orders = np.array([each for each in product(*ranges) if any(each)]).T
        return orders[:, np.argsort(self._roughness(orders).any(axis=0), kind="stable")]

    def _roughness(self, orders: Array) -> Array:
        found = []
        for margin, sizes, own in zip(self.margins, self.sizes, orders, strict=True):
            lines = len(margin.unpenalized)
            found.append(np.r_[np.zeros(1 + lines), sizes[lines:] ** -2.0][own])
        return np.array(found)


@dataclass(frozen=True, eq=False)
class TensorInteraction(TensorSmooth):
    """Without the functions that are constant along some input."""

    schema = "basis.ti"

    main_effects = False


def _each(name: str, given: Any, count: int) -> list[Any]:
    values = [given] * count if np.ndim(given) == 0 else list(given)
    if len(values) != count:
        raise ValueError(f"{name} must be one value, or one for each of the {count} inputs.")
    return values
