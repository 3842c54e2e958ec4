"""The public ways to predict from a fit, for rows in memory or in a Dask DataFrame."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.analysis import arguments, prediction
from bayesglm.analysis.prediction import Prediction
from bayesglm.analysis.target import Target, response_target
from bayesglm.data.partitioned.prediction import LazyPrediction, lazily, lazy_rows

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel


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
    arguments.check_choice("which", which, ("mean", "linear"))
    model, given = results.model, {"offset": offset, "exposure": exposure}
    posterior = results._posterior(plugin or results.estimates.maximum_likelihood)
    if not plugin:
        prediction.warn_of_tails(results.estimates, which)
    if (frame := lazy_rows(model, new, given)) is not None:
        return lazily(
            lambda part: prediction.predict(
                model, posterior, Target.of(model, part, **given), which
            ),
            frame,
        )
    return prediction.predict(model, posterior, Target.of(model, new, **given), which)


def get_prediction(
    results: FittedModel,
    new: Any = None,
    *,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> Prediction | LazyPrediction:
    """Means and intervals, through `summary_frame(alpha)`. The arguments are `predict`'s."""
    estimate = results._posterior(plugin=True) if results.estimates.maximum_likelihood else None
    given = {"offset": offset, "exposure": exposure}
    model, posterior = results.model, results._posterior(plugin)
    if not plugin:
        prediction.warn_of_tails(results.estimates, "mean")

    def of(rows: Any) -> Prediction:
        return Prediction(model, posterior, rows, estimate=estimate, **given)

    frame = lazy_rows(model, new, given)
    return of(new) if frame is None else LazyPrediction(of, frame)


def simulate(
    results: FittedModel,
    new: Any = None,
    draws: int = 1000,
    *,
    seed: int | np.random.Generator = 0,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.DataFrame:
    """Posterior predictive responses: a row per input row and a column per draw.

    The rows of a column share one draw of the parameters. Binomial responses are counts of
    successes. The other arguments are `predict`'s.
    """
    target = response_target(results.model, new, offset=offset, exposure=exposure)
    return prediction.simulate(results.model, results._posterior(plugin), target, draws, seed)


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
    weights, posterior = model.table.var_weights is not None, results._posterior(plugin)

    def target(rows: Any) -> Target:
        return Target.of(model, rows, weights=weights, response=True, **given)

    density = partial(prediction.log_predictive_density, model, posterior)
    frame = lazy_rows(model, new, given)
    return density(target(new)) if frame is None else lazily(lambda x: density(target(x)), frame)
