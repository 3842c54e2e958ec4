"""Learn from more rows, with the coding and the priors of the first fit."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayesglm.analysis.learning.batch import read_batch
from bayesglm.analysis.learning.joining import join_tables
from bayesglm.analysis.learning.removed import counted_rows, counted_table, has_rows
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.vectors import by_role
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import run
from bayesglm.inference import carry, ladder
from bayesglm.inference.fit import Fit
from bayesglm.inference.linear_data import ReducedRows, pooled, reduce_rows

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel
    from bayesglm.fitting.spec import ModelSpec

_WIDEST_REDUCED = 2000
_STALE = (
    "Rows were added after a save with remove_data=True. The checks for separation, aliasing and "
    "prior conflict need all the rows, so their notes, if any, describe the fit that was saved."
)


def update(
    results: FittedModel,
    more_data: Any,
    *,
    offset: Any = None,
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    refit: bool = True,
    method: str | None = None,
    seed: int = 0,
    draws: int | None = None,
    hessian: str = "full",
    progress: bool | None = None,
) -> FittedModel:
    """New results from the rows so far and some more. These results do not change.

    Levels, knots, centring and priors stay as they came out at the first fit. Learned
    hyperparameters are learned again, and the evidence is that of all the rows.

    Parameters
    ----------
    more_data : DataFrame, or a pair (endog, exog) for a model of arrays
        The new rows, with their responses.
    offset, exposure, freq_weights, var_weights : str or array_like, optional
        For the new rows. A column named at the fit is read from `more_data` by default.
    refit : bool
        If false, a Gaussian summary of the posterior stands in for the earlier rows. That is
        approximate, and is checked. A conjugate fit is exact without those rows either way.
    method : str, optional
        By default "auto", or "mle" if these results are by maximum likelihood.
    seed, draws, hessian, progress
        As for `GLM.fit`.

    Returns
    -------
    Results

    Warns
    -----
    AccuracyWarning
        If the result falls short of the accuracy targets.
    """
    if method is None:
        method = "mle" if results.method == "mle" else "auto"
    ladder.check_options(method, seed, draws, hessian)
    options: dict[str, Any] = {"seed": seed, "draws": draws, "hessian": hessian}
    options["progress"] = progress
    before = results.model
    batch = read_batch(before, more_data, by_role(offset, exposure, freq_weights, var_weights))
    added = before.rows_of(batch)
    if not has_rows(before.rows):
        return _without_rows(results, batch, added, refit, method, options)
    table = join_tables(before.table, batch)
    if not added.n_rows:
        return replace(results, model=before.continued(table, before.rows))
    rows = before.rows_of(table)
    if is_reducible(results):
        rows = ReducedRows.of(rows, (before.rows, added), _origin(before))
    model = before.continued(table, rows)
    if refit or results.method == "conjugate":
        return results.of(model, run(model, method, **options))
    return results.of(model, _carried(results, model, added, method, options))


def is_reducible(results: FittedModel) -> bool:
    """Whether one triangular factor, of a modest size, can stand for the rows."""
    return results.method == "conjugate" and results.model.layout.size <= _WIDEST_REDUCED


def _origin(model: ModelSpec) -> Array:
    return model.problem.start[model.layout.places[0]]


def _carried(results: FittedModel, model: ModelSpec, added: Rows, method: str, options: Any) -> Fit:
    if "mle" in (method, results.method) or model.prior.hypers or model.prior.joint.learned:
        raise InputError(
            "refit=False cannot carry forward a maximum-likelihood fit, a learned value or a "
            "prior's own hyperparameters. Leave out refit=, on results that have their rows."
        )
    problem = carry.next_problem(model.problem, results.fit.posterior, added)
    step = ladder.fit(problem, method, **options)
    return carry.accumulated(results.fit, results.model.problem, step)


def _without_rows(
    results: FittedModel, batch: Table, added: Rows, refit: bool, method: str, options: Any
) -> FittedModel:
    """Update results that were saved without their rows. The new ones hold none either."""
    before = results.model
    table, reduced = counted_table(before.table, batch), None
    if is_reducible(results):
        batches = (before.rows, added) if added.n_rows else (before.rows,)
        reduced = pooled([reduce_rows(each, _origin(before)) for each in batches])
    model = before.continued(table, counted_rows(table, before.rows, reduced))
    if not added.n_rows:
        return replace(results, model=model)
    if reduced is not None:
        fit = ladder.fit(model.problem, method, **options)
    elif refit:
        raise UndefinedError(
            "A refit needs the earlier rows, which were saved with remove_data=True. Pass "
            "refit=False, or save the original results with their data."
        )
    else:
        fit = _carried(results, model, added, method, options)
    notes = tuple(results.notes)  # type: ignore[arg-type]
    return replace(results.of(model, fit), notes=notes if _STALE in notes else (*notes, _STALE))
