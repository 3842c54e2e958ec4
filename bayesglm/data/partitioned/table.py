"""Read a Dask DataFrame through a formula."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.design.base import ColumnStatistics
from bayesglm.data.design.statistics import Tallier
from bayesglm.data.formula import Table, vectors
from bayesglm.data.formula.complete import CompleteRows, check_missing
from bayesglm.data.formula.formula_reader import FormulaReader, learn_formula, parse_sides
from bayesglm.data.formula.frames import as_frame
from bayesglm.data.formula.scope import Scope
from bayesglm.data.partitioned.census import Needs, take_census
from bayesglm.data.partitioned.partitions import Partitions
from bayesglm.data.partitioned.remote import Remote, refuse
from bayesglm.data.partitioned.transforms import learn_transforms
from bayesglm.errors import BayesGLMError, DataWarning, FormulaError, InputError

_EXAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class PartitionReader:
    """Reads a partition as the training data that it is."""

    reader: FormulaReader
    needs: Needs

    def __call__(self, frame: pd.DataFrame) -> Table:
        if self.needs.keeps_weightless:
            rows = self.needs.complete(frame)
            kept = frame if rows.kept is None else frame.iloc[rows.kept]
            table = self.reader.read(kept, response=True, weights=True)
            return replace(table, freq_weights=self.needs.frequencies(rows))
        table = self.reader.read_training(frame)
        return replace(table, freq_weights=self.needs.frequencies(table.complete))


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """Stands for the `Table` of all partitions: it has the counts, and refuses the rows.

    Attributes
    ----------
    partitions : Partitions
    read : PartitionReader
    example : Table
        A few rows, among them one of every level and the ends of every range.
    n_dropped : int
    missing : mapping of str to int
    """

    partitions: Partitions
    read: PartitionReader
    example: Table
    n_dropped: int
    missing: Mapping[str, int]

    designs = response = index = input_index = kept = complete = data = property(refuse)
    select = refuse
    offset = property(lambda self: Remote.like(self.example.offset))
    freq_weights = property(lambda self: Remote.like(self.example.freq_weights))
    var_weights = property(lambda self: Remote.like(self.example.var_weights))

    def each(self, work: Callable[[Table, int], Any]) -> Iterator[Any]:
        """`work(table, position of its first row)` for each partition that has rows."""
        read = self.read
        return self.partitions.each(lambda frame, first: work(read(frame), first))

    def statistics(self) -> tuple[ColumnStatistics, ...]:
        """Summaries of each design's columns."""
        talliers = [Tallier.of(each, self.example.freq_weights) for each in self.example.designs]

        def tally(table: Table, _: int) -> list[Any] | None:
            weights = table.freq_weights
            if weights is not None and not weights.any():
                return None
            pairs = zip(talliers, table.designs, strict=True)
            return [tallier.tally(design, weights) for tallier, design in pairs]

        found = zip(*filter(None, self.each(tally)), strict=True)
        return tuple(each.statistics(own) for each, own in zip(talliers, found, strict=True))


def read_partitioned(
    formula: str,
    data: Any,
    *,
    sides: Mapping[str, str],
    missing: str,
    scope: Mapping[str, Any],
    **given: Any,
) -> tuple[FormulaReader, PartitionedTable]:
    """As `read_formula`, for a Dask DataFrame; `given` holds the offset, exposure and weights."""
    check_missing(missing)
    require_names(given)
    empty = as_frame(data._meta)
    sources = vectors.sources(given)
    parsed = parse_sides(formula, sides, Scope(empty.counts, -1, scope), sources)
    evaluated = [each for side in parsed for each in (*side.response, *side.expressions)]
    named = [name for each in evaluated for name in each.columns]
    columns = tuple(dict.fromkeys([*named, *vectors.gather(given, empty)]))
    needs = Needs(tuple(parsed), columns, sources.get("freq_weights"))
    needs.complete(data._meta)  # an absent column is reported before any work

    census = take_census(data[list(columns)], needs, missing)
    sample = census.sample(needs)

    def over(work: Callable[[CompleteRows], Any]) -> Iterator[Any]:
        return census.partitions.each(lambda frame, _: work(needs.complete(frame)))

    known = {}
    if len(sample.positions) < sum(census.partitions.counts):
        rows = needs.complete(sample.frame)
        known = {
            each: learn_transforms(each, rows, over, needs.frequency) for each in needs.expressions
        }
    texts = formula, sides
    reader, _ = learn_formula(texts, parsed, as_frame(sample.frame), given, missing, known)
    for factor in reader.response + reader.predictors:
        if not factor.portable:
            raise FormulaError(
                f"{factor.name!r} depends on the other rows, so each partition would give it "
                "another meaning. Use center(x), standardize(x) or pd.cut(x, edges), or compute it "
                "as a column first."
            )
    shown = np.isin(sample.positions, census.telling.positions)
    shown[:: len(shown) // _EXAMPLE_ROWS + 1] = True
    read = PartitionReader(reader, needs)
    example = read(sample.frame[shown])
    if needs.frequency is not None and census.n_dropped:
        # As in memory, rows of weight zero taught nothing, but stay if the model reaches them all.
        wider = PartitionReader(reader, replace(needs, keeps_weightless=True))
        with suppress(InputError, DataWarning):
            every = take_census(data[list(columns)], wider.needs, missing)
            with warnings.catch_warnings(action="error", category=DataWarning):
                rows = wider(every.telling.frame).complete
                if not any(factor.has_new_group(rows) for factor in reader.predictors):
                    census, read = every, wider
    return reader, PartitionedTable(
        census.partitions, read, example, census.n_dropped, census.missing
    )


def settle(results: Any) -> None:
    """Work out now what results otherwise leave until asked, if their rows die with a cluster."""
    table = results.model.table
    if not isinstance(table, PartitionedTable) or not table.partitions.futures:
        return
    names = ["fit.evidence", "diagnostics", "llf", "deviance", "mode", "model._missing_moments"]
    pools = (pool for columns in results.model.reader.columns for pool in columns.pools.values())
    for name in names + ["edf_shares"] * any(pool.kind != "group" for pool in pools):
        with suppress(BayesGLMError):  # not every fit has each
            attrgetter(name)(results)


def require_names(given: Mapping[str, Any]) -> None:
    """Refuse vectors, which cannot be matched to the rows of partitions."""
    for role, column in vectors.sources(given).items():
        if column is None:
            raise InputError(
                f"With a Dask DataFrame, {role}= takes the name of a column. Add the values with "
                "data.assign(...)."
            )
