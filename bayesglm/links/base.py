"""What every link offers, in terms of the four methods that define one."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.arrays import Array
from bayesglm.links.curves import Curve, logarithm, mirror


def snake_case(name: str) -> str:
    """`NegativeInverse` as `negative_inverse`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


@dataclass(frozen=True)
class Link(ABC):
    """A monotone map from the mean to the linear predictor; call it to apply it.

    A new link defines `__call__`, `inverse`, `inverse_deriv` and `inverse_deriv2`.

    Attributes
    ----------
    name : str
        The class's name in snake case, unless the class sets it.
    heavy_tailed : bool
        Whether the link can give a posterior several modes.
    symmetric : bool
        Whether ``inverse(-eta) == 1 - inverse(eta)``.
    """

    name: ClassVar[str]
    heavy_tailed: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", snake_case(cls.__name__))

    @abstractmethod
    def __call__(self, mu: ArrayLike) -> Array:
        """The linear predictor that gives the mean `mu`."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The mean; NaN outside the link's domain."""

    @abstractmethod
    def inverse_deriv(self, eta: Array) -> Array:
        """The first derivative of the mean in eta."""

    @abstractmethod
    def inverse_deriv2(self, eta: Array) -> Array:
        """The second derivative of the mean in eta."""

    def mean(self, eta: Array) -> Curve:
        """The curve of the mean."""
        yield self.inverse(eta)
        yield self.inverse_deriv(eta)
        yield self.inverse_deriv2(eta)

    def log_mean(self, eta: Array) -> Curve:
        """The curve of log(mean); NaN where the mean is negative."""
        return logarithm(self.mean(eta))

    def log_complement(self, eta: Array) -> Curve:
        """The curve of log(1 - mean); NaN where the mean exceeds one."""
        if self.symmetric:
            return mirror(self.log_mean(-eta))
        return logarithm(
            shift - term for shift, term in zip((1, 0, 0), self.mean(eta), strict=True)
        )

    def log_probability(self, y: Array, trials: Array | None, eta: Array) -> Curve:
        """The curve of the log probability of one sequence of trials with `y` successes."""
        if trials is None and self.symmetric:
            sign = 1 - 2 * y  # a success at eta is a failure at -eta
            curve = self.log_complement(sign * eta)
            yield next(curve)
            yield sign * next(curve)
            yield next(curve)
        else:
            failures = (1 if trials is None else trials) - y
            pairs = zip(self.log_mean(eta), self.log_complement(eta), strict=True)
            yield from (y * success + failures * failure for success, failure in pairs)

    def typical_offset(self, offset: Array, weights: Array | None) -> float:
        """The one offset that stands for all of the rows'."""
        return float(np.average(offset, weights=weights))

    def anchor(self, mean: float, sd: float, offset: float) -> tuple[float, float]:
        """The centre and unit of the default priors, from the response's mean and sd."""
        eta = self(np.float64(mean))
        return float(eta - offset), float(sd / np.abs(self.inverse_deriv(eta)))
