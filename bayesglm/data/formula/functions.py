"""The functions and constants that every formula can use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import censoring, splines, transforms
from bayesglm.data.formula.levels import plain_levels, sorted_levels
from bayesglm.data.formula.r_syntax import instead_of
from bayesglm.data.formula.variables import Labels, as_labels, read_variable
from bayesglm.phrases import listing


@dataclass(frozen=True, eq=False)
class Coded:
    """A column that the user has declared a factor, perhaps with its contrast and levels."""

    labels: Labels
    contrast: Any = None
    levels: tuple[Any, ...] | None = None


def _coded(data: Any, contrast: Any = None, levels: Any = None) -> Coded:
    if not isinstance(data, Coded):
        if not isinstance(data, Numbers | Labels):
            data = read_variable("C()", pd.Series(data))
        data = Coded(as_labels(data))
    if levels is not None:
        if np.isscalar(levels) and not isinstance(levels, str):
            raise ValueError("its levels must be a list, as in levels=c(1, 2, 3).")
        levels = plain_levels(levels)
        if len(set(levels)) < len(levels):
            raise ValueError("its levels must be distinct.")
        data = replace(data, levels=levels)
    return data if contrast is None else replace(data, contrast=contrast)


def _factor(data: Any, levels: Any = None, *labels: Any) -> Coded:
    if labels:
        raise ValueError(f"it takes no labels.{instead_of('factor(labels)')}")
    return _coded(data, levels=levels)


@dataclass(frozen=True)
class Relevel:
    """R's `relevel`: the levels, with the reference first."""

    schema = "transform.relevel"

    levels: tuple[Any, ...]

    @classmethod
    def learn(cls, _: Array | None, /, data: Any, ref: Any) -> "Relevel":
        """Put `ref` first: the name of a level or, as in R, its position from 1.

        A number that R would refuse, since it is no position or `data` is no factor, is a level.
        """
        coded = _coded(data)
        levels = declared = coded.levels or sorted_levels(coded.labels)
        if coded.levels is None and coded.labels.kind == "category":
            declared = plain_levels(coded.labels.levels)
        is_factor = isinstance(data, Coded) or data.dtype.kind not in "fiu"
        is_number = isinstance(ref, Real) and not isinstance(ref, bool)
        if is_factor and is_number and ref in range(1, len(declared) + 1):
            ref = declared[int(ref) - 1]
        elif isinstance(ref, str) and ref not in levels:
            ref = next((level for level in levels if ref in _spellings(level)), ref)
        if ref not in levels:
            raise ValueError(f"{ref!r} is not among its levels, {listing(levels)}.")
        return cls(tuple(sorted(levels, key=lambda level: level != ref)))

    def apply(self, data: Any, *_: Any, **__: Any) -> Coded:
        """The factor with those levels."""
        return _coded(data, levels=self.levels)


def _spellings(level: Any) -> tuple[str, ...]:
    """A level as Python and R print it."""
    if isinstance(level, bool):
        return str(level), str(level).upper()
    return (str(level), f"{level:.15g}") if isinstance(level, float) else (str(level),)


def _concatenate(*values: Any) -> list[Any]:
    return [each for value in values for each in (value if np.ndim(value) else [value])]


def _sum(values: Any, *more: Any, **options: Any) -> Any:
    """R's total of all its arguments, or Python's sum of a list of columns."""
    if isinstance(values, pd.Series | np.ndarray) and more:
        return sum(map(np.sum, (values, *more)))
    return sum(values, *more, **options)


def _range(*values: Any) -> Any:
    """R's two ends of a column, or Python's run of whole numbers."""
    return [np.min(values), np.max(values)] if np.ndim(values[0]) else range(*values)


def _round(x: Any, digits: int = 0, *, decimals: int = 0) -> Any:
    return np.round(x, digits or decimals)


def _identity(x: Any) -> Any:
    return x


def _cbind(*columns: Any) -> Array:
    return np.column_stack([transforms.vector(column) for column in columns])


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


CONTRASTS = {
    name: getattr(patsy, name)
    for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
}
_NUMPY = "log1p", "log2", "log10", "exp", "expm1", "sqrt", "sin", "cos", "tan", "floor", "sign"
_ROW_WISE_FUNCTIONS: dict[str, Any] = {
    "I": _identity,
    "C": _coded,
    "factor": _factor,
    "offset": _identity,
    "cbind": _cbind,
    **censoring.FUNCTIONS,
    "log": _log,
    "abs": np.abs,
    "round": _round,
    "ceiling": np.ceil,
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "c": lambda *values: list(values),
    "pmin": np.minimum,
    "pmax": np.maximum,
    **{name: getattr(np, name) for name in _NUMPY},
    **CONTRASTS,
}
_TYPES = {kind.__name__: kind for kind in (bool, int, float, str)}
_PYTHON: tuple[Any, ...] = len, min, max, sum, pow, list, tuple, dict, set, sorted, zip, map

FUNCTIONS: dict[str, Any] = {
    **_ROW_WISE_FUNCTIONS,
    **_TYPES,
    **{function.__name__: function for function in _PYTHON},
    "mean": np.mean,
    "median": np.median,
    "sd": lambda x: np.std(x, ddof=1),
    "range": _range,
    # A formula's f() is compiled to _f() if that is here. Files of format 1 call the plain names.
    "_c": _concatenate,
    "_pmin": lambda *columns: reduce(np.minimum, columns),
    "_pmax": lambda *columns: reduce(np.maximum, columns),
    "_sum": _sum,
    "_vector": transforms.numeric,
}
CONSTANTS: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "TRUE": True,
    "FALSE": False,
    **_TYPES,
    **CONTRASTS,
}
# Each is given the frequency weights, or None, and then the arguments of the call.
TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    "center": transforms.Standardize.learn_center,
    "standardize": transforms.Standardize.learn,
    "scale": transforms.Standardize.learn_scale,
    "poly": transforms.Polynomial.learn,
    "relevel": Relevel.learn,
    "bs": splines.BSpline.learn,
    "ns": splines.NaturalSpline.learn,
    "cr": splines.CubicSpline.learn,
    "cc": splines.CubicSpline.learn_cyclic,
    "te": splines.Tensor.learn,
}
ROW_WISE = {*_ROW_WISE_FUNCTIONS, *TRANSFORMS}
