"""Stand-ins for rows that were left out of a saved file. Any use of the values says so."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NoReturn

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
    """A vector of which only the length is left, and for frequency weights the total."""

    length: int
    total: float | None = None

    refuse = staticmethod(refuse)

    def __len__(self) -> int:  # type: ignore[override]
        return self.length

    def sum(self) -> float:
        """The total, if it was kept."""
        return refuse() if self.total is None else self.total


@dataclass(frozen=True, eq=False)
class RemovedDesign(Design):
    """A design of which only the columns' names and the number of rows are left."""

    columns: Columns
    n_rows: int

    block_rows = property(refuse)
    take = statistics = refuse


def has_rows(rows: Rows) -> bool:
    """Whether the values are still there."""
    return not isinstance(rows.designs[0], RemovedDesign)


def counted(*vectors: Any) -> Any:
    """What stands for some vectors end to end; None if each is None."""
    if all(each is None for each in vectors):
        return None
    return Removed(sum(len(each) for each in vectors if each is not None))


def counted_table(*tables: Table) -> Table:
    """The counts of some tables' rows, one after another."""
    used: Any = counted(*(table.index for table in tables))
    missing = dict(sum((Counter(table.missing) for table in tables), Counter()))

    def vector(name: str) -> Any:
        return None if all(getattr(table, name) is None for table in tables) else used

    frequency: Any = None
    if vector("freq_weights") is not None:
        totals = (len(t.index) if t.freq_weights is None else t.freq_weights.sum() for t in tables)
        frequency = Removed(len(used), float(sum(totals)))
    offered = counted(*(table.input_index for table in tables))
    variables = dict.fromkeys(tables[0].complete.variables, used)
    kept = None if len(offered) == len(used) else used
    return Table(
        tuple(RemovedDesign(design.columns, len(used)) for design in tables[0].designs),
        used,
        vector("offset"),
        frequency,
        vector("var_weights"),
        CompleteRows(variables, offered, used, kept, missing),
    )


def counted_rows(table: Table, like: Rows, reduced: LinearData | None) -> Rows:
    """The rows of a counted table, with their reduction if the likelihood has one."""
    used: Any = table.index
    size = None if like.observed.size is None and table.var_weights is None else used
    observed = Observations(used, size, table.freq_weights, table.offset)
    rows = ReducedRows(table.designs, like.centers, observed)
    object.__setattr__(rows, "reduced", reduced)
    return rows
