"""The entry to inference: choose a route for a model and run it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.threads import single_threaded_blas
from bayesglm.errors import FitError, InputError
from bayesglm.inference import conjugate, gaussian_routes, rungs
from bayesglm.inference.fit import Fit, Learned
from bayesglm.inference.hyper import routes
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.learn import learn
from bayesglm.inference.kinks import kinked_mode
from bayesglm.inference.large import structured
from bayesglm.inference.large.bend import Rowwise, ascend
from bayesglm.inference.large.row_space import narrowed
from bayesglm.inference.large.scale import learn_scale
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import main_mode
from bayesglm.inference.newton import climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.sparse.mode import corner_mode
from bayesglm.inference.sparse.routes import require_route
from bayesglm.inference.survey import survey
from bayesglm.posterior.gaussian import Gaussian
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX
from bayesglm.posterior.pinned import Pinned
from bayesglm.priors.joint import JointPrior
from bayesglm.progress import showing

METHODS = (
    "auto",
    "conjugate",
    "laplace",
    "corrected_laplace",
    "variational",
    "importance",
    "mcmc",
    "mle",
)
HESSIANS = ("full", "diagonal", "block", "kronecker")
_FEWEST_DRAWS, _MOST_DRAWS = 100, 10_000_000
_MOST_FOR_NEWTON = 2_000
_WIDEST_LOG_SD = 300.0
_UNCHECKED = (
    "Unchecked: with more coefficients than rows, Laplace's approximation may be far off. "
    "Use method='auto' to check and correct it."
)


def fit(
    problem: Problem,
    method: str = "auto",
    *,
    seed: int = 0,
    draws: int | None = None,
    hessian: str = "full",
    progress: bool | None = None,
) -> Fit:
    """Fit a model by the named route, or for "auto" by the cheapest that is accurate."""
    check_options(method, seed, draws, hessian)
    with working(progress):
        if hessian != "full":
            return structured.fit(problem, hessian)
        rng = np.random.default_rng(seed)
        if method != "mle" and (narrow := narrowed(problem)) is not None:
            route = partial(_narrow_posterior, method=method, draws=draws, rng=rng)
            return narrow.lifted(_learning(narrow.problem, partial(learn_scale, rng=rng), route))
        require_room(problem)
        if method == "mle":
            return _maximum_likelihood(without_prior(problem))
        require_route(problem, method)
        route = partial(_posterior, method=method, draws=draws, rng=rng)
        return _learning(problem, partial(learn, rng=rng), route)


def require_room(problem: Problem) -> None:
    """Refuse a full Hessian that is too large to hold."""
    size = problem.layout.size
    if size - problem.layout.designs.count(None) > MOST_FOR_FULL_MATRIX:
        raise InputError(
            f"A full Hessian of {size:,} parameters takes {size**2 * 8e-9:,.1f} GB, and a fit "
            f"holds several; the limit is {MOST_FOR_FULL_MATRIX:,} coefficients. Use "
            "fit(hessian='diagonal'), 'block' (by term or class) or 'kronecker' (for softmax). "
            "With a few thousand rows at most, Normal priors allow the exact n x n form."
        )


def _learning(
    problem: Problem, best: Callable[[Problem], Learned], route: Callable[[Problem], Fit]
) -> Fit:
    """Take a route, with any learned hyperparameters at their best values."""
    if not problem.prior.learned:
        return route(problem)
    positions, (theta, doubt) = np.array(problem.prior.learned), best(problem)
    found = route(given(problem, positions, theta))
    if doubt:
        found = replace(found, check=replace(found.check, passed=False, verdict=doubt))
    return replace(found, posterior=Pinned(found.posterior, positions, theta[positions]))


def _narrow_posterior(
    problem: Problem, method: str, draws: int | None, rng: np.random.Generator
) -> Fit:
    """With a parameter for every row, checking Laplace's approximation costs many fits."""
    if method != "laplace" or problem.prior.size > problem.layout.size:
        return _posterior(problem, method, draws, rng)
    mode = main_mode(Likelihood(problem), prior_terms(problem.prior))
    if not mode.regular:
        raise FitError(
            "With more coefficients than rows, this posterior has no regular mode. Fix the "
            "family's extra parameter, as in Gaussian(sigma=1.0), or use method='auto'."
        )
    posterior = Gaussian(mode.theta, mode.last.curvature.covariance)
    return structured.unchecked(problem, posterior, mode.log_mass, _UNCHECKED)


