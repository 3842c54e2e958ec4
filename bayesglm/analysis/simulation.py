"""Simulated responses, from the posterior or from the prior."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.analysis.new_levels import draw_new_levels, set_apart
from bayesglm.analysis.new_rows import NewRows, rows_for_responses
from bayesglm.analysis.plugin import mode
from bayesglm.analysis.population import populations
from bayesglm.analysis.prediction import class_labels, for_responses, noted
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arguments import check_draws, generator
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.posterior.base import Posterior
from bayesglm.priors import sampling

# The most values in a batch of parameter vectors (32 MB), and in one of predictors.
_PARAMETER_VALUES, _ROW_VALUES = 2**22, 2**18


def simulate(
    results: FittedModel,
    new: Any = None,
    draws: int = 1000,
    *,
    seed: int | np.random.Generator = 0,
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
    plugin: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.DataFrame:
    """Posterior predictive responses: a row per input row and a column per draw.

    The rows of a column share one draw of the parameters. Binomial responses are counts of
    successes. Under `groups="new"` all rows share one new level, and under "population" each
    has its own. The other arguments are `predict`'s.
    """
    model, posterior = results.model, mode(results) if plugin else results.fit.posterior
    estimand = for_responses(model, groups, unseen, back_transform, plugin)
    target = rows_for_responses(estimand, new, offset=offset, exposure=exposure)
    rng, spares = generator(seed), estimand.spares("population")

    def respond(block: Block, theta: Array, shift: list[Array]) -> Array:
        predictors = estimand.predictors(block)
        eta = _shifted(estimand, block, theta, shift)
        for each in populations(model.prior.joint, spares, theta):
            changes = each.sample(block.n_rows, rng) - theta[:, each.positions, None]
            moves = predictors.along(1.0 * (each.positions[:, None] == np.arange(theta.shape[1])))
            eta = [at + (changes * move).sum(axis=1) for at, move in zip(eta, moves, strict=True)]
        drawn = model.family.sample(eta, block.observed.size, rng)
        return drawn if estimand.inverse is None else estimand.inverse(drawn)

    found = _jointly(estimand, posterior, target, draws, rng, respond, new_levels=not plugin)
    return noted(_as_responses(model, found.T, target.index), estimand)


def sample_predictions(
    results: FittedModel,
    new: Any = None,
    draws: int = 1000,
    which: str = "mean",
    *,
    seed: int | np.random.Generator = 0,
    groups: GroupsOption = "observed",
    unseen: str = "error",
    back_transform: bool = False,
    offset: Any = None,
    exposure: Any = None,
) -> pd.DataFrame:
    """Joint draws of expected responses: a row per input row and a column per draw.

    The rows of a column share one draw of the parameters, so any sum or difference of rows has its
    posterior. With classes, the columns have the class as a first level. The other arguments are
    `predict`'s.
    """
    model = results.model
    estimand = Estimand.of(model, groups, unseen, back_transform).asking(which)
    target = NewRows.for_mean(estimand, new, offset=offset, exposure=exposure)
    labels, spares = list(model.family.mean_labels), estimand.spares("population")

    def linear(block: Block, theta: Array, shift: list[Array]) -> Array:
        theta = theta.copy()
        for each in populations(model.prior.joint, spares, theta):
            theta[:, each.positions] = each.loc
        return np.array(
            _shifted(estimand, block, theta, shift)[: len(labels)]
        ) - estimand.intercept(theta)

    names = class_labels(model) if model.family.has_classes and which == "mean" else labels
    work = linear if which == "linear" else estimand.means
    posterior, rng = results.fit.posterior, generator(seed)
    found = _jointly(estimand, posterior, target, draws, rng, work, (len(names),))
    columns: Any = pd.RangeIndex(draws, name="draw")
    if len(names) > 1 or model.family.by_class:
        columns = pd.MultiIndex.from_product([names, columns])
    table = found.reshape(len(columns), len(target.index)).T
    return noted(pd.DataFrame(table, target.index, columns, copy=False), estimand)


def _shifted(estimand: Estimand, block: Block, theta: Array, shift: list[Array]) -> list[Array]:
    pairs = zip(estimand.predictors(block).at(theta), shift, strict=False)
    return [np.broadcast_to(at + by, (len(theta), block.n_rows)) for at, by in pairs]


def _jointly(
    estimand: Estimand,
    posterior: Posterior,
    target: NewRows,
    draws: int,
    rng: np.random.Generator,
    work: Callable[[Block, Array, list[Array]], Array],
    shape: tuple[int, ...] = (),
    new_levels: bool = True,
) -> Array:
    """`work(block, theta, shift)` at each draw, where `shift` sets the new levels apart."""
    model, rows = estimand.model, target.rows
    check_draws(draws, len(target.index) * int(np.prod(shape)))
    shared = [at for meaning in ("typical", "population", "new") for at in estimand.spares(meaning)]
    found = np.empty((*shape, draws, rows.n_rows))
    batch = min(max(_PARAMETER_VALUES // len(posterior.mean), 1), draws)
    step = max(1, min(_ROW_VALUES // batch, rows.block_rows))
    # One generator serves the blocks in order, so these loops are not threaded.
    for start in range(0, draws, batch):
        theta = posterior.sample(min(batch, draws - start), rng)
        levels = draw_new_levels(model, rows, theta, rng, shared) if new_levels else []
        for some in (slice(first, first + step) for first in range(0, rows.n_rows, step)):
            shift = set_apart([np.zeros(1)] * len(model.layout.places), levels, some)
            with np.errstate(all="ignore"):
                found[..., start : start + batch, some] = work(rows.take(some), theta, shift)
    found = target.spread(found)
    table = found.reshape(draws * int(np.prod(shape)), len(target.index))
    target.warn_of_gaps(PredictiveModel.of(estimand, posterior), table)
    return found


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
