"""The Python code of one factor, and its evaluation on complete rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.functions import CONSTANTS, FUNCTIONS, TRANSFORMS, Coded
from bayesglm.data.formula.messages import which_rows
from bayesglm.data.formula.scope import release
from bayesglm.data.formula.text import refuse_misread
from bayesglm.data.formula.transforms import PatsyTransform, Transform
from bayesglm.data.formula.variables import Labels, Variable, read_variable, to_series
from bayesglm.errors import DataError, FormulaError
from bayesglm.phrases import brief


@dataclass(frozen=True)
class Expression:
    """A factor as written. Two are equal when they compute the same thing.

    Attributes
    ----------
    code : str
        Python in which every column is `Q('name')`.
    name : str
        How column names spell it.
    columns : tuple
        The columns of the data that it reads.
    captured : mapping
        What it takes from the caller's scope.
    row_wise : bool
        Whether its syntax alone shows that a row's value does not depend on other rows.
    """

    schema = "formula.expression"

    code: str
    name: str = field(compare=False)
    columns: tuple[Hashable, ...] = field(compare=False)
    captured: Mapping[str, Any] = field(compare=False, default_factory=dict)
    row_wise: bool = field(compare=False, default=True)

    @property
    def is_column(self) -> bool:
        """Whether it is a column and nothing more."""
        return self.code == f"Q({self.columns[0]!r})"

    @property
    def is_offset(self) -> bool:
        """Whether it is `offset(...)`."""
        return self.code.startswith("offset(")

    def evaluate(
        self, variables: Mapping[Hashable, Variable], index: pd.Index, memory: Memory
    ) -> Variable | Coded:
        """The value in each row, all finite and none missing."""
        if self.is_column:
            return variables[self.columns[0]]
        try:
            with np.errstate(all="ignore"):
                result = eval(_compiled(self.code), self._namespace(variables, memory))
                return _checked(self.name, result, len(index))
        except _Undefined as error:
            wrong = error.rows if error.rows.shape == index.shape else np.ones(len(index), bool)
            raise DataError(
                f"{brief(self.name)!r} is undefined or infinite in {which_rows(index, wrong)}"
                f"{self._example(variables, wrong)}. Correct or remove those rows, or change "
                "the term."
            ) from None
        except DataError as error:
            raise DataError(f"In {brief(self.name)!r}: {error}") from None
        except Exception as error:
            self._blame_column(variables)
            # Python would name the code behind a function, which the user has never seen.
            cause = re.sub(r"^[\w.]+\(\) ", "the function ", str(error))
            if "truth value" in cause:
                cause = "for a value in each row, use &, |, ~, ifelse(), pmin() and pmax()."
            if isinstance(error, AttributeError) and hasattr(error.obj, "dt"):
                part = hasattr(error.obj.dt, str(error.name))  # type: ignore[attr-defined]
                cause = f"write .dt.{error.name} for that part of a time." if part else cause
            raise FormulaError(f"{brief(self.name)!r} cannot be computed: {cause}") from error

    def _blame_column(self, variables: Mapping[Hashable, Variable]) -> None:
        """Refuse a column of times, or of text that is not meant as text, if it is the cause."""
        labels = {
            column: variable
            for column in self.columns
            if isinstance(variable := variables[column], Labels)
            and re.search(re.escape(f"Q({column!r})") + r"(?!\.str\.)", self.code)
        }
        times = {name: each for name, each in labels.items() if each.kind == "time"}
        # Times are the cause only if numbers in their place would do.
        numbers = {name: Numbers(each.codes + 1.0) for name, each in times.items()}
        at_fault = bool(times) and self._computes({**variables, **numbers})
        for column, variable in labels.items():
            if at_fault or column not in times:
                refuse_misread(column, variable)

    def _computes(self, variables: Mapping[Hashable, Variable]) -> bool:
        try:
            with np.errstate(all="ignore"):
                eval(_compiled(self.code), self._namespace(variables, Memory()))
        except Exception as error:
            return isinstance(error, _Undefined | DataError)  # these come of the values alone
        return True

    def _namespace(self, variables: Mapping[Hashable, Variable], memory: Memory) -> dict[str, Any]:
        names: dict[str, Any] = {**CONSTANTS, **FUNCTIONS}
        names |= {name: partial(memory.apply, learn) for name, learn in TRANSFORMS.items()}
        for name, captured in self.captured.items():
            names[name] = release(captured)
            if kind := getattr(captured, "__patsy_stateful_transform__", None):
                names[name] = partial(memory.apply, partial(PatsyTransform.learn, kind))
        return names | {
            "Q": lambda column: to_series(variables[column]),
            "_stored": variables.__getitem__,
            "_counted": _counted,
            "_defined": _defined,
        }

    def _example(self, variables: Mapping[Hashable, Variable], wrong: Array) -> str:
        values = [to_series(variables[name])[wrong].tolist()[0] for name in self.columns[:3]]
        pairs = (f"{name} = {value!r}" for name, value in zip(self.columns, values, strict=False))
        return f" (first where {', '.join(pairs)})"


@dataclass(frozen=True)
class Grouping(Expression):
    """What follows the bar of a group term: each value is a level, and new ones may appear."""

    schema = "formula.grouping"


@dataclass(frozen=True)
class Times(Grouping):
    """The times of an `ar1()` term. The code of a new one says where it lies among the others."""

    schema = "formula.times"


class Memory:
    """The stateful transforms of an expression, in the order that it calls them.

    Each is learned from the first data that reach it, whose rows have the frequency `weights`, and
    is replayed after that.
    """

    def __init__(self, learned: tuple[Transform, ...] = (), weights: Array | None = None) -> None:
        self.learned = learned
        self._weights = weights
        self._calls = 0

    def apply(self, learn: Callable[..., Transform], *args: Any, **options: Any) -> Any:
        """Apply the next transform."""
        if args and getattr(args[0], "dtype", None) == np.float64:
            # One bad row would spoil what is learned, and with it every other row.
            _require_finite(np.asarray(args[0]).T)
        if self._calls == len(self.learned):
            self.learned += (learn(self._weights, *args, **options),)
        self._calls += 1
        return self.learned[self._calls - 1].apply(*args, **options)


def evaluate_constant(code: str, captured: Mapping[str, Any]) -> Any:
    """The value of code that reads no column."""
    released = {name: release(value) for name, value in captured.items()}
    return eval(_compiled(code), {**CONSTANTS, **FUNCTIONS, **released})


def bare_column(name: str, column: Hashable) -> Expression:
    """The expression that is one column of the data."""
    return Expression(f"Q({column!r})", name, (column,))


class _Undefined(Exception):
    def __init__(self, rows: Array) -> None:
        self.rows = rows


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _counted(value: Any) -> Any:
    return value.astype(np.float64) if getattr(value, "dtype", None) == np.bool_ else value


def _defined(value: Any) -> Any:
    if np.ndim(value) == 1 and (absent := np.asarray(pd.isna(value))).any():
        raise _Undefined(absent)
    return value


def _require_finite(columns: Array) -> None:
    finite = np.isfinite(columns)
    if not finite.all():
        raise _Undefined(~np.logical_and.reduce(np.atleast_2d(finite)))


def _checked(name: str, result: Any, n_rows: int) -> Variable | Coded:
    variable = result.labels if isinstance(result, Coded) else _as_variable(name, result)
    values = variable.codes if isinstance(variable, Labels) else variable.values
    if values.shape[-1] != n_rows:
        raise ValueError(f"it gives {values.shape[-1]:,} values for {n_rows:,} rows.")
    _require_finite(np.where(values < 0, np.nan, 0) if isinstance(variable, Labels) else values)
    return result if isinstance(result, Coded) else variable


def _as_variable(name: str, result: Any) -> Variable:
    if isinstance(result, pd.Series | pd.DataFrame) and not result.index.is_monotonic_increasing:
        raise ValueError("it changes the order of the rows.")
    if np.ndim(result) not in (1, 2) or 0 in np.shape(result)[1:]:
        raise ValueError("it does not give a value for each row.")
    if np.ndim(result) == 1:
        return read_variable(name, result if hasattr(result, "dtype") else pd.Series(result))
    matrix = np.asarray(result)
    if matrix.shape[1] == 1:
        return read_variable(name, matrix[:, 0])
    return Numbers(np.ascontiguousarray(matrix.T, dtype=np.float64))
