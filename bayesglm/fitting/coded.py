"""A model's rows, family and priors, once they are coded as arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from bayesglm.arrays import Array
from bayesglm.data.design.base import ColumnStatistics
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.recombined import RecombinedDesign
from bayesglm.data.design.rows import Observations, Outcome, Rows
from bayesglm.data.formula import Reader, Table
from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.families import Family, Response
from bayesglm.fitting.parameters import ParameterGroup, group_parameters
from bayesglm.priors.compiled import ModelPrior
from bayesglm.priors.target import Coefficients

# Each design's basis, and its centre in that basis.
_Frames = tuple[tuple[Any, ...], tuple[Array, ...]]


class CodedModel:
    """What the notes examine. `ModelSpec` builds it, and needs their findings to pose a problem."""

    family: Family
    nobs: float
    reader: Reader
    table: Table
    response: Response
    statistics: tuple[ColumnStatistics, ...]
    rows: Rows
    layout: Layout
    coefficients: tuple[Coefficients, ...]
    prior: ModelPrior

    @cached_property
    def parameters(self) -> tuple[ParameterGroup, ...]:
        """Everything that a fit reports, in order."""
        return group_parameters(self.family, self.layout, self.coefficients, self.prior.hypers)

    def new_rows(
        self,
        new: Any,
        *,
        response: bool = False,
        weights: bool = False,
        offset: Any = None,
        exposure: Any = None,
    ) -> tuple[Rows, Table]:
        """New data, coded and centred as the training data were."""
        table = self.reader.read(
            new, response=response, weights=weights, offset=offset, exposure=exposure
        )
        return self.rows_of(table), table

    def rows_of(self, table: Table) -> Rows:
        """The rows of a table that this model's reader read."""
        return coded_rows(table, self._response_of(table), frames_of(self.coefficients))

    def _response_of(self, table: Table) -> Response | None:
        return _read_response(self.family, self.response, table)

    def each_part(self, work: Callable[[Table, Rows, int], Outcome]) -> Iterator[Outcome]:
        """As `Rows.each_part`, for work that needs each part's table too."""
        if isinstance(self.table, PartitionedTable):
            return self.table.each(lambda table, first: work(table, self.rows_of(table), first))
        return iter([work(self.table, self.rows, 0)])


def _read_response(family: Family, like: Response, table: Table) -> Response | None:
    if table.response is None:
        return None
    return family.read_new(table.response, table.var_weights, like)


def read_rows(family: Family, like: Response, frames: _Frames, table: Table) -> Rows:
    """The rows of a table whose response is read as `like` was."""
    return coded_rows(table, _read_response(family, like, table), frames)


def coded_rows(table: Table, response: Response | None, frames: _Frames) -> Rows:
    """A table's designs, which may be the mean's alone, with its response as it was read."""
    y, size = (None, table.var_weights) if response is None else (response.y, response.size)
    observed = Observations(y, size, table.freq_weights, table.offset)
    bases, centers = frames
    designs = tuple(map(RecombinedDesign.of, table.designs, bases))
    return Rows(designs, centers[: len(designs)], observed)


def frames_of(coefficients: tuple[Coefficients, ...]) -> _Frames:
    centers = tuple(among.statistics.center for among in coefficients)
    return tuple(among.basis for among in coefficients), centers
