"""Predictions for the fitted rows or new ones, in memory or in Dask, labelled like the input."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.dispatch import over_rows
from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.analysis.means import (
    checked_means,
    expected_means,
    far_tailed,
    linear_means,
    mean_summary,
)
from bayesglm.analysis.new_rows import NewRows, lacking_for_noise, rows_for_responses
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.response_limits import new_limits
from bayesglm.analysis.responses import log_density
from bayesglm.analysis.shortcuts import quickened
from bayesglm.arguments import check_alpha, check_choice
from bayesglm.arrays import Array
from bayesglm.data.partitioned.prediction import LazyPrediction, lazily, lazy_rows
from bayesglm.errors import AccuracyWarning, DataWarning, InputError, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference.tolerances import MOST_KURTOSIS
from bayesglm.posterior.base import Posterior

_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
_OBS_COLUMNS = ["obs_ci_lower", "obs_ci_upper"]
# Temporaries for so many rows stay in the processor's cache.
_CACHED_ROWS = 8192


def predict(
    results: FittedModel,
    new: Any = None,
    *,
    which: str = "mean",
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.Series:
    """The expected response of each row, averaged over the posterior.

    Parameters
    ----------
    new : DataFrame or array, optional
        Rows like the training data; by default the rows that were used.
    which : {"mean", "linear", "median", "zero", "conditional"}
        The mean response, per trial for a Binomial one, or the linear predictor. A continuous
        response has a median. A zero-inflated or hurdle one has the zero part's probability, and
        the mean of the other part.
    groups : {"observed", "typical", "population", "new"}, or a dict by grouping variable
        Group effects are each level's own, zero, averaged over on the response's scale, or those
        of one new level. Only "observed" needs the group's column. Smooths always stay in.
    unseen : {"error", "nan", "average"}
        What a plain factor's unknown level gets; "average" is the mean effect in the fitted rows.
    back_transform : bool
        For `log(y) ~`, `sqrt(y) ~` and the like, answer for y itself.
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
    estimand = Estimand.of(results.model, groups, unseen, back_transform).asking(which)
    given = {"offset": offset, "exposure": exposure}
    posterior = _posterior(results, plugin or results.fit.maximum_likelihood)
    if not plugin:
        _warn_of_tails(results.estimates, which)

    def of(rows: Any) -> Any:
        return _expectations(estimand, posterior, NewRows.for_mean(estimand, rows, **given), which)

    frame = lazy_rows(results.model.table, new, given)
    return of(new) if frame is None else lazily(of, frame)


