"""The functions and constants that every formula can use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import splines, transforms
from bayesglm.data.formula.levels import plain_levels, sorted_levels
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
        levels = plain_levels(levels)
        if len(set(levels)) < len(levels):
            raise ValueError("its levels must be distinct.")
        data = replace(data, levels=levels)
    return data if contrast is None else replace(data, contrast=contrast)


def _factor(data: Any, levels: Any = None) -> Coded:
    return _coded(data, levels=levels)


@dataclass(frozen=True)
class Relevel:
    """R's `relevel`: the levels, with the reference first."""

    levels: tuple[Any, ...]

    @classmethod
    def learn(cls, data: Any, ref: Any) -> "Relevel":
        """Put `ref` first among the levels of the training data."""
        coded = _coded(data)
        levels = coded.levels or sorted_levels(coded.labels)
        if ref not in levels:
            raise ValueError(f"{ref!r} is not among its levels, {listing(levels)}.")
        return cls(tuple(sorted(levels, key=lambda level: level != ref)))

    def apply(self, data: Any, *_: Any, **__: Any) -> Coded:
        """The factor with those levels."""
        return _coded(data, levels=self.levels)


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
    "c": lambda *values: list(values),
    "log": _log,
    "abs": np.abs,
    "round": np.round,
    "ceiling": np.ceil,
    "ifelse": np.where,
    "pmin": np.minimum,
    "pmax": np.maximum,
    **{name: getattr(np, name) for name in _NUMPY},
    **CONTRASTS,
}
_TYPES = {kind.__name__: kind for kind in (bool, int, float, str)}
_PYTHON: tuple[Any, ...] = len, min, max, sum, pow, range, list, tuple, dict, set, sorted, zip, map

FUNCTIONS: dict[str, Any] = {
    **_ROW_WISE_FUNCTIONS,
    **_TYPES,
    **{function.__name__: function for function in _PYTHON},
    "mean": np.mean,
    "median": np.median,
    "sd": lambda x: np.std(x, ddof=1),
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
TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    "center": transforms.Standardize.learn_center,
    "standardize": transforms.Standardize.learn,
    "scale": transforms.Standardize.learn,
    "poly": transforms.Polynomial.learn,
    "relevel": Relevel.learn,
    "bs": splines.BSpline.learn,
    "ns": splines.NaturalSpline.learn,
    "cr": splines.CubicSpline.learn,
    "cc": splines.CubicSpline.learn_cyclic,
    "te": splines.Tensor.learn,
}
ROW_WISE = {*_ROW_WISE_FUNCTIONS, *TRANSFORMS}
