"""What is left of the rows of a model that was saved without them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from bayesglm.arrays import Array
from bayesglm.data.design.absent import Absent
from bayesglm.data.design.base import Columns, Design
from bayesglm.data.design.rows import Observations, Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.errors import UndefinedError
from bayesglm.inference.linear_data import LinearData, ReducedRows


def refuse(*_: Any, **__: Any) -> NoReturn:
    """Say that the rows are gone."""
    raise UndefinedError(
        "This needs the rows of the fit, which were saved with remove_data=True. Pass new rows "
        "where the method takes them, or save the original results with their data."
    )


@dataclass(frozen=True, eq=False)
class Removed(Absent):
    """A vector of which only the length is left."""

    length: int

    refuse = staticmethod(refuse)

    def __len__(self) -> int:  # type: ignore[override]
        return self.length


@dataclass(frozen=True, eq=False)
class RemovedDesign(Design):
    """A design of which only the columns' names and the number of rows are left."""

    columns: Columns
    n_rows: int

    block_rows = property(refuse)
    take = statistics = refuse


@dataclass(frozen=True, eq=False)
class Remnant:
    """Counts of the rows, and the few things that a model worked out from them.

    Attributes
    ----------
    used, dropped : int
    nobs : float
        The used rows, each counted by its frequency weight.
    missing : mapping of str to int
    variables : tuple
        The names of the columns in use.
    vectors : tuple of str
        Which of those of `vectors_of` the rows had.
    trials : tuple
        The columns that held the number of trials.
    start, missing_moments
        As in the model that had the rows.
    reduced : LinearData or None
        All that a linear Gaussian likelihood needs of the rows.
    """

    used: int
    dropped: int
    nobs: float
    missing: Mapping[str, int]
    variables: tuple[Hashable, ...]
    vectors: tuple[str, ...]
    trials: tuple[Hashable, ...]
    start: Array
    missing_moments: Mapping[str, int]
    reduced: LinearData | None

    def plus(self, table: Table, rows: Rows, reduced: LinearData | None) -> Remnant:
        """With some more rows counted; `reduced` stands for old and new together."""
        weight = rows.n_rows if table.freq_weights is None else float(table.freq_weights.sum())
        return replace(
            self,
            used=self.used + rows.n_rows,
            dropped=self.dropped + table.n_dropped,
            nobs=self.nobs + weight,
            missing=dict(Counter(self.missing) + Counter(table.missing)),
            vectors=tuple(dict.fromkeys(self.vectors + vectors_of(table, rows))),
            reduced=reduced,
        )

    def stand_ins(
        self, columns: Sequence[Columns], centers: tuple[Array, ...]
    ) -> tuple[Table, Rows]:
        """A table and rows that have the counts, and refuse any use of the values."""
        used: Any = Removed(self.used)
        offered: Any = Removed(self.used + self.dropped)
        vector = dict.fromkeys(self.vectors, used).get
        variables, kept = dict.fromkeys(self.variables, used), used if self.dropped else None
        designs = tuple(RemovedDesign(each, self.used) for each in columns)
        offset, frequency = vector("offset"), vector("freq_weights")
        complete = CompleteRows(variables, offered, used, kept, self.missing)
        rows = ReducedRows(designs, centers, Observations(used, vector("size"), frequency, offset))
        object.__setattr__(rows, "reduced", self.reduced)
        return Table(designs, used, offset, frequency, vector("var_weights"), complete), rows


def vectors_of(table: Table, rows: Rows) -> tuple[str, ...]:
    """The names of the optional vectors that some rows have."""
    found = {name: getattr(table, name) for name in ("offset", "freq_weights", "var_weights")}
    found["size"] = rows.observed.size
    return tuple(name for name, vector in found.items() if vector is not None)
