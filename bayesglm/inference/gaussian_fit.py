"""The Gaussian closest to a posterior: its averaged gradient is zero, its averaged Hessian its own.

From Laplace's Gaussian, the first step is the classical third-order shift of the mean and the
fourth-order change in the covariance; later steps add the higher orders. The two conditions
are those of Opper and Archambeau (2009).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.newton import Curvature
from bayesglm.inference.terms import Averages, Term

_FAR_TOO_WIDE = 100.0


@dataclass(frozen=True, eq=False)
class GaussianFit:
    """A Gaussian, the log density averaged over it, and the better Gaussian that this suggests."""

    mean: Array
    curvature: Curvature
    averages: Averages

    @classmethod
    def at(cls, target: Term, mean: Array, curvature: Curvature, resolution: int) -> GaussianFit:
        """Average the log density over a Gaussian."""
        return cls(mean, curvature, target.average(mean, curvature.covariance, resolution))

    @property
    def finite(self) -> bool:
        """Whether the density is positive at every node."""
        value, gradient, precision, _ = self.averages
        return bool(np.isfinite(value + gradient.sum() + precision.sum()))

    @property
    def bound(self) -> float:
        """The evidence lower bound."""
        return float(self.averages.value + self.curvature.log_volume + len(self.mean) / 2)

    @cached_property
    def next_curvature(self) -> Curvature:
        """The averaged curvature."""
        return Curvature.of(self.averages.precision)

    def curvature_towards_next(self, length: float) -> Curvature:
        """A share of the way to `next_curvature`."""
        own, following = self.curvature.matrix, self.next_curvature
        return following if length == 1 else Curvature.of(own + length * (following.matrix - own))

    @cached_property
    def step(self) -> Array:
        """The move that would bring the averaged gradient to zero."""
        return self.next_curvature.solve(self.averages.gradient)

    @cached_property
    def excess_width(self) -> float:
        """The ratio of the variance to that of the next Gaussian, less one, summed over axes."""
        ratios = np.vdot(self.next_curvature.matrix, self.curvature.covariance)
        return float(ratios - len(self.mean))

    @cached_property
    def gain(self) -> float:
        """How much the bound would rise with the next mean and curvature."""
        wider = self.next_curvature.log_volume - self.curvature.log_volume
        return float((self.averages.gradient @ self.step + self.excess_width) / 2 + wider)


def improve(target: Term, fit: GaussianFit, resolution: int) -> Iterator[GaussianFit]:
    """Ever better fits, starting with `fit`, for as long as the bound can be raised."""
    length = 1.0
    while fit.finite:
        yield fit
        while True:
            curvature = fit.curvature_towards_next(length)
            trial = GaussianFit.at(target, fit.mean + length * fit.step, curvature, resolution)
            # Quadrature makes the bound and its derivatives disagree a little near the optimum.
            if trial.finite and (trial.gain < fit.gain or trial.bound > fit.bound + fit.gain / 4):
                break
            length /= 2
            if length < 0.01:
                return
        fit, length = trial, min(1.0, 1.5 * length)


def first_fit(target: Term, mean: Array, curvature: Curvature, resolution: int) -> GaussianFit:
    """A fit at the given Gaussian, narrowed if it is far too wide or reaches zero density."""
    for _ in range(6):
        fit = GaussianFit.at(target, mean, curvature, resolution)
        if fit.finite:
            break
        curvature = Curvature.of(4 * curvature.matrix)
    # A Hessian misses a prior's kink, and a move of the mean from so wide a Gaussian overshoots.
    while fit.finite and fit.excess_width > _FAR_TOO_WIDE:
        # An exponential's averaged curvature can be any size, and a whole step would leave a point.
        worst = np.vecdot(fit.next_curvature.matrix, fit.curvature.covariance).max()
        curvature = fit.curvature_towards_next(min(_FAR_TOO_WIDE / worst, 1.0))
        narrower = GaussianFit.at(target, mean, curvature, resolution)
        if not (narrower.finite and narrower.bound > fit.bound + 1):
            break
        fit = narrower
    return fit
