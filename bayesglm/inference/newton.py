"""Damped Newton ascent to a mode.

The line search and the repair of an indefinite Hessian follow Nocedal and Wright (2006, ch. 3).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.tolerances import MEAN_TARGET

_MOST_STEPS = 200
_MOST_HALVINGS = 60
BAD_START = (
    "The likelihood is zero or overflows at the starting values. Check the offset and exposure for "
    "extreme values, or choose a link that allows any linear predictor."
)


@dataclass(frozen=True, eq=False)
class Curvature:
    """A precision matrix, made positive definite if it was not, with its factor."""

    matrix: Array
    lower: Array
    definite: bool

    @classmethod
    def of(cls, precision: Array) -> Curvature:
        """Factor a matrix, reflecting negative eigenvalues so that Newton steps still climb."""
        lower, failed = lapack.dpotrf(precision.T, lower=True)  # in Fortran's order, uncopied
        if not failed:
            return cls(precision, lower, True)
        units = np.sqrt(np.abs(np.diag(precision)))
        units = np.where(units > 0, units, 1.0)
        values, axes = np.linalg.eigh(precision / units / units[:, None])
        values = np.maximum(np.abs(values), 1e-8 * max(np.abs(values).max(), 1.0))
        repaired = (axes * values) @ axes.T * units * units[:, None]
        return cls(repaired, lapack.dpotrf(repaired, lower=True)[0], False)

    def solve(self, gradient: Array) -> Array:
        """The Newton step."""
        return lapack.dpotrs(self.lower, gradient, lower=True)[0]

    @cached_property
    def root(self) -> Array:
        """A square root of the covariance."""
        return lapack.dtrtri(self.lower, lower=True)[0].T

    @cached_property
    def covariance(self) -> Array:
        """The inverse."""
        lower = lapack.dlauum(self.root.T, lower=True)[0]
        return lower.T + np.tril(lower, -1)

    @property
    def log_volume(self) -> float:
        """The log integral of a Gaussian with this precision and height one."""
        return len(self.lower) * np.log(2 * np.pi) / 2 - np.log(np.diag(self.lower)).sum()

    @property
    def well_conditioned(self) -> bool:
        """Whether rounding leaves the inverse a few correct digits."""
        return bool((np.diag(self.lower) ** 2 > 1e-13 * np.diag(self.matrix)).all())


@dataclass(frozen=True, eq=False)
class Expansion:
    """A log density to second order about `origin`."""

    origin: Array
    log_density: float
    gradient: Array
    precision: Array

    @classmethod
    def of(cls, target: Differentiable, theta: Array) -> Expansion:
        """Expand a log density."""
        return cls(theta, *target.evaluate(theta, 2))

    @property
    def finite(self) -> bool:
        """Whether the density is positive here, with finite derivatives."""
        return bool(np.isfinite(self.log_density + self.gradient.sum() + self.precision.sum()))

    @cached_property
    def curvature(self) -> Curvature:
        """The factored precision."""
        return Curvature.of(self.precision)

    @cached_property
    def step(self) -> Array:
        """The Newton step."""
        return self.curvature.solve(self.gradient)

    @property
    def decrement(self) -> float:
        """The squared length of the Newton step, in posterior sds."""
        return float(self.gradient @ self.step)


@dataclass(frozen=True, eq=False)
class Mode:
    """Where an ascent ended; `regular` if it is level there and falls away on all sides."""

    last: Expansion
    regular: bool

    @property
    def theta(self) -> Array:
        """The position, after the last and negligible step."""
        return self.last.origin + self.last.step if self.regular else self.last.origin

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log integral of the density."""
        gain = self.last.decrement / 2 if self.regular else 0.0
        return float(self.last.log_density + gain + self.last.curvature.log_volume)

    def require_resolution(self) -> None:
        """Refuse a posterior so narrow that rounding alone would use up the targets."""
        lower = np.diag(self.last.curvature.lower)
        if (lower * np.spacing(np.abs(self.theta)) > MEAN_TARGET / 3).any():
            raise FitError(
                "The posterior is narrower than rounding error, as when the terms fit the response "
                "exactly. Fix the family's extra parameter, or give it a tighter prior."
            )


def climb(
    target: Differentiable,
    start: Array | Expansion,
    tolerance: float = 1e-10,
    most_steps: int = _MOST_STEPS,
) -> Mode:
    """Climb until the squared Newton step, in posterior sds, is below `tolerance`."""
    here = start if isinstance(start, Expansion) else Expansion.of(target, start)
    if not here.finite:
        raise FitError(BAD_START)
    for _ in range(most_steps):
        if here.decrement < tolerance:
            return Mode(here, here.curvature.definite)
        if (higher := _line_search(target, here)) is None:
            # Rounding in a huge log density can hide the last thousandth of an sd.
            hidden = max(1e-6, 1e-13 * abs(here.log_density))
            return Mode(here, here.curvature.definite and here.decrement < hidden)
        here = higher
    return Mode(here, False)


def _line_search(target: Differentiable, here: Expansion) -> Expansion | None:
    """The first of the Newton step, its half, ... that climbs and keeps the density positive."""
    there = Expansion.of(target, here.origin + here.step)
    if there.finite:
        if there.log_density - here.log_density >= 1e-4 * here.decrement:
            return there
        # Close to the mode, gradients still show progress that rounding hides in the values.
        level = there.log_density >= here.log_density - 1e-3 - 1e-12 * abs(here.log_density)
        if level and there.decrement < here.decrement / 4 < 1e-2:
            return there
    for length in 0.5 ** np.arange(1, _MOST_HALVINGS):
        theta = here.origin + length * here.step
        gain = target.evaluate(theta, 0)[0] - here.log_density
        if gain >= 1e-4 * length * here.decrement and (there := Expansion.of(target, theta)).finite:
            return there
    return None


@dataclass(frozen=True, eq=False)
class Restricted:
    """A log density as a function of some parameters, with the rest held at `theta`'s values."""

    target: Differentiable
    theta: Array
    free: Array

    @property
    def cost(self) -> float:
        return self.target.cost

    def whole(self, values: Array) -> Array:
        """The full parameter vector, or one per row of `values`."""
        theta = np.broadcast_to(self.theta, (*values.shape[:-1], len(self.theta))).copy()
        theta[..., self.free] = values
        return theta

    def evaluate(self, theta: Array, order: int) -> tuple[Array, ...]:
        value, *derivatives = self.target.evaluate(self.whole(theta), order)
        gradient = [slope[..., self.free] for slope in derivatives[:1]]
        return (
            value,
            *gradient,
            *(curvature[np.ix_(self.free, self.free)] for curvature in derivatives[1:]),
        )
