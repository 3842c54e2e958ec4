"""Data sets simulated from the posterior, a few at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesglm.analysis.arguments import check_draws
from bayesglm.analysis.checks.sample import Sample
from bayesglm.analysis.forecast import Forecast
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError

MAX_ROWS = 10_000
_FEWEST_DRAWS = 20
# The most values, draws times rows, in one array.
_BUDGET = 2**19


@dataclass(frozen=True, eq=False)
class Batch:
    """m simulated data sets of n rows, on the scale of the mean.

    Attributes
    ----------
    y : ndarray
        m x n.
    mean, variance : ndarray
        Each row's, under the parameters that made the data set; classes add a leading axis.
        The variance is NaN where the family has none.
    """

    y: Array
    mean: Array
    variance: Array


def replicate(sample: Sample, draws: int, rng: np.random.Generator) -> Iterator[Batch]:
    """`draws` data sets, less any whose parameters give some row no distribution."""
    model, posterior = sample.results.model, sample.results.fit.posterior
    check_draws(draws, len(posterior.mean))
    if draws < _FEWEST_DRAWS:
        raise InputError(f"A check needs at least {_FEWEST_DRAWS} draws; got {draws}.")
    theta, step, kept = posterior.sample(draws, rng), max(_BUDGET // len(sample), 1), 0
    for first in range(0, draws, step):
        y, *moments = sample.over(partial(_simulate, theta[first : first + step], rng))
        valid = np.isfinite(y).all(axis=1)
        if model.family.has_classes:
            mean = np.stack(moments)[:, valid]
            batch = Batch(y[valid], mean, mean * (1 - mean))
        else:
            batch = Batch(y[valid], moments[0][valid], moments[1][valid])
        kept += len(batch.y)
        if len(batch.y):
            yield batch
    if kept < _FEWEST_DRAWS // 2:
        raise UndefinedError(
            f"Nearly every draw puts some row outside the domain of the {model.family.link.name} "
            "link, so no data can be simulated. Use a link without limits."
        )


def lost_note(draws: int, kept: int) -> str:
    """A sentence on the draws that `replicate` left out; empty if there were none."""
    lost = f"{draws - kept:,} of {draws:,} draws gave some row no finite response"
    return f"{lost}, and are left out." if kept < draws else ""


def _simulate(theta: Array, rng: np.random.Generator, forecast: Forecast) -> Array:
    family, eta, size = forecast.family, forecast.at(theta), forecast.size
    y = family.on_mean_scale(family.sample(eta, size, rng), size)
    if family.has_classes:
        return np.stack([y, *family.mean(eta)])
    try:
        variance = family.variance(eta, size)
    except UndefinedError:
        variance = np.array(np.nan)
    return np.stack(np.broadcast_arrays(y, family.mean(eta), variance))