def _posterior(problem: Problem, method: str, draws: int | None, rng: np.random.Generator) -> Fit:
    if method == "conjugate" and not routes.has_closed_form(problem):
        raise InputError(
            "method='conjugate' needs a Gaussian family with the identity link, one sigma for "
            "all rows, and Normal or flat priors on the coefficients. Use method='auto'."
        )
    if problem.prior.size > problem.layout.size:
        return routes.fit(problem, method, draws, rng)
    if method in ("auto", "conjugate") and conjugate.applies(problem):
        return conjugate.fit(problem)
    return rungs.approximate(survey(problem, rng, textbook=method == "laplace"), method, draws, rng)


def conditional_mode(problem: Problem, start: Array, fixed: Array) -> Array:
    """The mode of the other parameters, with `theta[fixed]` held at the values in `start`."""
    with working(progress=False):
        for search in corner_mode, kinked_mode:
            if (corner := search(problem, start, fixed)) is not None:
                return corner
        inner, guess = given(problem, fixed, start), np.delete(start, fixed)
        found, regular = _mode_near(inner, guess)
    if not regular:
        raise FitError(
            "The posterior has no regular mode: it rises to the edge of the link's domain, or "
            "without end. Use the posterior means or medians."
        )
    theta = start.copy()
    theta[np.delete(np.arange(len(start)), fixed)] = found
    return theta


def _mode_near(problem: Problem, guess: Array) -> tuple[Array, bool]:
    """The mode, by whichever means suits the model's size, and whether it is regular."""
    if (narrow := narrowed(problem)) is not None:
        short, regular = _mode_near(narrow.problem, narrow.space.shorten(guess))
        return narrow.space.lengthen(short), regular
    if not np.isfinite(Likelihood(problem).evaluate(guess, 0)[0]):
        guess = problem.start
    if len(guess) > _MOST_FOR_NEWTON:
        theta, _, regular = ascend(Rowwise.of(problem), guess, 1e-4)
        return theta, regular
    target = LogJoint((Likelihood(problem), *prior_terms(problem.prior)))
    mode = climb(target, guess, tolerance=1e-14)
    return mode.theta, mode.regular


def without_prior(problem: Problem) -> Problem:
    """The problem that maximum likelihood solves."""
    size = problem.layout.size
    return replace(
        problem, prior=JointPrior(size, (), has_evidence=False), start=problem.start[:size]
    )


def check_options(method: str, seed: int, draws: int | None, hessian: str = "full") -> None:
    """Refuse an unknown method or form of Hessian, or an unusable seed or number of draws."""
    if not isinstance(hessian, str) or hessian not in HESSIANS:
        raise InputError(f"Unknown hessian {hessian!r}. Choose one of: {', '.join(HESSIANS)}.")
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
    if hessian != "full" and method not in ("auto", "laplace"):
        raise InputError(
            f"hessian={hessian!r} is a form of Laplace's approximation, so it cannot go with "
            f"method={method!r}. Leave out one of the two."
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}.")
    if draws is not None and not (
        isinstance(draws, Integral) and _FEWEST_DRAWS <= draws <= _MOST_DRAWS
    ):
        raise InputError(
            f"draws must be a whole number from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {draws!r}."
        )


@contextmanager
def working(progress: bool | None) -> Iterator[None]:
    """The conditions for a fit. Routes probe where densities overflow, and check what they find."""
    with np.errstate(all="ignore"), single_threaded_blas(), showing(progress):
        try:
            yield
        except np.linalg.LinAlgError as error:
            raise FitError(
                "The posterior is too lopsided to compute with, as when the terms fit the "
                "response exactly. Use tighter priors, or fix the extra parameter."
            ) from error


def _maximum_likelihood(problem: Problem) -> Fit:
    mode, layout = main_mode(Likelihood(problem), prior_terms(problem.prior)), problem.layout
    found = gaussian_routes.maximum_likelihood(mode)
    # A likelihood that levels off towards zero or infinity passes for flat at some distant point.
    extras = [at.start for of, at in zip(layout.designs, layout.places, strict=True) if of is None]
    if (found.posterior.variances[extras] > _WIDEST_LOG_SD**2).any():
        raise FitError(
            "The estimate of the family's extra parameter is at an end of its range, as when "
            "counts vary no more than a Poisson's. Fix it to a number, choose a simpler family, or "
            "use method='auto'."
        )
    return found
