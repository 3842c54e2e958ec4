"""What a formula may take from the code around it: functions, modules and constants."""

from __future__ import annotations

import copy
import datetime
import importlib
import sys
from collections import ChainMap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

_SCALARS = (Number, str, bytes, np.generic, datetime.date, datetime.timedelta, type(None))
_COLLECTIONS = (list, tuple, range, set, frozenset, dict, np.ndarray, pd.Index)
_LIBRARIES = {"numpy", "pandas", "math", "patsy"}


def caller_scope(depth: int) -> Mapping[str, Any]:
    """The variables of a caller; depth 1 is the caller of the function that calls this."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass(frozen=True, eq=False)
class Scope:
    """Where a formula's names are looked up: the data's columns, then the caller's variables."""

    columns: Mapping[Hashable, Any]
    n_rows: int
    outside: Mapping[str, Any]


@dataclass(frozen=True)
class Module:
    """A module, held by name because modules do not pickle."""

    name: str


@dataclass(frozen=True, eq=False)
class Contrast:
    """One of patsy's contrast objects, held in parts because they do not pickle."""

    schema = "formula.patsy_contrast"

    kind: type
    attributes: dict[str, Any]


def is_capturable(value: Any) -> bool:
    """Whether a value is a function, a module or a constant."""
    simple = isinstance(value, (ModuleType, *_SCALARS, *_COLLECTIONS))
    return simple or callable(value) or _is_contrast(value)


def has_a_value_per_row(value: Any, n_rows: int) -> bool:
    """Whether a constant could pass for a column of the data."""
    if isinstance(value, dict):
        return any(has_a_value_per_row(item, n_rows) for item in value.values())
    if isinstance(value, np.ndarray | pd.Index | pd.Series):
        return value.shape[:1] == (n_rows,)
    return isinstance(value, list | tuple | range) and len(value) == n_rows


def capture(value: Any) -> Any:
    """A value as it is now, safe from later changes and ready to pickle."""
    if isinstance(value, ModuleType):
        return Module(value.__name__)
    if callable(value):
        return value
    if _is_contrast(value):
        return Contrast(type(value), copy.deepcopy(vars(value)))
    return copy.deepcopy(value)


def can_change(captured: Any) -> bool:
    """Whether a captured value is, or holds, code of the user's, whose state was not copied."""
    if isinstance(captured, dict | list | tuple):
        return any(map(can_change, captured.values() if isinstance(captured, dict) else captured))
    if isinstance(captured, Module):
        return captured.name.partition(".")[0] not in _LIBRARIES
    library = getattr(captured, "__module__", None) or type(captured).__module__
    is_plain = isinstance(captured, type | np.ufunc) and library.partition(".")[0] in _LIBRARIES
    return callable(captured) and not is_plain


def release(captured: Any) -> Any:
    """The value that `capture` was given."""
    if isinstance(captured, Module):
        return importlib.import_module(captured.name)
    if isinstance(captured, Contrast):
        contrast: Any = object.__new__(captured.kind)
        vars(contrast).update(captured.attributes)
        return contrast
    return captured


def _is_contrast(value: Any) -> bool:
    return (
        hasattr(type(value), "code_without_intercept") or type(value).__name__ == "ContrastMatrix"
    )
