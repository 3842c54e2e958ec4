"""A whole design matrix, filled one block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from bayesglm.arrays import Array, Selection
from bayesglm.design.matrix import Matrix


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
    """

    names: tuple[str, ...]
    terms: Mapping[str, slice]
    intercept: int | None


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """Frequency-weighted summaries of each column.

    Attributes
    ----------
    mean : ndarray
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
