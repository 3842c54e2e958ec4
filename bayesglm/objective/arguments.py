"""Read and check the arguments of `laplace_approximation`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.arguments import positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError
from bayesglm.objective.bounds import Bounds
from bayesglm.objective.curvature import Form
from bayesglm.objective.density import Function
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX


def read_starts(start: Any, names: Sequence[str] | None) -> tuple[Array, tuple[str, ...]]:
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


def read_bounds(bounds: Any, starts: Array, names: Sequence[str]) -> Bounds:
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


def read_precision(precision: Any, size: int) -> Array:
    """The precision of each parameter's Normal prior."""
    values = _numbers("prior_precision", precision)
    if values.shape not in ((), (size,)) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"prior_precision must be a number of at least 0, or {size:,} of them.")
    return values + np.zeros(size)


def read_form(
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
