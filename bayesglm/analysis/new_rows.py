"""The rows that a prediction is for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.dispatch import over_rows
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.means import mean_summaries
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.frames import is_frame
from bayesglm.errors import AccuracyWarning, InputError, warn
from bayesglm.fitting.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class NewRows:
    """The usable rows of an input, and where they stand in it."""

    rows: Rows
    index: pd.Index
    kept: Array | None = None

    @classmethod
    def of(cls, what: ModelSpec | Estimand, new: Any, **options: Any) -> NewRows:
        """The rows of `new`, or the fitted rows when it is None."""
        estimand = _as_estimand(what)
        return cls._read(estimand, estimand.reader, new, options)

    @classmethod
    def for_mean(cls, what: ModelSpec | Estimand, new: Any, **options: Any) -> NewRows:
        """As `of`, with only what the expected response needs: seldom a dispersion formula."""
        estimand = _as_estimand(what)
        reader: Any = estimand.reader
        if estimand.inverse is not None:
            if lacking := lacking_for_noise(estimand, new):
                raise InputError(
                    f"The mean of {estimand.inverse.name!r} depends on the noise, and so on what "
                    f"the new data lack: {' and '.join(lacking)}."
                )
            return rows_for_responses(estimand, new, **options)
        if new is not None and reader.side_formulas and not estimand.expectation.uses_extras:
            reader = replace(reader, predictors=mean_factors(reader), codings=reader.codings[:1])
        return cls._read(estimand, reader, new, options)

    @classmethod
    def _read(cls, estimand: Estimand, reader: Any, new: Any, options: Any) -> NewRows:
        model = estimand.model
        given = [name for name in ("offset", "exposure") if options.get(name) is not None]
        if given and model.family.by_class:
            raise InputError(f"The {model.family.name} family takes no {given[0]}. Leave it out.")
        if new is None and not given:
            return cls(estimand.regroup(model.rows), model.table.index)
        table = reader.read(model.table.data if new is None else new, **options)
        return cls(estimand.regroup(model.rows_of(table)), table.input_index, table.kept)

    def compute(
        self,
        source: PredictiveModel,
        work: Callable[[Predictive], Array],
        shape: tuple[int, ...] = (),
    ) -> Array:
        """`work` for each usable row, and NaN of the given shape for the others."""
        if not self.rows.n_rows:
            return np.full((*shape, len(self.index)), np.nan)
        return self.spread(over_rows(source, self.rows, work))

    def means(self, source: PredictiveModel, alpha: float, shape: tuple[int, ...] = ()) -> Array:
        """The same for `mean_summary`, with the `shape` of one row's mean."""
        if not self.rows.n_rows:
            return np.full((4, *shape, len(self.index)), np.nan)
        return self.spread(mean_summaries(source, self.rows, alpha))

    def spread(self, found: Array) -> Array:
        """Values for the usable rows, placed among NaN for the others."""
        if self.kept is None:
            return found
        whole = np.full((*found.shape[:-1], len(self.index)), np.nan)
        whole[..., self.kept] = found
        return whole

    def warn_of_gaps(self, source: PredictiveModel, found: Array) -> None:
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
            if source.family.mean_uses_extras and "median" in source.family.predictions:
                message += (
                    " A long enough tail also leaves the response with no mean at all, as at a "
                    "log-logistic shape of 1 or less. Then use which='median'."
                )
        warn(message, AccuracyWarning)

    def name(self, positions: Array) -> str:
        """Words for some of the usable rows."""
        labels = self.index[positions if self.kept is None else self.kept[positions]]
        if len(labels) == 1:
            return f"row {labels[0]}"
        shown = ", ".join(map(str, labels[:5])) + (", ..." if len(labels) > 5 else "")
        return f"{len(labels):,} rows ({shown})"


def _as_estimand(what: ModelSpec | Estimand) -> Estimand:
    return what if isinstance(what, Estimand) else Estimand.of(what)


def mean_factors(reader: Any) -> tuple[Factor, ...]:
    """The factors of a formula that the mean depends on; a model of arrays has none."""
    if reader.formula is None:
        return ()
    coding = reader.codings[0]
    used = {piece.expression for pieces in coding.products for piece in pieces}
    used |= {each for curve in coding.curves for each in (*curve.inputs, *curve.by)}
    used |= {each for groups in coding.groups for each in (*groups.slope, *groups.by)}
    return tuple(f for f in reader.predictors if f.expression in used or f.expression.is_offset)


def lacking_for_noise(estimand: Estimand, new: Any) -> list[str]:
    """What new rows would need, beyond the mean's columns, to give a response its spread."""
    model = estimand.model
    reader: Any = estimand.reader
    if new is None:
        return []
    needed, lacking = [], []
    if reader.side_formulas:
        needed += [name for factor in reader.predictors for name in factor.expression.columns]
    if "var_weights" in reader.sources and not model.family.discrete:
        if (column := reader.sources["var_weights"]) is None:
            lacking.append(
                "var_weights (name their column at the fit, so that new rows can hold them)"
            )
        else:
            needed.append(column)
    present = reader.frame(new).counts if needed and (reader.formula or is_frame(new)) else ()
    return lacking + [
        f"the column {name!r}" for name in dict.fromkeys(needed) if name not in present
    ]


def rows_for_responses(what: ModelSpec | Estimand, new: Any, **options: Any) -> NewRows:
    """The rows with the trials or variance weights that a new response depends on."""
    model = _as_estimand(what).model
    sized = model.rows.observed.size is not None
    if not (sized and model.family.discrete):
        return NewRows.of(what, new, weights=sized, **options)
    if new is None or isinstance(new, tuple):
        return NewRows.of(what, new, response=True, **options)
    if model.reader.formula is None and not is_frame(new):
        return NewRows.of(what, new, **options)
    frame = model.reader.frame(new)
    factors = model.reader.response  # type: ignore[attr-defined]
    names = {name for factor in factors for name in factor.expression.columns}
    present = {name for name in names if name in frame.counts}
    if present != names and (len(names) == 1 or present & set(model.trials_columns)):
        # The trials of cbind(s, n - s) do not depend on s, which new rows seldom have.
        columns = {name: frame.fetch(name) for name, count in frame.counts.items() if count == 1}
        new = pd.DataFrame(columns | dict.fromkeys(names - present, 0), frame.index, copy=False)
    return NewRows.of(what, new, response=bool(present) or len(names) == 1, **options)
