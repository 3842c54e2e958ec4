"""Learn from more rows, with the coding and the priors of the first fit."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayesglm.errors import InputError
from bayesglm.formula.vectors import by_role
from bayesglm.inference import carry, ladder
from bayesglm.inference.linear_data import ReducedRows
from bayesglm.results.learning.batch import read_batch
from bayesglm.results.learning.joining import join_tables

if TYPE_CHECKING:
    from bayesglm.results.results import Results


def update(
    results: Results,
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
) -> Results:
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
    added, table = before.rows_of(batch), join_tables(before.table, batch)
    if not added.n_rows:
        return replace(results, model=before.continued(table, before.rows))
    rows = before.rows_of(table)
    if results.method == "conjugate":
        origin = before.problem.start[before.layout.places[0]]
        rows = ReducedRows.of(rows, (before.rows, added), origin)
    model = before.continued(table, rows)
    if refit or results.method == "conjugate":
        return model.results(model.run(method, **options))
    if "mle" in (method, results.method) or model.prior.hypers or model.prior.joint.learned:
        raise InputError(
            "refit=False cannot carry forward a maximum-likelihood fit, a learned value or a "
            "prior's own hyperparameters. Leave out refit=."
        )
    problem = carry.next_problem(model.problem, results.fit.posterior, added)
    step = ladder.fit(problem, method, **options)
    return model.results(carry.accumulated(results.fit, before.problem, step))
