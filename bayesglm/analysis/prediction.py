"""Predictions for the fitted rows or new ones, in memory or in Dask, labelled like the input."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.means import expected_means, linear_means, mean_limits, mean_moments
from bayesglm.analysis.new_rows import NewRows, lacking_for_noise, rows_for_responses
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.analysis.responses import log_density, response_limits
from bayesglm.arguments import check_alpha, check_choice
from bayesglm.arrays import Array
from bayesglm.data.partitioned.prediction import LazyPrediction, lazily, lazy_rows
from bayesglm.errors import AccuracyWarning, DataWarning, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.posterior.base import Posterior

_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
_OBS_COLUMNS = ["obs_ci_lower", "obs_ci_upper"]


def predict(
    results: FittedModel,
    new: Any = None,
    *,
    which: str = "mean",
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.Series:
    """The expected response of each row, averaged over the posterior.

    Parameters
    ----------
    new : DataFrame or array, optional
        Rows like the training data; by default the rows that were used.
    which : {"mean", "linear"}
        The mean response, per trial for a Binomial one, or the linear predictor.
    plugin : bool
        Evaluate at `mode` instead of averaging.
    offset, exposure : str or vector, optional
        For the new rows. A column named at the fit is read from `new` by default.

    Returns
    -------
    Series, or a DataFrame with a column per class
        One row per input row; NaN where a predictor is missing. For the rows of a Dask
        DataFrame it is a lazy Dask collection.
    """
    check_choice("which", which, ("mean", "linear"))
    model, given = results.model, {"offset": offset, "exposure": exposure}
    posterior = _posterior(results, plugin or results.fit.maximum_likelihood)
    if not plugin:
        _warn_of_tails(results.estimates, which)
    if (frame := lazy_rows(model.table, new, given)) is not None:
        return lazily(
            lambda part: _expectations(
                model, posterior, NewRows.for_mean(model, part, **given), which
            ),
            frame,
        )
    return _expectations(model, posterior, NewRows.for_mean(model, new, **given), which)


def get_prediction(
    results: FittedModel,
    new: Any = None,
    *,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> Prediction | LazyPrediction:
    """Means and intervals, through `summary_frame(alpha)`. The arguments are `predict`'s."""
    estimate = mode(results) if results.fit.maximum_likelihood else None
    given = {"offset": offset, "exposure": exposure}
    model, posterior = results.model, _posterior(results, plugin)
    if not plugin:
        _warn_of_tails(results.estimates, "mean")

    def of(rows: Any) -> Prediction:
        return Prediction(model, posterior, rows, estimate=estimate, **given)

    frame = lazy_rows(model.table, new, given)
    return of(new) if frame is None else LazyPrediction(of, frame)


