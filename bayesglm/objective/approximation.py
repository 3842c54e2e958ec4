"""The entry point: a posterior for any log density."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesglm.errors import AccuracyWarning, FitError, InputError, warn
from bayesglm.inference import ladder
from bayesglm.objective import arguments
from bayesglm.objective.density import Density, Function
from bayesglm.objective.results import ObjectiveResults
from bayesglm.objective.routes import Request
from bayesglm.objective.search import check_derivatives


def laplace_approximation(
    log_density: Function,
    start: Any,
    *,
    gradient: Function | None = None,
    hessian: Function | str | None = None,
    bounds: Any = None,
    names: Sequence[str] | None = None,
    curvature: Function | None = None,
    blocks: Sequence[Any] | None = None,
    prior_precision: Any = 0.0,
    method: str = "auto",
    seed: int = 0,
    draws: int | None = None,
    progress: bool | None = None,
) -> ObjectiveResults:
    """A posterior for any log density, checked and corrected as a GLM's is.

    Parameters
    ----------
    log_density : callable
        Takes a vector of parameters and returns a number: log likelihood plus log prior, or minus
        a loss and its regulariser. Its integral is the evidence.
    start : array_like or dict
        A starting point, or one per row to look for several modes. A dict names the parameters.
    gradient : callable, optional
        Of `log_density`; by default it is found by differences.
    hessian : callable or {"full", "diagonal", "block", "kronecker"}, optional
        The second derivatives of `log_density`, or which correlations to keep. Any form but
        "full" gives an unchecked Laplace approximation.
    bounds : list of (low, high) or dict, optional
        None is an open end. Bounded parameters are transformed, with the Jacobian.
    names : sequence of str, optional
    curvature : callable, optional
        Stands in for minus the Hessian, as a Fisher or Gauss-Newton matrix does. It may return
        just the diagonal or a list of blocks. For "kronecker" it returns a pair (A, B) per layer,
        whose weights are the next len(A) x len(B) parameters, row by row, with curvature
        ``np.kron(A, B)``.
    blocks : list, optional
        For "block": the size of each run of parameters, or lists of names.
    prior_precision : float or array_like
        Adds a Normal prior about zero (weight decay) to the density and all its derivatives.
    method : str
        "auto", "laplace", "corrected_laplace", "variational", "importance" or "mcmc".
    seed, draws, progress
        As for `GLM.fit`.

    Returns
    -------
    ObjectiveResults
        On the original scale.

    Raises
    ------
    FitError
        At a saddle point, a flat direction or a value that is not finite.

    Warns
    -----
    AccuracyWarning
        If the result is unchecked, or falls short of the accuracy targets.
    """
    exact = hessian if callable(hessian) else None
    structure: Any = "full" if hessian is None or exact else hessian
    ladder.check_options(method, seed, draws, structure)
    _check_functions(log_density, gradient, exact, curvature, method)
    starts, names = arguments.read_starts(start, names)
    limits = arguments.read_bounds(bounds, starts, names)
    form = arguments.read_form(structure, blocks, curvature, limits, names)
    precision = arguments.read_precision(prior_precision, len(names))
    density = Density(log_density, gradient, exact, limits, precision, np.ones(len(names)))
    rng = np.random.default_rng(seed)
    request = Request(density, limits.unconstrained(starts), names, method, draws, rng)
    with ladder.working(progress):
        for given, u in zip(starts, request.starts, strict=True):
            if density.value(u) == -np.inf:
                shown = np.array2string(given, threshold=8)
                raise FitError(
                    f"log_density is not finite at the start, {shown}. Start where the density is "
                    "positive, and state any limits in bounds=."
                )
        check_derivatives(density, request.starts[0])
        own = form.name == "full" and curvature is None
        found = request.full() if own else request.in_form(form)
        highest = request.highest_point(found.modes)
    if not found.fit.check.passed:
        warn(found.fit.check.verdict, AccuracyWarning)
    weights = softmax(found.log_masses)
    return ObjectiveResults(names, limits, found.fit, found.modes, weights, highest, found.notes)


def _check_functions(
    log_density: Any, gradient: Any, hessian: Any, curvature: Any, method: str
) -> None:
    optional = (each is None or callable(each) for each in (gradient, curvature))
    if not (callable(log_density) and all(optional)):
        raise InputError("log_density, gradient and curvature must be functions of a vector.")
    if hessian and curvature:
        raise InputError("curvature stands in for the function hessian; give only one of them.")
    refused = ("conjugate", "mle", *(("corrected_laplace", "variational") if curvature else ()))
    if method in refused:
        what = "a given curvature" if method in refused[2:] else "a general log density"
        raise InputError(f"method={method!r} does not apply to {what}. Use method='auto'.")
