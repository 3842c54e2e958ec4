"""The groups that cross-validation holds out whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.variables import Variables
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.user_columns import UserColumns
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.messages import which_rows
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
        table, each = models[0].table, [UserColumns(model, model.table) for model in models]
        # A loaded model keeps only the columns that it uses, so another may have to serve.
        names = [
            x for x in (by if isinstance(by, list | tuple) else [by])[:10] if isinstance(x, str)
        ]
        frame = max(each, key=lambda columns: sum(map(columns.has, names))).by(by)
        frame = frame.rename(columns={} if "by" in names else {"by": "group"})
        if not frame.shape[1]:
            raise InputError("by= names no column.")
        if (absent := frame.isna().any(axis=1).to_numpy()).any():
            raise DataError(
                f"by= is missing in {which_rows(table.index, absent)}. Fill in the groups, or "
                "leave those rows out of the fit."
            )
        grouped = frame.groupby(list(frame), observed=True)
        if grouped.ngroups < 2:
            raise InputError("by= makes one group, and leaving it out would leave no rows.")
        return cls(grouped.ngroup().to_numpy(), grouped.size().index)

    def name(self, positions: Array) -> str:
        """Words for some of the groups."""
        shown = listing([str(label) for label in self.labels[positions[:6]]], 5)
        return f"group {shown}" if len(positions) == 1 else f"{len(positions):,} groups ({shown})"

    def cautions(self, model: ModelSpec) -> list[str]:
        """A note on each plain factor that loses a level when a group is left out."""
        known, notes = Variables(model), []
        for name in (x for x in known.of_mean if known.is_cut(x) and not known.names_groups(x)):
            spans = pd.Series(self.codes).groupby(pd.factorize(known.column(name))[0])
            if known.levels(name) and (count := (spans.nunique() == 1).sum()):
                notes.append(
                    f"{count:,} of the levels of {name} lie within one group, whose score then "
                    f"rests on the prior. With (1 | {name}), it would rest on the other levels."
                )
        return notes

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
