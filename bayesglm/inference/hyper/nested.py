"""Integrate hyperparameters by quadrature, with a Gaussian fit at each node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesglm.arrays import Array
from bayesglm.inference import corrected, gaussian_routes, importance
from bayesglm.inference.accuracy import effective_size, normalised
from bayesglm.inference.corrected import Correction
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.goal import Goal, Reported
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.interpolant import interpolate
from bayesglm.inference.hyper.outline import Outline
from bayesglm.inference.log_joint import Likelihood
from bayesglm.inference.newton import climb
from bayesglm.inference.sampled import Budget
from bayesglm.inference.survey import Survey
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.gaussian import Gaussian
from bayesglm.posterior.mixture import Mixture
from bayesglm.progress import report

_WORK, _CHEAP = 1e9, 1000
# The degree of the polynomials that the nodes integrate exactly, by number of hyperparameters.
_DEGREES = {1: 11, 2: 7, 3: 5, 4: 4, 5: 3, 6: 3}
_DEGREES_IF_NARROW = {1: 3, 2: 3}
_MOST_DOUBTFUL_WEIGHT = 0.1
_FAR = "A Gaussian approximation may be off: the posterior is too skewed. Use method='auto'."


def hyper_sample(outline: Outline, rng: np.random.Generator) -> Fit:
    """The hyperparameters under the surrogate, as an importance sample."""
    surrogate, count = outline.surrogate, len(outline.positions)
    logged = Reported.of(outline.problem).logged[outline.positions]
    pilot = outline.pilot(rng)
    target = interpolate(surrogate, pilot)
    # Where draws are cheap, they are held to tighter targets than usual.
    slack = 0.6 if target is not surrogate or target.cost < _CHEAP else 1.0
    goal = Goal(target, Reported(np.eye(count), logged, slack), lambda: 0.0)
    return importance.fit(goal, pilot, Budget(_WORK), rng)[0]


def exact(outline: Outline, rng: np.random.Generator) -> Fit:
    """For a linear Gaussian model, whose surrogate is the truth."""
    outer, problem = hyper_sample(outline, rng), outline.problem
    assert isinstance(outer.posterior, Draws)
    nodes = few_nodes(outer.posterior)
    fits = map(outline.surrogate.conditional, nodes.values)
    conditionals = tuple(Gaussian(mean, curvature.covariance) for mean, curvature in fits)
    known = problem.family.known_sigma
    sigma = np.exp(nodes.values[:, 0]) if known is None else np.full(len(conditionals), known)
    check = outer.check
    if check.passed:
        check = replace(
            check, verdict="Exact given the hyperparameters, which are integrated numerically."
        )
    found = outer.evidence
    assert found is not None
    evidence = replace(found, value=found.value + problem.prior.log_jacobian)
    posterior = Mixture(nodes, conditionals, outer.posterior, sigma)
    return Fit("conjugate", posterior, check, evidence if problem.prior.has_evidence else None)


def approximate(outline: Outline, method: str, rng: np.random.Generator) -> Fit | None:
    """Fit a Gaussian at each node, and correct the surrogate by the evidence found there.

    For "auto", give up with None as soon as the result is known to fail its check.
    """
    problem, surrogate = outline.problem, outline.surrogate
    assert outline.rows is not None
    quantities = Reported.of(given(problem, outline.positions, outline.theta))
    outer = hyper_sample(outline, rng)
    assert isinstance(outer.posterior, Draws)
    assert outer.evidence is not None
    nodes, doubtful = few_nodes(outer.posterior), 0.0
    fits: list[Fit] = []
    for hyper, weight in zip(nodes.values, nodes.weights, strict=True):
        report("Integrating the hyperparameters", len(fits) / len(nodes.weights))
        fits.append(_conditional(outline, hyper, quantities, method))
        doubtful += weight * (not fits[-1].check.passed)
        if method == "auto" and (doubtful > _MOST_DOUBTFUL_WEIGHT or not outer.check.passed):
            return None

    evidences = [fit.evidence for fit in fits if fit.evidence is not None]
    gaps = np.array([each.value for each in evidences]) + surrogate.log_hyperprior(nodes.values)
    gaps -= surrogate.evaluate(nodes.values, 0)[0]
    tilt, misfit = _tilt(outer.posterior, nodes, gaps)
    hyper = Draws(outer.posterior.values, normalised(np.log(outer.posterior.weights) + tilt))
    weights = normalised(np.log(nodes.weights) + gaps)
    kept = effective_size(hyper.weights) / effective_size(outer.posterior.weights)
    doubtful = float(weights @ [not fit.check.passed for fit in fits])
    passed = (
        outer.check.passed and doubtful <= _MOST_DOUBTFUL_WEIGHT and misfit < 0.03 and kept > 0.6
    )
    if method == "auto" and not passed:
        return None

    verdict = "Close to Gaussian given the hyperparameters, which are integrated numerically."
    check = Check(passed, verdict if passed else _FAR, fits[weights.argmax()].check.figures)
    value = outer.evidence.value + logsumexp(gaps, b=nodes.weights)
    se = np.hypot(
        outer.evidence.se, weights @ np.nan_to_num([each.se for each in evidences], nan=1.0)
    )
    constant = Likelihood(problem).left_out if problem.prior.has_evidence else None
    whole = Goal(surrogate, quantities, constant, fold_variance=outline.rows.error_variance)
    conditionals = tuple(fit.posterior for fit in fits if isinstance(fit.posterior, Gaussian))
    posterior = Mixture(Draws(nodes.values, weights), conditionals, hyper)
    name = "corrected_laplace" if method == "auto" else method
    return Fit(name, posterior, check, whole.evidence(lambda: Evidence(float(value), float(se))))


def _conditional(outline: Outline, hyper: Array, quantities: Reported, method: str) -> Fit:
    """The fit at one value of the hyperparameters; its evidence leaves out the constants."""
    target, (mean, curvature) = outline.conditional(hyper), outline.surrogate.conditional(hyper)
    if method in ("auto", "corrected_laplace"):
        correction = Correction.of(target, mean, curvature, quantities)
        if correction is not None and correction.settled:
            check = Check(correction.small, "", correction.figures)
            return Fit(method, correction.posterior, check, correction.evidence)
    start = mean if np.isfinite(target.evaluate(mean, 0)[0]) else outline.problem.start[: len(mean)]
    # At a kink, Newton's steps come close but never settle.
    mode = climb(target, start) if outline.problem.smooth else climb(target, start, 0.01, 10)
    survey = Survey(target, quantities, lambda: 0.0, modes=(mode,), smooth=outline.problem.smooth)
    if method == "variational":
        return gaussian_routes.variational(survey)
    if method == "laplace":
        return gaussian_routes.laplace(survey)
    return gaussian_routes.corrected_laplace(
        survey, corrected.correct(survey), lambda: Evidence(np.nan, np.inf)
    )


def few_nodes(sample: Draws) -> Draws:
    """Some of the points, weighted to integrate polynomials as all of them do; heaviest first."""
    from scipy.optimize import nnls

    count = sample.values.shape[1]
    narrow = np.diag(sample.covariance).max() < 0.12**2
    degree = (_DEGREES_IF_NARROW if narrow else _DEGREES).get(count, 2)
    scores = _scores(sample, sample.values)
    features = _polynomials(scores, degree)
    # Points far in the tails would be chosen first, and are the hardest to fit at.
    inner = np.flatnonzero(np.abs(scores).max(axis=1) < 3.2)[: max(1024, 12 * features.shape[1])]
    lengths = np.linalg.norm(features[inner], axis=1)
    weights = nnls(
        (features[inner] / lengths[:, None]).T, sample.weights @ features, maxiter=20_000
    )[0]
    weights /= lengths
    order = np.argsort(-weights)[: np.count_nonzero(weights > 1e-9)]
    return Draws(sample.values[inner[order]], weights[order] / weights[order].sum())


def _tilt(sample: Draws, nodes: Draws, gaps: Array) -> tuple[Array, float]:
    """A polynomial through the gaps at the nodes, at every point, and its root mean square miss."""
    count = nodes.values.shape[1]
    at_nodes, root = _scores(sample, nodes.values), np.sqrt(nodes.weights)
    degree = next(
        (d for d in (5, 4, 3, 2) if _polynomials(np.zeros((1, count)), d).shape[1] < len(gaps)), 1
    )
    features = _polynomials(at_nodes, degree)
    fitted = np.linalg.lstsq(features * root[:, None], gaps * root)[0]
    misfit = np.linalg.norm((features @ fitted - gaps) * root)
    return _polynomials(_scores(sample, sample.values), degree) @ fitted, float(misfit)


def _scores(sample: Draws, values: Array) -> Array:
    """Each hyperparameter as a Normal score, so that a long tail needs no high degree."""
    levels = np.linspace(-3.0, 3.0, 13)
    found = np.empty(values.shape)
    for axis, own in enumerate(sample.values.T):
        order = own.argsort()
        below = sample.weights[order].cumsum() - sample.weights[order] / 2
        knots = np.interp(levels, ndtri(below.clip(1e-12, 1 - 1e-12)), own[order])
        # One more knot at each end carries the outer slopes on for a little way.
        knots = np.r_[2 * knots[0] - knots[1], knots, 2 * knots[-1] - knots[-2]]
        found[:, axis] = np.interp(values[:, axis], knots, np.r_[-3.5, levels, 3.5])
    return found


def _polynomials(scores: Array, degree: int) -> Array:
    """Products of Chebyshev polynomials up to a total degree, one column each."""
    count = scores.shape[1]
    single = np.polynomial.chebyshev.chebvander(scores.T / 3.5, degree).swapaxes(1, 2)
    picks = combinations_with_replacement(range(count + 1), degree)
    orders = np.array([np.bincount(pick, minlength=count + 1)[:count] for pick in picks])
    factors: Iterator[Array] = (own[order] for own, order in zip(single, orders.T, strict=True))
    return reduce(np.multiply, factors).T
