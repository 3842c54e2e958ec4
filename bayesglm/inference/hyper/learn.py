"""Set hyperparameters by maximising the marginal likelihood."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import conjugate
from bayesglm.inference.fit import Learned
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.outline import Outline, is_linear, outline, units
from bayesglm.inference.hyper.search import peak
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import main_mode
from bayesglm.inference.newton import Curvature, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.sparse import routes as sparse
from bayesglm.inference.variational import closest_gaussian


def learn(problem: Problem, rng: np.random.Generator) -> Learned:
    """A parameter vector whose learned entries maximise the evidence.

    The evidence is exact for a linear Gaussian model, and Laplace's otherwise.
    """
    if len(problem.prior.local):
        return sparse.learn(problem, rng)
    learned = np.array(problem.prior.learned)
    integrated = np.setdiff1d(np.arange(problem.layout.size, problem.prior.size), learned)
    linear = is_linear(problem)
    if linear or problem.prior.size > problem.layout.size:
        found = outline(problem, rng, exact=linear)
        theta = found.theta
    else:
        # With few rows the joint density, unlike the evidence, soars as the noise vanishes.
        mode = main_mode(Likelihood(problem), prior_terms(problem.prior), exact=False)
        theta = (mode.theta if mode.regular else problem.start).copy()

    if len(integrated):
        # An extra parameter that is not among the surrogate's arguments stays at its peak.
        learned = np.intersect1d(learned, found.positions)
        evidence = _integrated(found, learned, rng)
    elif linear:
        evidence = _conjugate(problem, learned)
    else:
        evidence = (_laplace if problem.smooth else _variational)(problem, learned, theta)

    def heights(points: Array) -> Array:
        trials = np.tile(theta, (len(points), 1))
        trials[:, learned] = points
        return np.array([evidence(trial) for trial in trials])

    if len(learned):
        # Quadrature over a kink leaves ripples, which a search to finer than 0.01 sd would chase.
        tolerance = 1e-9 if problem.smooth else 1e-4
        theta[learned] = peak(heights, theta[learned], units(problem)[learned], tolerance).theta
    return Learned(theta)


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
    found: Outline, learned: Array, rng: np.random.Generator
) -> Callable[[Array], float]:
    """The surrogate's evidence with the other hyperparameters integrated over fixed points."""
    others = ~np.isin(found.positions, learned)
    precision = found.precision[np.ix_(others, others)]
    proposal = Proposal.around([(found.peak.theta[others], Curvature.of(precision))])
    points = proposal.draw(512, rng)
    log_proposal = proposal.log_density(points)

    def evidence(theta: Array) -> float:
        hyper = np.tile(theta[found.positions], (len(points), 1))
        hyper[:, others] = points
        return logsumexp(found.surrogate.evaluate(hyper, 0)[0] - log_proposal)

    return evidence
