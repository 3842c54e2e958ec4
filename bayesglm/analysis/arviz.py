"""A fit as draws that ArviZ can summarise and plot."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arguments import check_draws, generator, positions_of
from bayesglm.arrays import Array
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec

_CHAINS = 4
_MOST_VALUES = 100_000_000
_DIMENSIONS = "chain", "draw", "row"


def to_arviz(
    results: FittedModel,
    draws: int = 1000,
    *,
    seed: int | np.random.Generator = 0,
    pointwise: bool = True,
    names: str | Iterable[str] | None = None,
) -> Any:
    """Draws from the posterior for ArviZ, which must be installed.

    The four "chains" are random draws from the finished posterior, so ArviZ's R-hat and effective
    sizes say nothing about the fit: `diagnostics` does.

    Parameters
    ----------
    draws : int
        The number in each chain.
    seed : int or Generator
    pointwise : bool
        Whether to add `log_likelihood`, `posterior_predictive` and `observed_data`, in which a row
        appears `freq_weights` times. They are limited to 100 million values each.
    names : str or list of str, optional
        The parameters to keep; by default all. They have the same limit.

    Returns
    -------
    InferenceData, or a DataTree from ArviZ 1.0
        A variable for each parameter, under its printed name.
    """
    import arviz
    import xarray

    if results.fit.maximum_likelihood:
        raise UndefinedError('A fit by method="mle" has no posterior to draw. Use method="auto".')
    model, rng = results.model, generator(seed)
    chosen = (
        range(len(results.names)) if names is None else positions_of(names, results.estimates.names)
    )
    check_draws(draws, _CHAINS * (model.prior.joint.size if pointwise else len(chosen)))
    if _CHAINS * draws * len(chosen) > _MOST_VALUES:
        raise InputError(
            f"{_CHAINS * draws:,} draws of {len(chosen):,} parameters are more than the limit of "
            f"{_MOST_VALUES:,} values. Choose some with names=, or ask for fewer draws."
        )
    if pointwise:
        rows = _repeated_rows(model, _CHAINS * draws)
        theta = results.fit.posterior.sample(_CHAINS * draws, rng)
        values = results.estimates.at(theta)[:, chosen]
    else:
        values = results.estimates.sample(_CHAINS * draws, rng, chosen)
    coords: dict[str, Any] = {"chain": np.arange(_CHAINS), "draw": np.arange(draws)}
    attrs = {"inference_library": "bayesglm", "method": results.fit.method}

    def dataset(variables: dict[str, Array], dims: tuple[str, ...]) -> Any:
        shape = [len(coords[dim]) for dim in dims]
        arrays = {_legal(name): (dims, x.reshape(shape)) for name, x in variables.items()}
        return xarray.Dataset(arrays, {dim: coords[dim] for dim in dims}, attrs)

    parameters = dict(zip(results.names[chosen], values.T, strict=True))
    groups = {"posterior": dataset(parameters, _DIMENSIONS[:2])}
    if pointwise:
        name, coords["row"] = model.response.name, _coordinate(model.table.index[rows])
        logs, simulated = _by_row(model, rows, theta, rng)
        groups["log_likelihood"] = dataset({name: logs}, _DIMENSIONS)
        groups["observed_data"] = dataset(
            {name: _typed(model, model.family.recorded(model.response.y[rows]))}, ("row",)
        )
        if simulated is not None:
            groups["posterior_predictive"] = dataset({name: _typed(model, simulated)}, _DIMENSIONS)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _coordinate(labels: pd.Index) -> Array:
    """Row labels as netCDF holds them: numbers, times in UTC, or text; positions if they repeat."""
    if getattr(labels, "tz", None) is not None:
        labels = labels.tz_convert(None)
    values = labels.to_numpy()
    if values.dtype.kind not in "iufMm":
        values = np.array([str(label) for label in labels])
    usable = labels.nlevels == 1 and pd.Index(values).is_unique
    return values if usable else np.arange(len(labels))


def _repeated_rows(model: ModelSpec, draws: int) -> Array:
    """The position of each observation's row; ArviZ knows no weights."""
    frequency, positions = model.rows.observed.frequency, np.arange(model.rows.n_rows)
    if model.nobs * draws > _MOST_VALUES:
        raise InputError(
            f"{draws:,} draws for {model.nobs:,} observations are more than the limit of "
            f"{_MOST_VALUES:,} values. Pass pointwise=False, or fewer draws."
        )
    if frequency is not None and (frequency % 1).any():
        raise InputError(
            "ArviZ cannot count a row a fractional number of times. "
            "Pass pointwise=False, and use loo() for leave-one-out."
        )
    return positions if frequency is None else positions.repeat(frequency.astype(int))


def _by_row(
    model: ModelSpec, rows: Array, theta: Array, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Draws x observations of log likelihoods, and of responses if the family can draw them."""
    logs = np.empty((len(theta), len(rows)))
    simulated: Array | None = np.empty_like(logs)
    step = max(1, 2**18 // len(theta))
    for first in range(0, len(rows), step):
        some = slice(first, first + step)
        block = model.rows.take(rows[some])
        shape, size = (len(theta), block.n_rows), block.observed.size
        eta = [np.broadcast_to(each, shape) for each in model.layout.predictors(block).at(theta)]
        with np.errstate(all="ignore"):
            logs[:, some] = model.family.log_density(model.response.y[rows[some]], eta, size)
            try:
                if simulated is not None:
                    simulated[:, some] = model.family.sample(eta, size, rng)
            except UndefinedError:
                simulated = None
    return logs, simulated


def _typed(model: ModelSpec, responses: Array) -> Array:
    """ArviZ picks its plots for counts by their type."""
    countable = model.family.discrete and (abs(responses) < 2.0**62).all()
    return responses.astype(np.int64) if countable else responses


def _legal(name: str) -> str:
    """xarray reads a slash as a path, and a variable cannot share a dimension's name."""
    return f"Q({name!r})" if name in _DIMENSIONS else name.replace("/", "\N{DIVISION SLASH}")
