"""From any log density to its posterior: read the arguments, then fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesglm.arguments import positions_of
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, FitError, InputError, warn
from bayesglm.inference import plan
from bayesglm.inference.fit import Fit
from bayesglm.objective.bounds import Bounds
from bayesglm.objective.curvature import Form
from bayesglm.objective.density import Density, Function
from bayesglm.objective.routes import Request
from bayesglm.objective.search import check_derivatives
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX


@dataclass(frozen=True, eq=False, repr=False)
class FittedDensity:
    """The posterior of a log density. `ObjectiveResults` is its face, and describes the fields."""

    names: tuple[str, ...]
    bounds: Bounds
    fit: Fit
    centers: Array
    weights: Array
    highest: Array | None
    notes: tuple[str, ...]


def fit_density(
    log_density: Function,
    start: Any,
    gradient: Function | None,
    hessian: Function | str | None,
    bounds: Any,
    names: Sequence[str] | None,
    curvature: Function | None,
    blocks: Sequence[Any] | None,
    prior_precision: Any,
    *,
    method: str,
    seed: int,
    draws: int | None,
    progress: bool | None,
) -> FittedDensity:
    """The work of `laplace_approximation`, whose arguments these are."""
    exact = hessian if callable(hessian) else None
    structure: Any = "full" if hessian is None or exact else hessian
    plan.check_options(method, seed, draws, structure)
    _check_functions(log_density, gradient, exact, curvature, method)
    starts, names = _read_starts(start, names)
    limits = _read_bounds(bounds, starts, names)
    form = _read_form(structure, blocks, curvature, limits, names)
    precision = _read_precision(prior_precision, len(names))
    density = Density(log_density, gradient, exact, limits, precision, np.ones(len(names)))
    rng = np.random.default_rng(seed)
    request = Request(density, limits.unconstrained(starts), names, method, draws, rng)
    with plan.working(progress):
        for given, u in zip(starts, request.starts, strict=True):
            if density.value(u) == -np.inf:
                shown = np.array2string(given, threshold=8)
                raise FitError(
                    f"log_density is not finite at the start, {shown}. Start where the density is "
                    "positive, and state any limits in bounds=."
                )
        check_derivatives(density, request.starts[0])
        own = form.name == "full" and curvature is None
        found = request.full() if own else request.in_form(form)
        highest = request.highest_point(found.modes)
    if not found.fit.check.passed:
        warn(found.fit.check.verdict, AccuracyWarning)
    weights = softmax(found.log_masses)
    return FittedDensity(names, limits, found.fit, found.modes, weights, highest, found.notes)


def _check_functions(
    log_density: Any, gradient: Any, hessian: Any, curvature: Any, method: str
) -> None:
    optional = (each is None or callable(each) for each in (gradient, curvature))
    if not (callable(log_density) and all(optional)):
        raise InputError("log_density, gradient and curvature must be functions of a vector.")
    if hessian and curvature:
        raise InputError("curvature stands in for the function hessian; give only one of them.")
    plan.check_for_density(method, curvature is not None)


def _read_starts(start: Any, names: Sequence[str] | None) -> tuple[Array, tuple[str, ...]]:
    """One starting point per row, and the parameters' names."""
    if isinstance(start, Mapping | pd.Series):
        start = [dict(start)]
    if isinstance(start, list | tuple) and start and isinstance(start[0], Mapping):
        start = pd.DataFrame(list(start))
    starts = np.atleast_2d(_numbers("start", start))
    if starts.ndim > 2 or not starts.size or not np.isfinite(starts).all():
        raise InputError(
            "start must hold a finite number for each parameter, or a row of them for each of "
            "several starting points."
        )
    size = starts.shape[1]
    if names is None:
        labelled = isinstance(start, pd.DataFrame) and start.columns.inferred_type == "string"
        names = list(start.columns) if labelled else [f"x{at + 1}" for at in range(size)]
    found = (names,) if isinstance(names, str) else tuple(map(str, names))
    if not len(found) == len(set(found)) == size:
        raise InputError(
            f"names must give a different name to each of the {size} parameters. Several starting "
            "points go in rows, as in start=[[-1], [1]]."
        )
    return starts, found


def _read_bounds(bounds: Any, starts: Array, names: Sequence[str]) -> Bounds:
    """From a (low, high) pair for each parameter, or for those that a dict names."""
    pairs = [None] * len(names) if bounds is None else bounds
    if isinstance(bounds, Mapping):
        named = (
            dict(zip(positions_of(bounds, names), bounds.values(), strict=True)) if bounds else {}
        )
        pairs = [named.get(at) for at in range(len(names))]
    try:
        ends = [(None, None) if pair is None else pair for pair in pairs]
        ends = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in ends]
        low, high = np.array(ends, float).reshape(len(names), 2).T
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be a list with a (low, high) pair for each of the {len(names)} "
            "parameters, with None for an open end, as in [(0, None)]."
        ) from None
    found = Bounds(low, high)
    for row, at in np.argwhere(~found.contains(starts))[:1]:
        raise InputError(
            f"The start of {names[at]!r}, {starts[row, at]:g}, must lie strictly inside its bounds "
            f"({low[at]:g}, {high[at]:g})."
        )
    return found


def _read_precision(precision: Any, size: int) -> Array:
    """The precision of each parameter's Normal prior."""
    values = _numbers("prior_precision", precision)
    if values.shape not in ((), (size,)) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"prior_precision must be a number of at least 0, or {size:,} of them.")
    return values + np.zeros(size)


def _read_form(
    name: str, blocks: Any, curvature: Function | None, bounds: Bounds, names: Sequence[str]
) -> Form:
    """The form of the Hessian, with the arguments that go with it."""
    if (name == "block") != (blocks is not None):
        raise InputError("hessian='block' and blocks= go together; give both or neither.")
    if name == "kronecker" and (curvature is None or not bounds.open):
        raise InputError(
            "hessian='kronecker' needs curvature= to return each layer's two factors, and "
            "parameters without bounds."
        )
    groups = [np.arange(len(names))] if name == "full" else []
    if blocks is not None:
        groups = _groups(list(blocks), names)
    if sum(len(each) ** 2 for each in groups) > MOST_FOR_FULL_MATRIX**2:
        raise InputError(
            f"A Hessian with blocks of up to {max(map(len, groups)):,} parameters is too large to "
            "hold. Use hessian='diagonal', 'kronecker', or 'block' with smaller blocks."
        )
    return Form(name, tuple(groups), curvature)


def _groups(blocks: list[Any], names: Sequence[str]) -> list[Array]:
    if all(isinstance(each, Integral) for each in blocks):
        groups = np.split(np.arange(sum(blocks)), np.cumsum(blocks, dtype=int)[:-1])
    else:
        groups = [np.array(positions_of(each, names)) for each in blocks]
    if not all(len(each) and (np.diff(each) > 0).all() for each in groups) or not np.array_equal(
        np.sort(np.concatenate(groups)), np.arange(len(names))
    ):
        raise InputError(
            f"blocks must hold each of the {len(names):,} parameters once: as sizes that add up "
            "to that, or as lists of names in the parameters' order."
        )
    return groups


def _numbers(name: str, values: Any) -> Array:
    try:
        return np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, in rows of equal length.") from None
