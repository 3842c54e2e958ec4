"""The data as a model uses them, and what it remembers in order to read more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns, ColumnStatistics, Design
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula.complete import Argument, CompleteRows
from bayesglm.data.formula.frames import Frame, as_frame
from bayesglm.data.formula.levels import sorted_levels
from bayesglm.data.formula.variables import Labels, has_long_integers, merged_as_floats, to_series
from bayesglm.data.formula.vectors import checked


@dataclass(frozen=True, eq=False)
class Table:
    """The complete rows of a data set, ready for fitting or prediction.

    Attributes
    ----------
    designs : tuple of Design
        The mean's design, then the dispersion's if there is one.
    response : RawResponse or None
    offset : ndarray or None
        The sum of `offset=`, the formula's offsets and the log of the exposure.
    freq_weights, var_weights : ndarray or None
    """

    designs: tuple[Design, ...]
    response: RawResponse | None
    offset: Array | None
    freq_weights: Array | None
    var_weights: Array | None
    complete: CompleteRows

    @classmethod
    def assemble(
        cls,
        designs: tuple[Design, ...],
        response: RawResponse | None,
        rows: CompleteRows,
        given: Mapping[str, Any],
        offsets: Sequence[Array] = (),
    ) -> Table:
        """Join designs and response with the offset, exposure and weights in `given`."""
        vectors = checked(given, rows)
        addends = list(offsets)
        if "offset" in vectors:
            addends.append(vectors["offset"])
        if "exposure" in vectors:
            addends.append(np.log(vectors["exposure"]))
        offset = sum(addends[1:], addends[0]) if addends else None
        weights = vectors.get("freq_weights"), vectors.get("var_weights")
        return cls(designs, response, offset, *weights, rows)

    @property
    def index(self) -> pd.Index:
        """The labels of the kept rows."""
        return self.complete.index

    @property
    def input_index(self) -> pd.Index:
        """The labels of all rows."""
        return self.complete.input_index

    @property
    def kept(self) -> Array | None:
        """The positions of the kept rows among all rows; None when all were kept."""
        return self.complete.kept

    @property
    def n_dropped(self) -> int:
        """How many rows were left out."""
        return len(self.input_index) - len(self.index)

    @property
    def missing(self) -> Mapping[str, int]:
        """How many rows each column is missing in; complete columns are not listed."""
        return self.complete.missing

    @cached_property
    def data(self) -> pd.DataFrame:
        """The kept rows of the columns in use, as numbers, bool, Categorical or times."""
        named = (key for key in self.complete.variables if not isinstance(key, Argument))
        return self.select(named, every_digit=True)

    def statistics(self) -> tuple[ColumnStatistics, ...]:
        """Summaries of each design's columns."""
        return tuple(design.statistics(self.freq_weights) for design in self.designs)

    def select(self, names: Iterable[Hashable], every_digit: bool = False) -> pd.DataFrame:
        """Some columns of `data`; by default long integers are floats unless some would merge."""
        columns = {name: self._column(name, every_digit) for name in names}
        return pd.DataFrame(columns, index=self.index, copy=False)

    def _column(self, name: Hashable, every_digit: bool) -> Any:
        if isinstance(variable := self.complete.variables[name], Numbers):
            return _numbers(variable, every_digit)
        # The notes ask for each factor many times, and to sort its levels is the slow part.
        if name not in self._factors:
            self._factors[name] = _labelled(variable)
        return self._factors[name].copy()

    @cached_property
    def _factors(self) -> dict[Hashable, Any]:
        return {}


class Reader(ABC):
    """Everything learned from the training data that is needed to read new data alike.

    Attributes
    ----------
    formula, dispersion_formula : str or None
    sources : mapping of str to str or None
        For each of offset, exposure and the weights that is in use, the name of its column;
        None where it was given as a vector.
    """

    formula: str | None
    dispersion_formula: str | None
    sources: Mapping[str, str | None]

    @property
    def side_formulas(self) -> Mapping[str, str]:
        """The formula of each design after the mean's, by the name of a family's parameter."""
        return {}

    @property
    @abstractmethod
    def columns(self) -> tuple[Columns, ...]:
        """The columns of each design."""

    @property
    @abstractmethod
    def variables(self) -> Mapping[str, tuple[str, ...]]:
        """The columns of the data behind each term."""

    def frame(self, new: Any) -> Frame:
        """The columns of new data."""
        return as_frame(new, [name for names in self.variables.values() for name in names])

    @abstractmethod
    def read(
        self,
        new: Any,
        *,
        response: bool = False,
        weights: bool = False,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        """Read new rows. Those with missing values are left out, as `Table.kept` shows.

        Parameters
        ----------
        new : DataFrame or another table
        response : bool
            Whether to read the response too.
        weights : bool
            Whether to read `var_weights` too.
        offset, exposure : str or array_like, optional
            Used in place of the model's own `offset=` or `exposure=` column.
        """


def _numbers(variable: Numbers, every_digit: bool) -> Array:
    stored = variable.stored()
    if (has_long_integers if every_digit else merged_as_floats)(stored):
        return stored.copy()
    if variable.owner is None:
        return variable.floats()
    # A column large enough to be read in place is shown in place too.
    view = stored.astype(np.float64, copy=False)
    view.flags.writeable = False
    return view


def _labelled(variable: Labels) -> Any:
    if variable.kind in ("boolean", "time"):
        return to_series(variable).array
    levels = pd.Index(sorted_levels(variable), tupleize_cols=False)
    codes = levels.get_indexer(variable.levels)[variable.codes]
    return pd.Categorical.from_codes(codes, levels, variable.ordered)
