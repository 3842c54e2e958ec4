"""From a model to its results."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from bayesglm import notes
from bayesglm.errors import AccuracyWarning, InputError, warn
from bayesglm.inference import ladder
from bayesglm.inference.fit import Fit
from bayesglm.results import Results

if TYPE_CHECKING:
    from bayesglm.model import GLM


def fit(
    model: GLM,
    method: str = "auto",
    *,
    seed: int = 0,
    draws: int | None = None,
    hessian: str = "full",
    progress: bool | None = None,
) -> Results:
    """Compute the posterior. The same call gives the same numbers.

    Parameters
    ----------
    method : str
        "auto" takes the cheapest route that is accurate. The others are "conjugate",
        "laplace", "corrected_laplace", "variational", "importance", "mcmc", and "mle",
        which ignores the priors.
    seed : int
    draws : int, optional
        How many draws a sampling route makes.
    hessian : {"full", "diagonal", "block", "kronecker"}
        Which posterior correlations to keep. Any form but "full" gives an unchecked Laplace
        approximation, for models too large for a full Hessian.
    progress : bool, optional
        Whether long work shows a progress bar; by default it does on a terminal.

    Returns
    -------
    Results

    Warns
    -----
    AccuracyWarning
        If the result falls short of the accuracy targets.
    """
    ladder.check_options(method, seed, draws, hessian)
    found = model.run(method, seed=seed, draws=draws, hessian=hessian, progress=progress)
    return model.results(found)


def run(model: GLM, method: str, **options: Any) -> Fit:
    """The outcome of a route, once the model is known to have an estimate."""
    if method == "mle" and model.prior.hypers:
        raise InputError(
            "method='mle' uses no prior, so it cannot estimate "
            f"{model.prior.hypers[0].names[0]}. Use method='auto'."
        )
    notes.require_estimate(model, use_prior=method != "mle")
    return ladder.fit(model.problem, method, **options)


def results(model: GLM, fit: Fit) -> Results:
    """A fit of this model as users see it, with a warning if it failed its check."""
    if not fit.check.passed:
        warn(fit.check.verdict, AccuracyWarning)
    return Results(model, fit, partial(notes.describe, model, fit))
