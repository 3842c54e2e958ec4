"""Draws from a model before it has seen its responses."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.analysis.arguments import check_draws, generator
from bayesglm.analysis.prediction import as_responses
from bayesglm.priors import sampling

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec


def sample_prior(
    model: ModelSpec, draws: int = 1000, seed: int | np.random.Generator = 0
) -> pd.DataFrame:
    """Draws of every parameter from its prior: a row per draw, a column per parameter."""
    check_draws(draws, model.prior.joint.size)
    theta = sampling.sample(model.prior.joint, draws, generator(seed))
    values = np.hstack([group.at(theta) for group in model.parameters])
    names = [name for group in model.parameters for name in group.names]
    return pd.DataFrame(values, pd.RangeIndex(draws, name="draw"), names)


def simulate(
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
    return as_responses(model, values, index)
