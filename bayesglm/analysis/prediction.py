"""Predictions for the fitted rows or for new ones, labelled like the input."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis.arguments import check_alpha, check_draws, generator
from bayesglm.analysis.forecast import Forecast, Source
from bayesglm.analysis.means import expected_means, linear_means, mean_limits, mean_moments
from bayesglm.analysis.new_levels import draw_new_levels, set_apart
from bayesglm.analysis.plugin import PointMass
from bayesglm.analysis.predictive import log_density, response_limits
from bayesglm.analysis.target import Target, response_target
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.posterior.base import Posterior

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec

_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
_OBS_COLUMNS = ["obs_ci_lower", "obs_ci_upper"]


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
        self._source = Source(model.family, model.layout, posterior)
        self._estimate = estimate
        options = {"offset": offset, "exposure": exposure}
        self._target = response_target(model, new, **options)
        # A row that lacks only its trials or weight still has a mean.
        incomplete = self._target.kept is not None and model.rows.observed.size is not None
        self._mean_target = Target.of(model, new, **options) if incomplete else self._target

    @cached_property
    def predicted_mean(self) -> pd.Series | pd.DataFrame:
        """The mean of each row, as `Results.predict` gives it."""
        posterior = self._estimate or self._source.posterior
        return predict(self._model, posterior, self._mean_target, "mean")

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
            classes = _classes(self._model)
            work = partial(_describe, alpha=alpha, response=False)
            found = self._mean_target.compute(self._source, work, (4, len(classes)))
            columns = pd.MultiIndex.from_product([_MEAN_COLUMNS, classes])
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


def predict(model: ModelSpec, posterior: Posterior, target: Target, which: str) -> Any:
    """The expectation of each row's mean or linear predictor."""
    source = Source(model.family, model.layout, posterior)
    work = linear_means if which == "linear" else expected_means
    if not source.family.has_classes:
        found = target.compute(source, work)
        target.warn_of_gaps(source, found)
        return pd.Series(found, target.index, name=which, copy=False)
    columns = list(model.family.mean_labels) if which == "linear" else _classes(model)
    return pd.DataFrame(target.compute(source, work, (len(columns),)).T, target.index, columns)


def warn_of_tails(estimates: Estimates, which: str) -> None:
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


def simulate(
    model: ModelSpec, posterior: Posterior, target: Target, draws: int, seed: Any
) -> pd.DataFrame:
    """New responses: one column for each draw of the parameters."""
    check_draws(draws, max(len(target.index), len(posterior.mean)))
    rng = generator(seed)
    source, rows = Source(model.family, model.layout, posterior), target.rows
    theta = posterior.sample(draws, rng)
    levels = [] if isinstance(posterior, PointMass) else draw_new_levels(model, rows, theta, rng)
    found = np.empty((draws, rows.n_rows))
    # One generator serves the blocks in order, so this loop is not threaded.
    step = max(1, min(2**18 // draws, *(design.block_rows for design in rows.designs)))
    for first in range(0, rows.n_rows, step):
        forecast = Forecast(source, rows.take(slice(first, first + step)))
        with np.errstate(all="ignore"):
            eta = set_apart(forecast.at(theta), levels, slice(first, first + step))
            drawn = model.family.sample(eta, forecast.size, rng)
        found[:, first : first + step] = drawn
    found = target.spread(found)
    target.warn_of_gaps(source, found)
    return as_responses(model, found.T, target.index)


def as_responses(model: ModelSpec, drawn: Array, index: pd.Index) -> pd.DataFrame:
    """Simulated responses with a column per draw, and with classes by their labels."""
    if model.family.has_classes:
        # Code -1, for a row without an answer, picks the missing value at the end.
        labels = pd.Index([*_classes(model), np.nan] if np.isnan(drawn).any() else _classes(model))
        drawn = labels.to_numpy()[np.nan_to_num(drawn, nan=-1).astype(np.intp)]
    columns = pd.RangeIndex(drawn.shape[1], name="draw")
    return pd.DataFrame(drawn, index, columns, drawn.dtype, copy=False)


def log_predictive_density(model: ModelSpec, posterior: Posterior, target: Target) -> pd.Series:
    """The log density of each row's response, averaged over the posterior."""
    source = Source(model.family, model.layout, posterior)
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


def _describe(forecast: Forecast, alpha: float, response: bool) -> Array:
    moments, limits = mean_moments(forecast), mean_limits(forecast, alpha)
    if not response:
        return np.concatenate([moments, limits])
    return np.concatenate([moments, limits, response_limits(forecast, alpha, moments[0], limits)])


def _classes(model: ModelSpec) -> list[Any]:
    if model.response.levels is None:
        raise UndefinedError("A family with several means needs a response with named classes.")
    return list(model.response.levels)