def log_predictive_density(
    results: FittedModel,
    new: Any = None,
    *,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.Series:
    """The log predictive density of each row's response. The arguments are `predict`'s."""
    model, given = results.model, {"offset": offset, "exposure": exposure}
    weights, posterior = model.table.var_weights is not None, _posterior(results, plugin)

    def target(rows: Any) -> NewRows:
        return NewRows.of(model, rows, weights=weights, response=True, **given)

    density = partial(_log_densities, model, posterior)
    frame = lazy_rows(model.table, new, given)
    return density(target(new)) if frame is None else lazily(lambda x: density(target(x)), frame)


def _posterior(results: FittedModel, plugin: bool) -> Posterior:
    return mode(results) if plugin else results.fit.posterior


class Prediction:
    """What a fit says about some rows, as `Results.get_prediction` returns it."""

    def __init__(
        self,
        model: ModelSpec,
        posterior: Posterior,
        new: Any,
        *,
        estimate: Posterior | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> None:
        self._model = model
        self._source = PredictiveModel(model.family, model.layout, posterior)
        self._estimate = estimate
        options = {"offset": offset, "exposure": exposure}
        self._lacking = lacking_for_noise(Estimand.of(model), new)
        read = NewRows.for_mean if self._lacking else rows_for_responses
        self._target = self._mean_target = read(model, new, **options)
        # A row that lacks only its trials, weight or dispersion still has a mean.
        noisy = model.rows.observed.size is not None or model.reader.dispersion_formula
        if self._target.kept is not None and noisy and not self._lacking:
            self._mean_target = NewRows.for_mean(model, new, **options)

    @cached_property
    def predicted_mean(self) -> pd.Series | pd.DataFrame:
        """The mean of each row, as `Results.predict` gives it."""
        posterior = self._estimate or self._source.posterior
        return _expectations(self._model, posterior, self._mean_target, "mean")

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each row's mean and the intervals for it and for a new observation.

        Parameters
        ----------
        alpha : float
            The probability outside each equal-tailed interval.

        Returns
        -------
        DataFrame
            One row per input row, with columns `mean`, `mean_se`, `mean_ci_lower`,
            `mean_ci_upper`, `obs_ci_lower` and `obs_ci_upper`. With several classes the first
            four come for each class, under a second level of column labels.
        """
        check_alpha(alpha)
        index = self._target.index
        if self._source.family.has_classes:
            classes = class_labels(self._model)
            work = partial(_describe, alpha=alpha, response=False)
            found = self._mean_target.compute(self._source, work, (4, len(classes)))
            columns = pd.MultiIndex.from_product([_MEAN_COLUMNS, classes])
        elif self._lacking:
            work = partial(_describe, alpha=alpha, response=False)
            found = self._target.compute(self._source, work, (4,))
            self._target.warn_of_gaps(self._source, found)
            found = np.vstack([found, np.full((2, len(index)), np.nan)])
            columns = pd.Index(_MEAN_COLUMNS + _OBS_COLUMNS)
            warn(
                "The limits of a new observation are NaN, since its spread depends on what the new "
                f"data lack: {' and '.join(self._lacking)}.",
                DataWarning,
            )
        else:
            work = partial(_describe, alpha=alpha, response=True)
            found = self._target.compute(self._source, work, (6,))
            columns = pd.Index(_MEAN_COLUMNS + _OBS_COLUMNS)
            if self._mean_target is not self._target:
                work = partial(_describe, alpha=alpha, response=False)
                found[:4] = self._mean_target.compute(self._source, work, (4,))
                self._mean_target.warn_of_gaps(self._source, found[:4])
            self._target.warn_of_gaps(self._source, found)
        if self._estimate is not None:
            at_estimate = replace(self._source, posterior=self._estimate)
            found[0] = self._mean_target.compute(at_estimate, expected_means, found.shape[1:-1])
        return pd.DataFrame(found.reshape(len(columns), len(index)).T, index, columns, copy=False)

    def __repr__(self) -> str:
        return f"<Prediction for {len(self._target.index):,} rows: see summary_frame()>"


def _expectations(model: ModelSpec, posterior: Posterior, target: NewRows, which: str) -> Any:
    """The expectation of each row's mean or linear predictor."""
    source = PredictiveModel(model.family, model.layout, posterior)
    work = linear_means if which == "linear" else expected_means
    if not source.family.has_classes:
        found = target.compute(source, work)
        target.warn_of_gaps(source, found)
        return pd.Series(found, target.index, name=which, copy=False)
    columns = list(model.family.mean_labels) if which == "linear" else class_labels(model)
    return pd.DataFrame(target.compute(source, work, (len(columns),)).T, target.index, columns)


def _warn_of_tails(estimates: Estimates, which: str) -> None:
    """Warn where a prediction is a sum of coefficients, and some of those have no mean."""
    if which == "mean" and estimates.model.family.link.name != "identity":
        return
    lacking = estimates.model.undefined_moments(estimates.fit)
    for name in (name for name, order in lacking.items() if order == 1):
        if estimates.groups[estimates.names.index(name)].kind == "coefficient":
            warn(
                f"{name} has no posterior mean, so rows that depend on it may have none either, "
                "and their values are then unstable. Use plugin=True, or rely on the limits "
                "from get_prediction().",
                AccuracyWarning,
            )
            return


def _log_densities(model: ModelSpec, posterior: Posterior, target: NewRows) -> pd.Series:
    """The log density of each row's response, averaged over the posterior."""
    source = PredictiveModel(model.family, model.layout, posterior)
    found = np.empty(0)
    if target.rows.n_rows:
        found, rough = source.over(target.rows, log_density)
        target.warn_of_gaps(source, target.spread(found))
        if rough.any():
            warn(
                f"The log predictive density is rough in {target.name(np.flatnonzero(rough))}: "
                "the response is so unexpected that only the posterior's far tail explains it.",
                AccuracyWarning,
            )
    return pd.Series(target.spread(found), target.index, name="log_predictive_density")


def _describe(predictive: Predictive, alpha: float, response: bool) -> Array:
    moments, limits = mean_moments(predictive), mean_limits(predictive, alpha)
    if not response:
        return np.concatenate([moments, limits])
    return np.concatenate([moments, limits, response_limits(predictive, alpha, moments[0], limits)])


def class_labels(model: ModelSpec) -> list[Any]:
    """The response's classes, in the order of the family's means."""
    if model.response.levels is None:
        raise UndefinedError("A family with several means needs a response with named classes.")
    return list(model.response.levels)
