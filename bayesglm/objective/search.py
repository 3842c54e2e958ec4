"""From a starting point to a mode, with a plain error where there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError, InputError
from bayesglm.inference.newton import Expansion, Mode, climb
from bayesglm.objective.density import Density
from bayesglm.phrases import listing

# Curvatures, in units of each parameter's own width, that differences cannot tell from zero.
_FLAT, _SADDLE = 1e-10, -1e-5
_FARTHEST = 1e100


def approach(density: Density, u: Array, names: Sequence[str]) -> tuple[Density, Array]:
    """Climb without a Hessian; also give the density with axes that suit the point reached."""
    from scipy.optimize import minimize

    def descent(z: Array, density: Density, origin: Array, floor: float) -> tuple[float, Array]:
        value, slope = density.evaluate(origin + z * density.axes, 1)
        if not np.isfinite(value + slope.sum()):
            # The line search recovers from a poor value, but not from an infinite one.
            return -floor + 1 + abs(floor), np.zeros(len(z))
        return -value, -slope * density.axes

    options = {"maxiter": 5000, "ftol": 1e-15, "gtol": 1e-7, "maxcor": 30}
    for _ in range(2):
        density = replace(density, axes=_widths(density, u))
        given = density, u, density.value(u)
        found = minimize(descent, 0 * u, given, "L-BFGS-B", jac=True, options=options)
        u = u + found.x * density.axes
        if not np.abs(u).max() < _FARTHEST:
            raise _no_peak(np.nan_to_num(u, nan=_FARTHEST), names)
    return density, u


def full_mode(density: Density, u: Array, names: Sequence[str]) -> tuple[Density, Mode]:
    """The mode with its Hessian; each round takes differences along the last one's axes."""
    density, u = approach(density, u, names)
    widths = _widths(density, u)
    density = replace(density, axes=widths)
    for _ in range(2):
        if not (here := Expansion.of(density, u)).finite:
            raise FitError(
                "log_density or its derivatives are not finite next to the highest point found. "
                "If a parameter has a limited range, state it in bounds=."
            )
        mode = climb(density, here, 1e-12, 25)
        density, u = replace(density, axes=mode.last.curvature.root.T), mode.theta
    values, directions = np.linalg.eigh(mode.last.precision * widths * widths[:, None])
    if values[0] < _SADDLE and mode.last.decrement < 1e-2:
        raise FitError(
            "The search ended at a saddle point or a minimum: log_density rises along "
            f"{_involved(directions[:, 0], names)}. Start elsewhere, or from several points."
        )
    if values[0] < _FLAT:
        raise _no_peak(directions[:, 0], names)
    for axis in np.vstack([density.axes, -density.axes]):
        if not any(
            density.value(u + far * axis) < mode.last.log_density - 0.5 for far in (3, 30, 300)
        ):
            raise _no_peak(axis / widths, names)
    return density, mode


def check_derivatives(density: Density, u: Array) -> None:
    """Refuse a gradient or Hessian that disagrees with log_density along a random direction."""
    move = _widths(density, u) * np.random.default_rng(0).standard_normal(len(u))
    move /= np.sqrt(len(u))
    u = u + move / 3
    order = 2 if density.hessian else 1 if density.gradient else 0
    if not order or (found := density.evaluate(u, order))[0] == -np.inf:
        return
    if not all(np.isfinite(each).all() for each in found):
        raise FitError("gradient or hessian is not finite next to the starting point.")
    step, rounding = 1e-3, 1e-14 * abs(found[0])
    ahead, behind = (density.value(u + side * step * move) - found[0] for side in (1, -1))
    pairs = [("gradient", found[1] @ move, (ahead - behind) / (2 * step), rounding / step)]
    if order == 2:
        curvature = (ahead + behind) / step**2
        pairs.append(("hessian", -move @ found[2] @ move, curvature, rounding / step**2))
    for name, claimed, measured, noise in pairs:
        if abs(claimed - measured) > 0.02 * (abs(measured) + 0.5) + noise:
            hint = " Pass a Fisher or Gauss-Newton matrix as curvature=." * (name == "hessian")
            raise InputError(
                f"{name} disagrees with log_density near the start: along one direction it gives "
                f"{claimed:.4g}, and differences give {measured:.4g}. Check its sign.{hint}"
            )


def _widths(density: Density, u: Array) -> Array:
    """For each parameter, a move that bends the log density by about one."""
    widths = np.ones(len(u))
    if density.gradient is not None and len(u) > 200:
        return widths
    log_density = density.value(u)
    for at in range(len(u)):
        axis, width = np.arange(len(u)) == at, 1.0
        low, high = 0.0, np.inf
        for _ in range(24):
            ahead, behind = (density.value(u + side * width * axis) for side in (1, -1))
            curvature = abs(ahead + behind - 2 * log_density) / max(1.0, 1e-10 * abs(log_density))
            if 0.2 < curvature < 5:
                break
            low, high = (width, high) if curvature < 1 else (low, width)
            width *= np.clip(np.float64(curvature) ** -0.5, 0.03, 30)
            if not low < width < high:
                width = np.sqrt(low * high)
        widths[at] = width if high < np.inf or curvature > 0.2 else 1.0
    return widths


def _no_peak(direction: Array, names: Sequence[str]) -> FitError:
    return FitError(
        f"log_density is flat, or rises without end, along {_involved(direction, names)}, so there "
        "is no posterior. Add a prior or regulariser, or remove a redundant parameter."
    )


def _involved(direction: Array, names: Sequence[str]) -> str:
    chosen = [names[int(at)] for at in np.flatnonzero(abs(direction) >= 0.2 * abs(direction).max())]
    return ("a combination of " if len(chosen) > 1 else "") + listing(chosen, 6)
