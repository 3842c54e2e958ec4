"""The likelihood, deviance and residuals of the fitted rows at the reported values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.analysis.plugin import reported_theta
from bayesglm.analysis.prediction import predict
from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Block
from bayesglm.errors import UndefinedError
from bayesglm.families import Family
from bayesglm.fitting.fit import FittedModel

_FOR_CLASSES = "Use resid_response for classes."


def log_likelihood(results: FittedModel) -> float:
    """The log likelihood at the reported values, with all constants."""
    return results.cached("llf", partial(_total, results, results.model.family.log_density))


def deviance(results: FittedModel) -> float:
    """The deviance at the reported values, not divided by the dispersion."""
    return results.cached("deviance", partial(_total, results, results.model.family.unit_deviance))


def response(results: FittedModel) -> pd.Series:
    """The response less `fittedvalues`; per trial for a Binomial response."""
    _require_seen(results)
    observed, fitted = results.model.rows.observed.whole(), predict(results)
    assert observed.y is not None
    if fitted.ndim == 2:
        return (observed.y[:, None] == np.arange(fitted.shape[1])) - fitted
    y = results.model.family.on_mean_scale(observed.y, observed.size)
    return pd.Series(y - fitted.to_numpy(), results.model.table.index)


def pearson(results: FittedModel) -> pd.Series:
    """Each row's error at `params`, in sds of its response, dispersion included."""
    family = _of_numbers(results)

    def standardised(y: Array, eta: list[Array], size: Array | None) -> Array:
        gap, variance = family.on_mean_scale(y, size) - family.mean(eta), family.variance(eta, size)
        if np.isposinf(variance).all():
            raise UndefinedError(
                "The noise has no finite variance, so there are no Pearson residuals. Use "
                "resid_quantile."
            )
        # A response that is certain and as expected has no residual.
        return np.where(gap == 0, 0, gap / np.sqrt(variance))

    return pd.Series(_each(results, standardised), results.model.table.index)


def signed_deviance(results: FittedModel) -> pd.Series:
    """The signed square root of each row's share of `deviance`."""
    family = _of_numbers(results)

    def root(y: Array, eta: list[Array], size: Array | None) -> Array:
        gap = family.on_mean_scale(y, size) - family.mean(eta)
        return np.sign(gap) * np.sqrt(np.maximum(family.unit_deviance(y, eta, size), 0))

    return pd.Series(_each(results, root), results.model.table.index)


def quantile(results: FittedModel) -> pd.Series:
    """Residuals that are standard Normal under the model (Dunn and Smyth 1996).

    For counts, classes and censored rows they are random, and seeded.
    """
    if (family := results.model.family).by_class:
        raise UndefinedError(f"Quantile residuals need ordered responses. {_FOR_CLASSES}")
    bottom, top = _each(results, family.cdf_step)
    scores = normal_scores(bottom, top, np.random.default_rng(0))
    return pd.Series(scores, results.model.table.index)


def normal_scores(bottom: Array, top: Array, rng: np.random.Generator) -> Array:
    """The score of a random point within each step of a distribution function."""
    probability = bottom + rng.random(top.shape) * (top - bottom)
    return special.ndtri(probability.clip(2.0**-53, 1 - 2.0**-53))


def _of_numbers(results: FittedModel) -> Family:
    _require_seen(results)
    if (family := results.model.family).has_classes:
        need = "ordered responses" if family.by_class else "numbers; resid_quantile does not"
        raise UndefinedError(f"Pearson and deviance residuals need {need}. {_FOR_CLASSES}")
    return family


def _require_seen(results: FittedModel) -> None:
    if results.model.family.limited:
        raise UndefinedError(
            "A censored or truncated response is not centred on the fit, so its errors would "
            "mislead. Use resid_quantile."
        )


def _each(results: FittedModel, work: Callable[..., Array]) -> Array:
    of_block = partial(_at, results.model.layout, reported_theta(results.estimates), work)
    return results.model.rows.tabulate(of_block)


def _total(results: FittedModel, work: Callable[..., Array]) -> float:
    at = partial(_at, results.model.layout, reported_theta(results.estimates), work)

    def of_block(block: Block) -> tuple[Array]:
        each, frequency = at(block), block.observed.frequency
        return (
            each.sum() if frequency is None else each[frequency > 0] @ frequency[frequency > 0],
        )

    return float(results.model.rows.sum(of_block)[0])


def _at(layout: Layout, theta: Array, work: Callable[..., Array], block: Block) -> Array:
    with np.errstate(all="ignore"):
        return work(block.observed.y, layout.predictors(block).at(theta), block.observed.size)
