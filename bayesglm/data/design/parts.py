"""The pieces whose row-by-row products make a design's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bayesglm.arrays import Array, Selection

_GLANCE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Numbers:
    """One numeric column, or k of them as a k x n array, left in the type and place it came in.

    Attributes
    ----------
    values : ndarray
    kept : ndarray or None
        The positions of the rows in use; None for all.
    owner : object
        What `values` is a view of. While it is held, pandas copies before it writes.
    """

    schema = "numbers"

    values: Array
    kept: Array | None = None
    owner: Any = None

    @property
    def width(self) -> int:
        """The number of columns."""
        return 1 if self.values.ndim == 1 else len(self.values)

    def stored(self, rows: Selection = slice(None)) -> Array:
        """Some rows, in their stored type."""
        return self.values[..., rows if self.kept is None else self.kept[rows]]

    def floats(self) -> Array:
        """A float64 copy of the rows in use."""
        return self.stored().astype(np.float64)

    def block(self, rows: Selection) -> Array:
        """Some rows as a k x m array."""
        return np.atleast_2d(self.stored(rows)).astype(np.float64, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbers, (self.stored(),)


@dataclass(frozen=True, eq=False)
class Indicators:
    """Zero-one columns of a factor; `column_of_level` is -1 for a level that has none."""

    codes: Array
    column_of_level: Array
    width: int

    def positions(self, rows: Selection) -> Array:
        """The column that holds each row's one."""
        return self.column_of_level.take(self.codes[rows])

    def block(self, rows: Selection) -> Array:
        """Some rows as a k x m array."""
        return np.arange(self.width)[:, None] == self.positions(rows)


@dataclass(frozen=True, eq=False)
class Contrasts:
    """The columns of a factor under any coding; `matrix` has one row per level."""

    codes: Array
    matrix: Array

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    def block(self, rows: Selection) -> Array:
        """Some rows as a k x m array."""
        return self.matrix[self.codes[rows]].T


class Basis(Protocol):
    """Some functions of d inputs."""

    @property
    def width(self) -> int:
        """The number of functions."""

    def at(self, x: Array) -> Array:
        """From d x m inputs to width x m values."""


@dataclass(frozen=True, eq=False)
class Expanded:
    """Basis functions of some numeric columns."""

    inputs: tuple[Numbers, ...]
    basis: Basis

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.basis.width

    def block(self, rows: Selection) -> Array:
        """Some rows as a k x m array."""
        x = np.vstack([each.block(rows) for each in self.inputs])
        # Ages, hours and days repeat, and a basis costs more than a look-up.
        if len(x) == 1 and len(np.unique(x[0, :_GLANCE_ROWS])) < min(x.size, _GLANCE_ROWS) / 2:
            values, places = np.unique(x[0], return_inverse=True)
            return self.basis.at(values[None]).take(places, axis=1)
        return self.basis.at(x)


Part: TypeAlias = Numbers | Indicators | Contrasts | Expanded


def side_by_side(columns: Sequence[Numbers]) -> list[Numbers]:
    """The same columns, with each evenly spaced run in one buffer joined into a 2-D view.

    A frame made from one array is then read by one NumPy call, in the order that memory holds it.
    """
    runs: list[list[Numbers]] = []
    for column in columns:
        if runs and _continues(runs[-1], column):
            runs[-1].append(column)
        else:
            runs.append([column])
    return [_joined(run) for run in runs]


def _continues(run: list[Numbers], column: Numbers) -> bool:
    last, new = run[-1].values, column.values
    alike = (
        new.base is not None
        and new.base is last.base
        and column.kept is run[-1].kept
        and new.ndim == 1
        and (new.shape, new.strides, new.dtype) == (last.shape, last.strides, last.dtype)
    )
    return alike and (len(run) == 1 or _gap(run[-1], column) == _gap(run[0], run[1]))


def _gap(first: Numbers, second: Numbers) -> int:
    return second.values.ctypes.data - first.values.ctypes.data


def _joined(run: list[Numbers]) -> Numbers:
    if len(run) == 1:
        return run[0]
    first = run[0].values
    strides = _gap(run[0], run[1]), *first.strides
    return Numbers(as_strided(first, (len(run), len(first)), strides, writeable=False), run[0].kept)
