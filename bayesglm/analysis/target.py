"""The rows that a prediction is for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis.forecast import Forecast, Source
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.frames import as_frame, is_frame
from bayesglm.errors import AccuracyWarning, InputError, warn

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Target:
    """The usable rows of an input, and where they stand in it."""

    rows: Rows
    index: pd.Index
    kept: Array | None = None

    @classmethod
    def of(cls, model: ModelSpec, new: Any, **options: Any) -> Target:
        """The rows of `new`, or the fitted rows when it is None."""
        given = [name for name in ("offset", "exposure") if options.get(name) is not None]
        if given and model.family.has_classes:
            raise InputError(f"The {model.family.name} family takes no {given[0]}. Leave it out.")
        if new is None and not given:
            return cls(model.rows, model.table.index)
        rows, table = model.new_rows(model.table.data if new is None else new, **options)
        return cls(rows, table.input_index, table.kept)

    def compute(
        self, source: Source, work: Callable[[Forecast], Array], shape: tuple[int, ...] = ()
    ) -> Array:
        """`work` for each usable row, and NaN of the given shape for the others."""
        if not self.rows.n_rows:
            return np.full((*shape, len(self.index)), np.nan)
        return self.spread(source.over(self.rows, work))

    def spread(self, found: Array) -> Array:
        """Values for the usable rows, placed among NaN for the others."""
        if self.kept is None:
            return found
        whole = np.full((*found.shape[:-1], len(self.index)), np.nan)
        whole[..., self.kept] = found
        return whole

    def warn_of_gaps(self, source: Source, found: Array) -> None:
        """Warn of usable rows for which `found` has no answer, or one too large to hold."""
        lacking = ~np.asarray(np.atleast_2d(found < np.inf).all(axis=0))
        gaps = np.flatnonzero(lacking if self.kept is None else lacking[self.kept])
        if not len(gaps):
            return
        if source.restricted:
            message = (
                f"The linear predictor may lie outside the domain of the "
                f"{source.family.link.name} link in {self.name(gaps)}, which gives NaN there. "
                "Predict nearer to the data, or use a link without limits, such as the family's "
                "default."
            )
        else:
            message = (
                f"The prediction overflows in {self.name(gaps)}, which gives inf or NaN there: the "
                "posterior allows enormous values. Predict nearer to the data, or use tighter "
                "priors."
            )
        warn(message, AccuracyWarning)

    def name(self, positions: Array) -> str:
        """Words for some of the usable rows."""
        labels = self.index[positions if self.kept is None else self.kept[positions]]
        if len(labels) == 1:
            return f"row {labels[0]}"
        shown = ", ".join(map(str, labels[:5])) + (", ..." if len(labels) > 5 else "")
        return f"{len(labels):,} rows ({shown})"


def response_target(model: ModelSpec, new: Any, **options: Any) -> Target:
    """The rows with the trials or variance weights that a new response depends on."""
    sized = model.rows.observed.size is not None
    if not (sized and model.family.discrete):
        return Target.of(model, new, weights=sized, **options)
    if new is None or isinstance(new, tuple):
        return Target.of(model, new, response=True, **options)
    if model.reader.formula is None and not is_frame(new):
        return Target.of(model, new, **options)
    frame = as_frame(new)
    factors = model.reader.response  # type: ignore[attr-defined]
    names = {name for factor in factors for name in factor.expression.columns}
    present = {name for name in names if name in frame.counts}
    if present != names and (len(names) == 1 or present & set(model.trials_columns)):
        # The trials of cbind(s, n - s) do not depend on s, which new rows seldom have.
        columns = {name: frame.fetch(name) for name, count in frame.counts.items() if count == 1}
        new = pd.DataFrame(columns | dict.fromkeys(names - present, 0), frame.index, copy=False)
    return Target.of(model, new, response=bool(present) or len(names) == 1, **options)
