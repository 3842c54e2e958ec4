"""A user's log density as a term that every route can work on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.predictors import Predictors
from bayesglm.errors import FitError, InputError
from bayesglm.inference.hyper.search import Differenced
from bayesglm.inference.terms import Averages, RowTerm
from bayesglm.linalg.matrix import Ones
from bayesglm.objective.bounds import Bounds

Function = Callable[[Array], Any]

# A call into Python costs about as much as this many rows of a likelihood.
_CALL_COST = 1000.0


@dataclass(frozen=True, eq=False)
class Density:
    """The log density of the unconstrained parameters.

    Attributes
    ----------
    log_density, gradient, hessian : callable or None
        On the original scale. Missing derivatives are found by central differences.
    bounds : Bounds
    precision : ndarray
        That of a Normal prior about zero on each parameter; zero for none.
    axes : ndarray
        Moves of about one sd, which set the differences: one per row, or a length per parameter.
    jacobian : bool
        False for the original density as a mere function of the unconstrained parameters.
    """

    log_density: Function
    gradient: Function | None
    hessian: Function | None
    bounds: Bounds
    precision: Array
    axes: Array
    jacobian: bool = True
    # Samplers use threads, and the user's functions need not be safe for that.
    lock: Lock = field(default_factory=Lock)

    @property
    def cost(self) -> float:
        return _CALL_COST * (1 if self.gradient else len(self.precision))

    def evaluate(self, theta: Array, order: int) -> tuple[Any, ...]:
        if theta.ndim == 2:
            found = [self.evaluate(each, order) for each in theta]
            return tuple(map(np.array, zip(*found, strict=True)))
        value, size = self.value(theta), len(theta)
        if order == 0 or value == -np.inf:
            return (value, *(np.zeros((size,) * rank) for rank in range(1, order + 1)))
        step = float(np.clip(1e-3 * abs(value) ** 0.25, 2e-3, 0.1))
        slope = self._slope(theta, step / 10)
        return (value, slope) if order == 1 else (value, slope, self._curvature(theta, step))

    def average(self, mean: Array, covariance: Array, resolution: int) -> Averages:
        # The whole density is one row, whose predictors are the parameters themselves.
        places = tuple(slice(at, at + 1) for at in range(len(mean)))
        row = RowTerm(Predictors((Ones(1),) * len(mean), places), self._jet)
        return row.average(mean, covariance, resolution)

    def value(self, u: Array) -> float:
        """The log density; NaN from the user's function counts as a density of zero."""
        x = self.bounds.natural(u)
        if not self.bounds.contains(x).all():
            return -np.inf
        value = float(self._call("log_density", x, ())) - self.precision @ (x * x) / 2
        if value == np.inf:
            raise FitError(
                f"log_density is +inf at {np.array2string(x, threshold=8)}, so it has no maximum. "
                "Add a prior that keeps it finite."
            )
        if self.jacobian and not self.bounds.open:
            value += self.bounds.jacobian(u)[0].sum()
        return value if np.isfinite(value) else -np.inf

    def chain(self, u: Array) -> tuple[Array, Array]:
        """How a curvature carries over: the factor on each parameter, and the diagonal to add."""
        if self.bounds.open:
            return np.ones(len(u)), self.precision
        logs, first, second = self.bounds.jacobian(u)
        own = self._slope(u, 2e-4) - first * self.jacobian
        return np.exp(logs), self.precision * np.exp(
            2 * logs
        ) - own * first - second * self.jacobian

    def _slope(self, u: Array, step: float) -> Array:
        if self.gradient is None:
            return self._per_parameter(self.differences(self.value, u, step))
        x = self.bounds.natural(u)
        slope = self._call("gradient", x, u.shape) - self.precision * x
        if self.bounds.open:
            return slope
        logs, first, _ = self.bounds.jacobian(u)
        return slope * np.exp(logs) + first * self.jacobian

    def _curvature(self, u: Array, step: float) -> Array:
        if self.hessian is not None:
            given = self._call("hessian", self.bounds.natural(u), (len(u), len(u)))
            factor, added = self.chain(u)
            found = np.diag(added) - given * factor * factor[:, None]
        elif self.gradient is not None:
            slopes = self.differences(lambda at: self.evaluate(at, 1)[1], u, step / 10)
            found = -self._per_parameter(slopes)
        else:
            axes = np.diag(self.axes) if self.axes.ndim == 1 else self.axes
            along = Differenced(lambda z: self.evaluate(u + z @ axes, 0)[0], np.full(len(u), step))
            found = self._per_parameter(self._per_parameter(along.evaluate(0 * u, 2)[2]).T)
        return (found + found.T) / 2

    def differences(self, function: Function, u: Array, step: float) -> Array:
        """The derivative of a function along each of the axes."""
        # `scipy.differentiate` gives the same, but its overhead makes a sampler far slower.
        found = []
        for at, axis in enumerate(self.axes):
            move = step * axis * (1 if self.axes.ndim == 2 else np.arange(len(u)) == at)
            found.append((function(u + move) - function(u - move)) / (2 * step))
        return np.array(found)

    def _per_parameter(self, along_axes: Array) -> Array:
        if self.axes.ndim == 2:
            return np.linalg.solve(self.axes, along_axes)
        return (along_axes.T / self.axes).T

    def _jet(self, eta: list[Array], order: int) -> Jet:
        value, slope, curvature = self.evaluate(np.hstack(eta), 2)
        return Jet(
            value[:, None], list(slope.T[..., None]), [list(r) for r in -curvature.T[..., None]]
        )

    def _call(self, name: str, x: Array, shape: tuple[int, ...]) -> Array:
        with self.lock:
            found = getattr(self, name)(x.copy())
        return as_shape(name, found, shape)


def as_shape(name: str, found: Any, shape: tuple[int, ...]) -> Array:
    """What one of the user's functions returned, as real numbers of the right shape."""
    values = np.asarray(found)
    fits = values.shape == shape or values.size == 1 == np.prod(shape)
    if values.dtype.kind not in "fiu" or not fits:
        wanted = f"an array of shape {shape}" if shape else "one number"
        raise InputError(
            f"{name} must return {wanted}, but returned {type(found).__name__} of shape "
            f"{values.shape}."
        )
    return values.astype(float).reshape(shape)
