"""Join two tables that one reader read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.stacked import stack
from bayesglm.data.formula import Table
from bayesglm.data.formula.complete import CompleteRows
from bayesglm.data.formula.variables import Variable, as_labels

_MERGED_ROWS = 8192


def join_tables(first: Table, second: Table) -> Table:
    """The rows of one table, then those of the other."""
    assert first.response is not None
    assert second.response is not None
    rows = _join_rows(first.complete, second.complete)
    if not len(second.index):
        return replace(first, complete=rows)

    def vector(name: str, neutral: float) -> Array | None:
        found = [(getattr(table, name), len(table.index)) for table in (first, second)]
        if all(values is None for values, _ in found):
            return None
        return np.concatenate([np.full(n, neutral) if each is None else each for each, n in found])

    values = np.concatenate([first.response.values, second.response.values])
    return Table(
        tuple(map(stack, first.designs, second.designs)),
        replace(first.response, values=values, index=rows.index),
        vector("offset", 0.0),
        vector("freq_weights", 1.0),
        vector("var_weights", 1.0),
        rows,
    )


@dataclass(frozen=True, eq=False)
class JoinedVariables(Mapping[Hashable, Variable]):
    """The variables that all batches have, each joined only when it is asked for."""

    batches: tuple[Mapping[Hashable, Variable], ...]
    names: tuple[Hashable, ...]
    last_rows: int

    def __getitem__(self, name: Hashable) -> Variable:
        return _join_variable([batch[name] for batch in self.batches])

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _join_rows(first: CompleteRows, second: CompleteRows) -> CompleteRows:
    input_index = first.input_index.append(second.input_index)
    index, kept = input_index, None
    if first.kept is not None or second.kept is not None:
        before, after = (
            np.arange(len(rows.index)) if rows.kept is None else rows.kept
            for rows in (first, second)
        )
        kept = np.r_[before, after + len(first.input_index)]
        index = input_index[kept]
    missing = dict(Counter(first.missing) + Counter(second.missing))
    variables = _join_variables(first, second) if len(second.index) else first.variables
    return CompleteRows(variables, input_index, index, kept, missing)


def _join_variables(first: CompleteRows, second: CompleteRows) -> JoinedVariables:
    earlier, new = first.variables, second.variables
    names = tuple(name for name in earlier if name in new)
    if not isinstance(earlier, JoinedVariables):
        earlier = JoinedVariables((earlier,), names, len(first.index))
    if (count := earlier.last_rows + len(second.index)) > _MERGED_ROWS:
        return JoinedVariables((*earlier.batches, new), names, len(second.index))
    *batches, last = earlier.batches
    merged = {name: _join_variable([last[name], new[name]]) for name in names}
    return JoinedVariables((*batches, merged), names, count)


def _join_variable(pieces: Sequence[Variable]) -> Variable:
    numbers = [piece.stored() for piece in pieces if isinstance(piece, Numbers)]
    if len(numbers) == len(pieces):
        return Numbers(np.concatenate(numbers, axis=-1))
    labels = [as_labels(piece) for piece in pieces]
    levels = labels[0].levels.append([each.levels for each in labels[1:]]).unique()
    codes = [levels.get_indexer(each.levels).astype(np.int32)[each.codes] for each in labels]
    return replace(labels[0], codes=np.concatenate(codes), levels=levels)
