"""Learn from more rows, with the coding and the priors of the first fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bayesglm.analysis.learning.batch import read_batch, terms_with_new_levels
from bayesglm.analysis.learning.joining import join_tables
from bayesglm.analysis.learning.levels import with_new_levels
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Rows
from bayesglm.data.formula import Table
from bayesglm.data.formula.vectors import by_role
from bayesglm.errors import InputError, UndefinedError
from bayesglm.fitting.fit import FittedModel, run
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference import carry, plan
from bayesglm.inference.ep.rows import widest_term
from bayesglm.inference.fit import Fit
from bayesglm.inference.linear_data import LinearData, ReducedRows, pooled, reduce_rows
from bayesglm.inference.tolerances import FEWEST_ELIMINATED_LEVELS

# The factor is a square table: 32 MB for so many columns.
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
    max_seconds: float | None = None,
) -> FittedModel:
    """New results from the rows so far and some more. These results do not change.

    Knots, centring, priors and plain factors' levels stay as they came out at the first fit; group
    terms take new levels. Learned hyperparameters are learned again, and the evidence is that of
    all the rows.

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
    seed, draws, hessian, progress, max_seconds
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
        method = "mle" if results.fit.maximum_likelihood else "auto"
    plan.check_options(method, seed, draws, hessian, max_seconds)
    options: dict[str, Any] = {"seed": seed, "draws": draws, "hessian": hessian}
    options |= {"progress": progress, "max_seconds": max_seconds}
    before = results.model
    batch = read_batch(before, more_data, by_role(offset, exposure, freq_weights, var_weights))
    if terms := terms_with_new_levels(batch):
        if before.remnant or not (refit or results.fit.conjugate):
            raise InputError(
                f"{terms[0]} has a level that the first fit did not, and adding it takes a refit. "
                "Leave out refit=, on results that have their rows."
            )
        model = with_new_levels(before, join_tables(before.table, batch))
        return results.of(model, run(model, method, **options))
    added = before.rows_of(batch)
    if before.remnant:
        return _without_rows(results, batch, added, refit, method, options)
    model = before.continued(join_tables(before.table, batch))
    if not added.n_rows:
        return replace(results, model=before.continued(model.table, rows=before.rows))
    if _is_reducible(results) and widest_term(model.reader.columns[0]) < FEWEST_ELIMINATED_LEVELS:
        rows = ReducedRows.of(model.rows, (before.rows, added), _origin(before))
        model = before.continued(model.table, rows=rows)
    if refit or results.fit.conjugate:
        return results.of(model, run(model, method, **options))
    return results.of(model, _carried(results, model, added, method, options))


def reduction(results: FittedModel, *added: Rows) -> LinearData | None:
    """What stands exactly for the rows of a fit, and any that are `added`, if anything can."""
    if not _is_reducible(results):
        return None
    batches = (each for each in (results.model.rows, *added) if each.n_rows)
    found = [reduce_rows(each, _origin(results.model)) for each in batches]
    return (pooled(found) if len(found) > 1 else found[0]).compact()


def _is_reducible(results: FittedModel) -> bool:
    """Whether one triangular factor, of a modest size, can stand for the rows."""
    return results.fit.conjugate and results.model.layout.size <= _WIDEST_REDUCED


def _origin(model: ModelSpec) -> Array:
    return model.problem.start[model.layout.places[0]]


def _carried(results: FittedModel, model: ModelSpec, added: Rows, method: str, options: Any) -> Fit:
    is_mle = not plan.uses_prior(method) or results.fit.maximum_likelihood
    if is_mle or model.prior.hypers or model.prior.joint.learned:
        raise InputError(
            "refit=False cannot carry forward a maximum-likelihood fit, a learned value or a "
            "prior's own hyperparameters. Leave out refit=, on results that have their rows."
        )
    problem = carry.next_problem(model.problem, results.fit.posterior, added)
    step = plan.fit(problem, method, **options)
    return carry.accumulated(results.fit, results.model.problem, step)


def _without_rows(
    results: FittedModel, batch: Table, added: Rows, refit: bool, method: str, options: Any
) -> FittedModel:
    """Update results that were saved without their rows. The new ones hold none either."""
    before, reduced = results.model, reduction(results, added)
    assert before.remnant
    model = before.continued(before.remnant.plus(batch, added, reduced))
    if not added.n_rows:
        return replace(results, model=model)
    if reduced is not None:
        fit = plan.fit(model.problem, method, **options)
    elif refit:
        raise UndefinedError(
            "A refit needs the earlier rows, which were saved with remove_data=True. Pass "
            "refit=False, or save the original results with their data."
        )
    else:
        fit = _carried(results, model, added, method, options)
    notes = tuple(results.notes)  # type: ignore[arg-type]
    return replace(results.of(model, fit), notes=notes if _STALE in notes else (*notes, _STALE))
