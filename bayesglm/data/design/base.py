"""A whole design matrix, filled one block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Selection
from bayesglm.linalg.matrix import Matrix


@dataclass(frozen=True, eq=False)
class PooledColumns:
    """A curve or group term, whose coefficients share a scale.

    Attributes
    ----------
    kind : str
        "group", which covers `ar1()`, or the name of a curve's function.
    shrunk : ndarray of int
        The columns that share it: all of the term's but a spline's straight lines.
    spare : int or None
        A group term's column for new levels. No training row uses it, and it is not reported.
    unit : float
        The spread of what a varying slope or a curve multiplies.
    levels : tuple
        Of a group term, or of a curve's `by`.
    basis : object
        A curve's basis functions.
    inputs : tuple of str
        The names of a curve's arguments.
    grouping : str
        What follows a group term's bar, such as "g" or "a:b".
    effect : str
        What varies by group, named as the common coefficient is: "Intercept", "x" or "f[T.b]".
    block : str or None
        Shared by the terms that are correlated with one another, such as "(1 + x | g)".
    gaps : ndarray or None
        For `ar1()`, whose levels are times: the steps between them, infinite between two series.
    """

    schema = "formula.pooled_columns"

    kind: str
    shrunk: Array
    spare: int | None = None
    unit: float = 1.0
    levels: tuple[Any, ...] = ()
    basis: Any = None
    inputs: tuple[str, ...] = ()
    grouping: str = ""
    effect: str = ""
    block: str | None = None
    gaps: Array | None = None

    @property
    def members(self) -> Array:
        """The columns that the term's prior covers."""
        return self.shrunk if self.spare is None else np.append(self.shrunk, self.spare)


@dataclass(frozen=True)
class Columns:
    """What the columns of a design are called and how they group.

    Attributes
    ----------
    names : tuple of str
        One name per column.
    terms : mapping of str to slice
        The columns of each term, in order.
    intercept : int or None
        The position of the column of ones.
    pools : mapping of str to Pool
        The curves and group terms. Their columns follow all others, with the spare ones last.
    """

    schema = "formula.columns"

    names: tuple[str, ...]
    terms: Mapping[str, slice]
    intercept: int | None
    pools: Mapping[str, PooledColumns] = field(default_factory=dict)

    @property
    def n_reported(self) -> int:
        """The number of columns before the spare ones."""
        return len(self.names) - sum(pool.spare is not None for pool in self.pools.values())

    @property
    def blocks(self) -> dict[str, list[str]]:
        """The terms of each block of correlated effects."""
        found: dict[str, list[str]] = {}
        for term, pool in self.pools.items():
            if pool.block is not None:
                found.setdefault(pool.block, []).append(term)
        return found

    def pooled(self, *kinds: str) -> Array:
        """Whether each column shares the scale of a term of these kinds, or of any kind."""
        found = np.zeros(len(self.names), bool)
        for pool in self.pools.values():
            found[pool.members] = pool.kind in kinds or not kinds
        return found


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """Frequency-weighted summaries of each column.

    Attributes
    ----------
    mean : ndarray
        Zero for a group term's columns, so that the intercept is that of a typical group.
    spread : ndarray
        The sample sd, or the range of a two-valued column; zero for a constant one.
    center : ndarray
        What fitting subtracts from each column: the mean of a dense column when the design has
        an intercept, otherwise zero (and zero for the intercept itself).
    """

    mean: Array
    spread: Array
    center: Array


class Design(ABC):
    """The source of a design matrix's rows; it need never hold the whole matrix."""

    columns: Columns
    n_rows: int

    @property
    @abstractmethod
    def block_rows(self) -> int:
        """How many rows make a block that is efficient to work on."""

    @abstractmethod
    def take(self, rows: Selection, center: Array | None = None) -> Matrix:
        """The chosen rows, less `center`, which is zero for every sparse column."""

    @abstractmethod
    def statistics(self, frequency: Array | None) -> ColumnStatistics:
        """Summaries of the columns, with each row counted `frequency` times."""
