"""The groups that cross-validation holds out whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.frames import as_frame
from bayesglm.data.formula.messages import which_rows
from bayesglm.data.formula.vectors import aligned
from bayesglm.errors import DataError, InputError
from bayesglm.fitting.spec import ModelSpec
from bayesglm.phrases import listing

# The most values, points times rows, in one temporary array.
_BUDGET = 2**20


@dataclass(frozen=True, eq=False)
class Groups:
    """The number of each fitted row's group, and the groups' labels."""

    codes: Array
    labels: pd.Index

    @classmethod
    def of(cls, models: Sequence[ModelSpec], by: Any) -> Groups:
        """From a column's name, a list of names or a vector; the models share their rows."""
        table = models[0].table
        names = [by] if isinstance(by, str) else by
        named = isinstance(names, list | tuple) and 0 < len(names) < len(table.index)
        if named and all(isinstance(name, str) for name in names):
            columns = {name: _column(models, name) for name in names}
        else:
            name = getattr(by, "name", None) or "group"
            columns = {name: _kept(models[0], by)}
        frame = pd.DataFrame(columns)
        if (absent := frame.isna().any(axis=1).to_numpy()).any():
            raise DataError(
                f"by= is missing in {which_rows(table.index, absent)}. Fill in the groups, or "
                "leave those rows out of the fit."
            )
        grouped = frame.groupby(list(columns), observed=True)
        if grouped.ngroups < 2:
            raise InputError("by= makes one group, and leaving it out would leave no rows.")
        return cls(grouped.ngroup().to_numpy(), grouped.size().index)

    def name(self, positions: Array) -> str:
        """Words for some of the groups."""
        shown = listing([str(label) for label in self.labels[positions[:6]]], 5)
        return f"group {shown}" if len(positions) == 1 else f"{len(positions):,} groups ({shown})"

    def log_likelihoods(
        self, source: PredictiveModel, rows: Rows, chosen: Array
    ) -> Iterator[Array]:
        """For each chosen group in increasing order, its log likelihood at the source's points."""
        points, positions = source.cubature[0], np.flatnonzero(np.isin(self.codes, chosen))
        positions = positions[np.argsort(self.codes[positions], kind="stable")]
        last = np.diff(self.codes[positions], append=-1) != 0
        step, total = max(_BUDGET // len(points), 1), np.zeros(len(points))
        for first in range(0, len(positions), step):
            piece = Predictive(source, rows.take(positions[first : first + step]))
            with np.errstate(all="ignore"):
                logs = piece.family.log_density(piece.y, piece.at(points), piece.size)
            frequency = piece.block.observed.frequency
            logs = np.fmax(logs, -np.inf) * (1 if frequency is None else frequency)
            for own, ends in zip(logs.T, last[first : first + step], strict=True):
                total = total + own
                if ends:
                    yield total
                    total = np.zeros(len(points))


def _column(models: Sequence[ModelSpec], name: str) -> Any:
    """A column that a model uses or, failing that, one of the data that it was built from."""
    for model in models:
        if name in model.table.complete.variables:
            return model.table.select([name], every_digit=True)[name].array
    known = [*map(str, models[0].table.data.columns)]
    for model in models:
        if (data := model._source.arguments.get("data")) is not None:
            if name in (frame := as_frame(data)).counts:
                return _kept(model, pd.Series(frame.column(name)).array)
            known = [*map(str, frame.names)]
    raise InputError(
        f"by= names {name!r}, but the columns at hand are {listing(known)}. Name one or a list of "
        "them, or pass a vector with each row's group."
    )


def _kept(model: ModelSpec, values: Any) -> Any:
    """The fitted rows' values, from one for each of those or for each row of the data."""
    table = model.table
    if table.kept is None or (np.ndim(values) and len(values) == len(table.index)):
        return pd.Series(aligned("by", values, table.index)).array
    return pd.Series(aligned("by", values, table.input_index)).array[table.kept]
