"""Count the rows of every partition, and collect the few from which a formula can be learned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula import vectors
from bayesglm.data.formula.censoring import with_open_ends
from bayesglm.data.formula.complete import CompleteRows, complete_rows, no_rows
from bayesglm.data.formula.expression import Expression, Grouping
from bayesglm.data.formula.frames import as_frame
from bayesglm.data.formula.functions import Coded
from bayesglm.data.formula.limits import MAX_CURVES, MAX_LEVELS
from bayesglm.data.formula.sides import Formula
from bayesglm.data.formula.variables import Variable, read_variable
from bayesglm.data.partitioned.partitions import Partitions, fingerprint
from bayesglm.data.partitioned.transforms import next_input
from bayesglm.errors import DataError
from bayesglm.families.categorical import MOST_CLASSES

SAMPLE_ROWS = 100_000
_SAMPLE_VALUES = 6_000_000
# With fewer, a factor of many levels would be taken for an identifier.
_FEWEST_ROWS = 12_000
_MOST_PENDING = 16


class Excerpt(NamedTuple):
    """Some complete rows, and their positions among all of those."""

    frame: pd.DataFrame
    positions: Array

    @classmethod
    def joined(cls, excerpts: Sequence[Excerpt]) -> Excerpt:
        """The rows of all, in order and once each."""
        from dask.dataframe.dispatch import concat

        positions = np.concatenate([each.positions for each in excerpts])
        positions, first = np.unique(positions, return_index=True)
        frames = [each.frame for each in excerpts]
        for name in frames[0].select_dtypes("category"):
            shared = _shared_categories([frame[name].astype("category").dtype for frame in frames])
            frames = [_with_categories(frame, name, shared) for frame in frames]
        return cls(concat(frames).iloc[first], positions)


@dataclass(frozen=True, eq=False)
class Needs:
    """The parsed formulas, the mean's first, and every column that a model reads."""

    sides: tuple[Formula, ...]
    columns: tuple[Hashable, ...]
    frequency: str | None
    keeps_weightless: bool = False

    @property
    def expressions(self) -> list[Expression]:
        """Everything that is evaluated."""
        every = (each for side in self.sides for each in (*side.response, *side.expressions))
        numbers = (term.number for side in self.sides for term in side.pooled if term.number)
        return list(dict.fromkeys([*every, *numbers]))

    def complete(self, frame: pd.DataFrame, missing: str | None = None) -> CompleteRows:
        """The complete rows of a partition that are in use, of which there may be none."""
        named = as_frame(frame)
        raw = {name: read_variable(name, named.column(name)) for name in self.columns}
        raw = with_open_ends((each.code for each in self.sides[0].response), raw)
        rows = complete_rows(raw, frame.index, missing if len(frame) else None)
        return rows if self.keeps_weightless else vectors.counted(rows, self.frequency)

    def frequencies(self, rows: CompleteRows) -> Array | None:
        """The frequency weights, which may well be zero throughout one partition."""
        if self.frequency is None:
            return None
        weights = vectors.floats(self.frequency, rows.variables[self.frequency])
        if weights.any():
            vectors.checked({"freq_weights": self.frequency}, rows)
        return weights

    def telling(self, rows: CompleteRows) -> Array:
        """The first row with each level, and with each end of each range.

        Those of the whole data are among those of its parts, however it is divided.
        """
        values = {each: next_input(each, (), rows) for each in self.expressions}
        numbers = [each for each in rows.variables.values() if isinstance(each, Numbers)]
        found = [np.zeros(1, int), *(at for each in numbers for at in _extremes(each))]
        # One level too many for curves shows that a curve's by= is a number, or refuses it.
        few = {term.by[0] for side in self.sides for term in side.pooled if term.number}
        for expression, value in values.items():
            if isinstance(value, Numbers) and not isinstance(expression, Grouping):
                found += [] if expression.is_column else _extremes(value)
            else:
                found.append(_firsts([value], MAX_CURVES if expression in few else MAX_LEVELS))
        for each in self.sides[0].response:  # numbers may stand for classes
            if not isinstance(value := values[each], Numbers) or value.width == 1:
                found.append(_firsts([value], MOST_CLASSES))
        crossed = [term.by for side in self.sides for term in side.pooled if len(term.by) > 1]
        found += [_firsts([values[each] for each in by], MAX_LEVELS) for by in crossed]
        return np.unique(np.concatenate(found))


