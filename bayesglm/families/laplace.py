"""Measurements with double-exponential noise: regression for the median."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.families.extra import Hyperparameter
from bayesglm.families.robust import RobustFamily
from bayesglm.links.curves import quiet


@dataclass(frozen=True, kw_only=True)
class Laplace(RobustFamily):
    """A response with variance ``2 * scale ** 2 / var_weights`` and exponential tails.

    The log density has a kink, and is straight on either side. Its second derivative in the mean
    is given as the average over responses, which is what many rows add up to.

    Parameters
    ----------
    link : {"identity"} or Link
    scale : float, Prior or "learn", optional
        The mean absolute error. The default prior is ``Exponential(scale=sd(y))``.
    """

    scale: Hyperparameter = None

    smooth = False

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        z, root = _standardised(y, at, size)
        misfit = np.abs(z)
        yield -at[1] - misfit
        slope = np.sign(z) * root
        yield [slope, misfit - 1]
        yield [[-root * root, (cross := -slope)], [cross, -misfit]]

    @property
    def known_noise(self) -> float | None:
        return (scale := self.extras[0].fixed) and scale * 2**0.5

    def rounded(self, y: Array, eta: list[Array], size: Array | None, width: float) -> Jet:
        return self._jet(partial(_rounded, width=width), y, eta, size, 2)

    def constant(self, y: Array, size: Array | None) -> Array:
        return np.full(np.shape(y), 0.5) * np.log(1 if size is None else size) - math.log(2)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return 2 * self._scale(eta, size) ** 2

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        z = (y - self.mean(eta)) / self._scale(eta, size)
        tail = np.exp(-np.abs(z)) / 2
        return np.where(z < 0, tail, 1 - tail)

    @quiet
    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        scale = self._scale(eta, size)
        return self.mean(eta) + scale * rng.laplace(size=np.shape(scale))

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return 2 * np.sqrt(1 if size is None else size) * np.abs(y - self.mean(eta))


def _standardised(y: Array, at: list[Array], size: Array | None) -> tuple[Array, Array]:
    root = np.exp(-at[1]) if size is None else np.exp(-at[1]) * np.sqrt(size)
    return (y - at[0]) * root, root


def _rounded(y: Array, at: list[Array], size: Array | None, width: float) -> Iterator[Any]:
    """|z| as an interior-point method's barrier smooths it, which suits Newton's steps."""
    z, root = _standardised(y, at, size)
    length = np.sqrt(z * z + width * width)
    total = width + length
    yield width * np.log(total) - length - at[1]
    score = z / total
    yield [score * root, score * z - 1]
    curvature = width / (length * total)
    mixed = -(score + curvature * z)
    yield [[-curvature * root * root, mixed * root], [mixed * root, mixed * z]]
