"""Set hyperparameters by maximising the marginal likelihood."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import conjugate
from bayesglm.inference.fit import Learned
from bayesglm.inference.hyper.conditioning import given, units
from bayesglm.inference.hyper.exploration import Explorer, Slope
from bayesglm.inference.hyper.integration import Conditional, Integral
from bayesglm.inference.hyper.search import levels_off, peak
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import main_mode
from bayesglm.inference.newton import Curvature, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.terms import NormalTerm
from bayesglm.inference.tolerances import NARROW_LOG_SD
from bayesglm.inference.variational import closest_gaussian

_POINTS = 128


def learn(
    problem: Problem, conditional: Conditional, wide: bool, rng: np.random.Generator
) -> Learned:
    """A parameter vector whose learned entries maximise the evidence (MacKay 1992).

    The evidence is exact for a linear Gaussian model. Otherwise it is Laplace's or, if the model is
    `wide` or has other hyperparameters to integrate, that of `conditional`.
    """
    learned, size = np.array(problem.prior.learned), conditional.size
    if size < problem.prior.size and (learned >= size).any():
        best, curvature = Integral(problem, conditional, rng).peak
        theta = np.r_[conditional.mean(best), best]
    else:
        # With few rows the joint density, unlike the evidence, soars as the noise vanishes.
        mode = main_mode(Likelihood(problem), prior_terms(problem.prior), exact=False)
        theta = (mode.theta if mode.regular else problem.start).copy()

    if wide or not np.isin(np.arange(problem.layout.size, problem.prior.size), learned).all():
        # An extra parameter that is not among the conditional's arguments stays at its peak.
        if not len(outer := learned[learned >= size]):
            return Learned(theta)
        integral = Integral(problem, conditional, rng)
        theta[outer], level = _integrated(integral, outer - size, best, curvature)
        return Learned(theta, peakless=tuple(outer[level] - len(theta)))
    if conjugate.is_linear(problem):
        evidence = _conjugate(problem, learned)
    else:
        evidence = (_laplace if problem.smooth else _variational)(problem, learned, theta)

    def log_densities(points: Array) -> Array:
        trials = np.tile(theta, (len(points), 1))
        trials[:, learned] = points
        return np.array([evidence(trial) for trial in trials])

    # Quadrature over a kink leaves ripples, which a search to finer than 0.01 sd would chase.
    tolerance = 1e-9 if problem.smooth else 1e-4
    widths = units(problem, learned)
    theta[learned] = peak(log_densities, theta[learned], widths, tolerance).theta
    level = levels_off(log_densities, theta[learned], widths)
    return Learned(theta, peakless=tuple(learned[level] - len(theta)))


def _conjugate(problem: Problem, learned: Array) -> Callable[[Array], float]:
    data = reduce_rows(problem.rows, problem.start[problem.layout.places[0]])

    def evidence(theta: Array) -> float:
        inner = given(problem, learned, theta)
        return conjugate.solve(data, inner.prior, inner.family.known_sigma)[1]

    return evidence


def _laplace(problem: Problem, learned: Array, start: Array) -> Callable[[Array], float]:
    def evidence(theta: Array) -> float:
        try:
            return climb(*_given(problem, learned, theta, start), 1e-14).log_mass
        except FitError:
            return -np.inf

    return evidence


def _variational(problem: Problem, learned: Array, start: Array) -> Callable[[Array], float]:
    """A kink has no Hessian, so the variational bound stands in."""
    target, guess = _given(problem, learned, start, start)
    near = climb(target, guess, 0.05 * len(guess), 30)
    first = closest_gaussian(target, near.theta, near.last.curvature, 9, 1e-6, 100)

    def evidence(theta: Array) -> float:
        target = _given(problem, learned, theta, start)[0]
        try:
            return closest_gaussian(target, first.mean, first.curvature, 9, 1e-6, 100).bound
        except FitError:
            return -np.inf

    return evidence


def _given(problem: Problem, learned: Array, theta: Array, start: Array) -> tuple[LogJoint, Array]:
    """The log joint of the parameters that are not learned, and a point where it is finite."""
    inner, guess = given(problem, learned, theta), np.delete(start, learned)
    target = LogJoint((Likelihood(inner), *prior_terms(inner.prior)))
    return target, guess if np.isfinite(target.evaluate(guess, 0)[0]) else inner.start


def _integrated(
    integral: Integral, learned: Array, best: Array, curvature: Curvature
) -> tuple[Array, Array]:
    """The best values of some hyperparameters, and whether the evidence levels off in each.

    The others are integrated over fixed points.
    """
    others = np.delete(np.arange(len(best)), learned)
    widths = units(integral.problem, slice(integral.conditional.size, None))
    points, log_proposal = best[None], np.zeros(1)
    if (np.diag(curvature.covariance) > (NARROW_LOG_SD * widths) ** 2)[others].any():
        precision = (curvature.matrix + np.diag(0.1 / widths**2))[np.ix_(others, others)]
        proposal = Proposal.around([(best[others], Curvature.of(precision))])
        points = np.tile(best, (_POINTS, 1))
        points[:, others] = proposal.draw(_POINTS, integral.rng)
        log_proposal = proposal.log_density(points[:, others])

    def marginal(values: Array) -> Slope:
        trials = points.copy()
        trials[:, learned] = values
        found = [
            (integral.explorer.at(at), less) for at, less in zip(trials, log_proposal, strict=True)
        ]
        logs, gradients, information = map(
            np.array, zip(*((at[0] - less, *at[1:3]) for at, less in found if at), strict=True)
        )
        weights = softmax(logs)
        information = np.tensordot(weights, information, 1)[np.ix_(learned, learned)]
        return Slope(logsumexp(logs), weights @ gradients[:, learned], information)

    flat = LogJoint((NormalTerm.of((), len(learned)),))
    explorer = Explorer(marginal, flat, widths[learned])
    found = explorer.climb(best[learned], 1e-5)[0]

    def log_densities(trials: Array) -> Array:
        return np.array([at.value if (at := explorer.at(each)) else -np.inf for each in trials])

    return found, levels_off(log_densities, found, widths[learned])