@dataclass(frozen=True, eq=False)
class Census:
    """What one pass tells of the data.

    Attributes
    ----------
    partitions : Partitions
    n_dropped : int
    missing : mapping of str to int
    telling : Excerpt
        Rows that show every level and every range.
    """

    partitions: Partitions
    n_dropped: int
    missing: Mapping[str, int]
    telling: Excerpt

    def sample(self, needs: Needs) -> Excerpt:
        """The telling rows and a random sample that does not depend on the partitioning."""
        n_rows = sum(self.partitions.counts)
        size = min(SAMPLE_ROWS, max(_SAMPLE_VALUES // len(needs.columns), _FEWEST_ROWS), n_rows)
        positions = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))

        def chosen(frame: pd.DataFrame, own: Array) -> pd.DataFrame:
            return _among_kept(frame, needs.complete(frame), own)

        frames = list(self.partitions.at(chosen, positions))
        split = np.split(positions, np.cumsum([len(each) for each in frames[:-1]], dtype=int))
        return Excerpt.joined([self.telling, *map(Excerpt, frames, split)])


def take_census(frame: Any, needs: Needs, missing: str) -> Census:
    """Pass over a Dask DataFrame for the first time."""

    def count(part: pd.DataFrame, _: None) -> tuple[Any, ...]:
        rows = needs.complete(part, None if missing == "drop" else missing)
        telling = None
        if len(rows.index):
            telling = Excerpt(_among_kept(part, rows, at := needs.telling(rows)), at)
        return len(part), len(rows.index), rows.missing, fingerprint(part), telling

    partitions = Partitions(frame, frame.to_delayed())
    counts, fingerprints, excerpts = [], [], []
    n_input, n_kept, absent = 0, 0, Counter[str]()
    everywhere = dict.fromkeys(range(len(partitions.pieces)))
    for length, kept, lacking, mark, telling in partitions.run(count, everywhere):
        if telling is not None:
            excerpts.append(telling._replace(positions=n_kept + telling.positions))
        if len(excerpts) > _MOST_PENDING:
            excerpts = [_most_telling(excerpts, needs)]
        counts.append(kept)
        fingerprints.append(mark)
        absent.update(lacking)
        n_input, n_kept = n_input + length, n_kept + kept
    if not n_kept and sum(absent.values()) < n_input:
        raise DataError("No rows are left: freq_weights is zero in every row.")
    if not n_kept:
        raise DataError(no_rows(absent, n_input))
    counted = replace(partitions, counts=tuple(counts), fingerprints=tuple(fingerprints))
    in_order = {name: absent[name] for name in map(str, needs.columns) if name in absent}
    return Census(counted, n_input - n_kept, in_order, _most_telling(excerpts, needs))


def _shared_categories(dtypes: Sequence[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    """The categories that all the rows would have in memory, where each partition made its own."""
    own = sorted((dtype.categories for dtype in dtypes), key=len, reverse=True)
    every = own[0].append(own[1:]).unique()
    if len(every) > len(own[0]) and all(each.is_monotonic_increasing for each in own):
        every = every.sort_values()
    return pd.CategoricalDtype(every, dtypes[0].ordered)


def _with_categories(frame: pd.DataFrame, name: Any, dtype: pd.CategoricalDtype) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame[name] = frame[name].astype("category").cat.set_categories(dtype.categories, dtype.ordered)
    return frame


def _most_telling(excerpts: Sequence[Excerpt], needs: Needs) -> Excerpt:
    frame, positions = Excerpt.joined(excerpts)
    at = needs.telling(needs.complete(frame))
    return Excerpt(frame.iloc[at], positions[at])


def _among_kept(frame: pd.DataFrame, rows: CompleteRows, positions: Array) -> pd.DataFrame:
    return frame.iloc[positions if rows.kept is None else rows.kept[positions]]


def _extremes(numbers: Numbers) -> Iterator[Array]:
    values = np.atleast_2d(numbers.stored())
    yield from (values.argmin(axis=1), values.argmax(axis=1))


def _firsts(values: Sequence[Variable | Coded], most: int) -> Array:
    """Where each combination first occurs; one more than `most` are enough to refuse them."""
    labels = [each.labels if isinstance(each, Coded) else each for each in values]
    keys = [each.stored() if isinstance(each, Numbers) else each.codes for each in labels]
    return np.flatnonzero(~pd.DataFrame(dict(enumerate(keys))).duplicated())[: most + 1]
