"""Predictions for a Dask DataFrame, which are computed partition by partition when asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from bayesglm.data.formula.frames import is_partitioned
from bayesglm.data.partitioned.census import Needs
from bayesglm.data.partitioned.partitions import call, pack
from bayesglm.data.partitioned.table import PartitionedTable, require_names


def lazy_rows(table: Any, new: Any, given: Mapping[str, Any]) -> Any:
    """The Dask DataFrame that a prediction is for; None if it is for rows in memory."""
    if new is None and isinstance(table, PartitionedTable):
        frame = table.partitions.frame
        new = frame.map_partitions(partial(_complete, table.read.needs), meta=frame._meta)
    if not is_partitioned(new):
        return None
    require_names(given)
    return new


def lazily(work: Callable[[pd.DataFrame], Any], frame: Any) -> Any:
    """`work` on each partition, as a Dask Series or DataFrame."""
    task = partial(call, pack(work))
    return frame.map_partitions(task, meta=work(frame._meta), enforce_metadata=False)


@dataclass(frozen=True, eq=False, repr=False)
class LazyPrediction:
    """A `Prediction` for the rows of a Dask DataFrame; what it returns is lazy too."""

    _predict: Callable[[pd.DataFrame], Any]
    _frame: Any

    @property
    def predicted_mean(self) -> Any:
        """The mean of each row, as `Results.predict` gives it."""
        predict = self._predict
        return lazily(lambda part: predict(part).predicted_mean, self._frame)

    def summary_frame(self, alpha: float = 0.05, *, obs: bool = True) -> Any:
        """As `Prediction.summary_frame`, in a Dask DataFrame."""
        predict = self._predict
        return lazily(lambda part: predict(part).summary_frame(alpha, obs=obs), self._frame)

    def __repr__(self) -> str:
        return f"<Prediction for {self._frame.npartitions:,} partitions: see summary_frame()>"


def _complete(needs: Needs, frame: pd.DataFrame) -> pd.DataFrame:
    kept = needs.complete(frame).kept
    return frame if kept is None else frame.iloc[kept]
