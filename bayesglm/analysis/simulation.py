"""Simulated responses, from the posterior or from the prior."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.new_levels import draw_new_levels, set_apart
from bayesglm.analysis.new_rows import rows_for_responses
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.prediction import class_labels
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.arguments import check_draws, generator
from bayesglm.arrays import Array
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.priors import sampling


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
    model, posterior = results.model, mode(results) if plugin else results.fit.posterior
    target = rows_for_responses(model, new, offset=offset, exposure=exposure)
    check_draws(draws, max(len(target.index), len(posterior.mean)))
    rng = generator(seed)
    source, rows = PredictiveModel(model.family, model.layout, posterior), target.rows
    theta = posterior.sample(draws, rng)
    levels = [] if plugin else draw_new_levels(model, rows, theta, rng)
    found = np.empty((draws, rows.n_rows))
    # One generator serves the blocks in order, so this loop is not threaded.
    step = max(1, min(2**18 // draws, *(design.block_rows for design in rows.designs)))
    for first in range(0, rows.n_rows, step):
        predictive = Predictive(source, rows.take(slice(first, first + step)))
        with np.errstate(all="ignore"):
            eta = set_apart(predictive.at(theta), levels, slice(first, first + step))
            drawn = model.family.sample(eta, predictive.size, rng)
        found[:, first : first + step] = drawn
    found = target.spread(found)
    target.warn_of_gaps(source, found)
    return _as_responses(model, found.T, target.index)


def _as_responses(model: ModelSpec, drawn: Array, index: pd.Index) -> pd.DataFrame:
    """Simulated responses with a column per draw, and with classes by their labels."""
    if model.family.has_classes:
        # Code -1, for a row without an answer, picks the missing value at the end.
        labels = pd.Index(
            [*class_labels(model), np.nan] if np.isnan(drawn).any() else class_labels(model)
        )
        drawn = labels.to_numpy()[np.nan_to_num(drawn, nan=-1).astype(np.intp)]
    columns = pd.RangeIndex(drawn.shape[1], name="draw")
    return pd.DataFrame(drawn, index, columns, drawn.dtype, copy=False)


def sample_prior(
    model: ModelSpec, draws: int = 1000, seed: int | np.random.Generator = 0
) -> pd.DataFrame:
    """Draws of every parameter from its prior: a row per draw, a column per parameter."""
    check_draws(draws, model.prior.joint.size)
    theta = sampling.sample(model.prior.joint, draws, generator(seed))
    # The prior's cuts are sorted draws.
    values = np.hstack(
        [np.sort(g.at(theta)) if g.kind == "cut" else g.at(theta) for g in model.parameters]
    )
    names = [name for group in model.parameters for name in group.names]
    return pd.DataFrame(values, pd.RangeIndex(draws, name="draw"), names)


def simulate_prior(
    model: ModelSpec, draws: int = 1000, seed: int | np.random.Generator = 0
) -> pd.DataFrame:
    """Responses from the prior predictive distribution: a row per data row, a column per draw.

    A response is NaN where the drawn coefficients put its mean outside the family's range.
    """
    index = model.table.index
    check_draws(draws, max(len(index), model.prior.joint.size))
    rng = generator(seed)
    theta = sampling.sample(model.prior.joint, draws, rng)
    values = np.empty((len(index), draws))
    step = model.rows.designs[0].block_rows
    for first in range(0, len(values), step):
        block = model.rows.take(slice(first, first + step))
        eta = model.layout.predictors(block).at(theta)
        values[first : first + step] = model.family.sample(eta, block.observed.size, rng).T
    return _as_responses(model, values, index)