def get_prediction(
    results: FittedModel,
    new: Any = None,
    *,
    which: str = "mean",
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> Prediction | LazyPrediction:
    """Means and intervals, through `summary_frame(alpha)`.

    The arguments are `predict`'s, but for `which="linear"`. Only the mean comes with limits for a
    new observation.
    """
    check_choice("which", which, ("mean", *results.model.family.predictions))
    estimate = mode(results) if results.fit.maximum_likelihood else None
    given = {"offset": offset, "exposure": exposure}
    model, posterior = results.model, _posterior(results, plugin)
    estimand = for_responses(model, groups, unseen, back_transform, plugin).asking(which)
    if not plugin:
        _warn_of_tails(results.estimates, which)

    def of(rows: Any) -> Prediction:
        return Prediction(estimand, posterior, rows, estimate=estimate, **given)

    frame = lazy_rows(model.table, new, given)
    return of(new) if frame is None else LazyPrediction(of, frame)


def log_predictive_density(
    results: FittedModel,
    new: Any = None,
    *,
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.Series:
    """The log predictive density of each row's response. The arguments are `predict`'s."""
    model, given = results.model, {"offset": offset, "exposure": exposure}
    weights, posterior = model.table.var_weights is not None, _posterior(results, plugin)

    estimand = for_responses(model, groups, unseen, back_transform, plugin)

    def target(rows: Any) -> NewRows:
        return NewRows.of(estimand, rows, weights=weights, response=True, **given)

    density = partial(_log_densities, estimand, posterior)
    frame = lazy_rows(model.table, new, given)
    return density(target(new)) if frame is None else lazily(lambda x: density(target(x)), frame)


def for_responses(
    model: ModelSpec, groups: GroupsOption, unseen: str, back_transform: bool, plugin: bool
) -> Estimand:
    """The estimand of a question about spread, which a plug-in cannot answer for new groups."""
    estimand = Estimand.of(model, groups, unseen, back_transform)
    if plugin and {"population", "new"} & set(estimand.groups.values()):
        raise InputError(
            "plugin=True holds a new level's effect at zero, and so would leave out the spread "
            'between groups. Leave it out, or use groups="typical".'
        )
    return estimand


def _posterior(results: FittedModel, plugin: bool) -> Posterior:
    return mode(results) if plugin else results.fit.posterior


class Prediction:
    """What a fit says about some rows, as `Results.get_prediction` returns it."""

    def __init__(
        self,
        estimand: Estimand,
        posterior: Posterior,
        new: Any,
        *,
        estimate: Posterior | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> None:
        self._estimand, model = estimand, estimand.model
        self._source = PredictiveModel.of(estimand, posterior)
        self._estimate = estimate
        options = {"offset": offset, "exposure": exposure}
        self._lacking = lacking_for_noise(estimand, new)
        read = NewRows.for_mean if self._lacking or estimand.which != "mean" else rows_for_responses
        self._target = self._mean_target = read(estimand, new, **options)
        # A row that lacks only its trials, weight or dispersion still has a mean.
        noisy = model.rows.observed.size is not None or model.reader.side_formulas
        if self._target.kept is not None and noisy and not self._lacking:
            self._mean_target = NewRows.for_mean(estimand, new, **options)

    @cached_property
    def predicted_mean(self) -> pd.Series | pd.DataFrame:
        """The mean of each row, as `Results.predict` gives it."""
        posterior = self._estimate or self._source.posterior
        return _expectations(self._estimand, posterior, self._mean_target, self._estimand.which)

    def summary_frame(self, alpha: float = 0.05, *, obs: bool = True) -> pd.DataFrame:
        """Each row's mean and the intervals for it and for a new observation.

        Parameters
        ----------
        alpha : float
            The probability outside each equal-tailed interval.
        obs : bool
            Whether to give the limits for a new observation, which take most of the time.

        Returns
        -------
        DataFrame
            One row per input row, with columns `mean`, `mean_se`, `mean_ci_lower`,
            `mean_ci_upper`, `obs_ci_lower` and `obs_ci_upper`. With several classes the first
            four come for each class, under a second level of column labels.
        """
        check_alpha(alpha)
        obs = obs and self._estimand.which == "mean"
        index, target = self._target.index, self._mean_target
        source = quickened(self._source, target.rows, alpha, obs)
        columns = pd.Index(_MEAN_COLUMNS + _OBS_COLUMNS)
        if source.family.has_classes:
            classes = class_labels(self._estimand.model)
            found = target.means(source, alpha, (len(classes),))
            columns = pd.MultiIndex.from_product([_MEAN_COLUMNS, classes])
        elif self._lacking or not obs:
            found, columns = target.means(source, alpha), columns[: 6 if obs else 4]
            target.warn_of_gaps(source, found)
            if obs:
                found = np.vstack([found, np.full((2, len(index)), np.nan)])
                warn(
                    "The limits of a new observation are NaN, since its spread depends on what the "
                    f"new data lack: {' and '.join(self._lacking)}.",
                    DataWarning,
                )
        else:
            found = self._target.compute(source, partial(_describe, alpha=alpha), (6,))
            if target is not self._target:
                found[:4] = target.means(source, alpha)
                target.warn_of_gaps(source, found[:4])
            self._target.warn_of_gaps(source, found)
        _warn_of_far_tails(source, target, found, alpha)
        if self._estimate is not None:
            at_estimate = replace(self._source, posterior=self._estimate)
            found[0] = target.compute(at_estimate, expected_means, found.shape[1:-1])
        frame = pd.DataFrame(found.reshape(len(columns), len(index)).T, index, columns, copy=False)
        return noted(frame, self._estimand)

    def __repr__(self) -> str:
        rows = f"<Prediction for {len(self._target.index):,} rows: see summary_frame()"
        return f"{rows}. {self._estimand.note}>" if self._estimand.note else f"{rows}>"


def noted(table: Any, estimand: Estimand) -> Any:
    """A table that says which meaning of `groups=` it used; in print too, unless the default."""
    if estimand.note:
        table.attrs["groups"] = dict(estimand.groups)
    if set(estimand.groups.values()) - {"observed"} and isinstance(table, pd.DataFrame):
        table.columns = table.columns.set_names(
            estimand.label, level=0 if table.columns.nlevels > 1 else None
        )
    elif set(estimand.groups.values()) - {"observed"}:
        table.name = f"{table.name} ({estimand.label})"
    return table


def _expectations(estimand: Estimand, posterior: Posterior, target: NewRows, which: str) -> Any:
    """The expectation of each row's mean or linear predictor."""
    model, source = estimand.model, PredictiveModel.of(estimand, posterior)
    work = linear_means if which == "linear" else expected_means
    linear = source.family.link.name == "identity" and estimand.plain and not source.restricted
    if which != "linear" and not linear:
        source = quickened(source, target.rows)
    if not (source.family.by_class if which == "linear" else source.family.has_classes):
        if which == "linear" or linear or source.bounded:
            found = target.compute(source, work) - estimand.intercept(posterior.mean)
        else:
            found, rough = target.compute(source, checked_means, (2,))
            _warn_of_rough_means(target, rough == 1)
        target.warn_of_gaps(source, found)
        return noted(pd.Series(found, target.index, name=which, copy=False), estimand)
    columns = list(model.family.mean_labels) if which == "linear" else class_labels(model)
    found = target.compute(source, work, (len(columns),))
    return noted(pd.DataFrame(found.T, target.index, columns), estimand)


def _warn_of_tails(estimates: Estimates, which: str) -> None:
    """Warn where a prediction is a sum of coefficients, and some of those have no mean."""
    if which != "linear" and estimates.model.family.link.name != "identity":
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


def _warn_of_rough_means(target: NewRows, rough: Array) -> None:
    if len(rows := np.flatnonzero(rough if target.kept is None else rough[target.kept])):
        warn(
            f"The mean rests on a far tail in {target.name(rows)}, and is rough. Use plugin=True, "
            "or the limits from get_prediction().",
            AccuracyWarning,
        )


def _warn_of_far_tails(
    source: PredictiveModel, target: NewRows, summary: Array, alpha: float
) -> None:
    """Warn of means whose sd is too large for their limits, or many times their expectation.

    A positive mean's kurtosis is at least the square of that last ratio, less one.
    """
    if not (source.has_pole or source.by_points):
        return
    stand_in = source.correction is not None or source.sketch is not None
    rough = np.empty(summary.shape[-1], bool)
    for some in (slice(at, at + _CACHED_ROWS) for at in range(0, len(rough), _CACHED_ROWS)):
        mean, sd, lower, _ = own = summary[:4, ..., some]
        far = far_tailed(own, alpha, stand_in, source.has_pole)
        far |= (lower > 0) & (sd > np.sqrt(MOST_KURTOSIS + 1) * mean)
        rough[some] = np.atleast_2d(far & (sd < np.inf)).any(axis=0)
    if len(rows := np.flatnonzero(rough if target.kept is None else rough[target.kept])):
        warn(
            f"The mean and its sd rest on a far tail in {target.name(rows)}, and are rough. Use "
            "the limits.",
            AccuracyWarning,
        )


def _log_densities(estimand: Estimand, posterior: Posterior, target: NewRows) -> pd.Series:
    """The log density of each row's response, averaged over the posterior."""
    source = PredictiveModel.of(estimand, posterior).plain
    found = np.empty(0)
    if target.rows.n_rows:
        found, rough = over_rows(source, target.rows, log_density)
        target.warn_of_gaps(source, target.spread(found))
        if estimand.inverse is not None:
            found -= estimand.inverse.log_slope(np.asarray(target.rows.observed.y))
        if rough.any():
            warn(
                f"The log predictive density is rough in {target.name(np.flatnonzero(rough))}: "
                "the response is so unexpected that only the posterior's far tail explains it.",
                AccuracyWarning,
            )
    densities = pd.Series(target.spread(found), target.index, name="log_predictive_density")
    return noted(densities, estimand)


def _describe(predictive: Predictive, alpha: float) -> Array:
    summary = mean_summary(predictive, alpha)
    return np.concatenate([summary, new_limits(predictive, alpha, summary)])


def class_labels(model: ModelSpec) -> list[Any]:
    """The response's classes, in the order of the family's means."""
    if model.response.levels is None:
        raise UndefinedError("A family with several means needs a response with named classes.")
    return list(model.response.levels)
