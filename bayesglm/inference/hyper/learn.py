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
        theta = main_mode(Likelihood(problem), prior_terms(problem.prior)).theta

    if len(integrated):
        # An extra parameter that is not among the surrogate's arguments stays at its peak.
        learned = np.intersect1d(learned, found.positions)
        evidence = _integrated(found, learned, rng)
    else:
        evidence = _conjugate(problem, learned) if linear else _laplace(problem, learned, theta)

    def heights(points: Array) -> Array:
        trials = np.tile(theta, (len(points), 1))
        trials[:, learned] = points
        return np.array([evidence(trial) for trial in trials])

    if len(learned):
        theta[learned] = peak(heights, theta[learned], units(problem)[learned], 1e-9).theta
    return Learned(theta)


def _conjugate(problem: Problem, learned: Array) -> Callable[[Array], float]:
    data = reduce_rows(problem.rows, problem.start[problem.layout.places[0]])

    def evidence(theta: Array) -> float:
        inner = given(problem, learned, theta)
        return conjugate.solve(data, inner.prior, inner.family.known_sigma)[1]

    return evidence


def _laplace(problem: Problem, learned: Array, start: Array) -> Callable[[Array], float]:
    def evidence(theta: Array) -> float:
        inner = given(problem, learned, theta)
        target = LogJoint((Likelihood(inner), *prior_terms(inner.prior)))
        guess = np.delete(start, learned)
        try:
            mode = climb(
                target, guess if np.isfinite(target.evaluate(guess, 0)[0]) else inner.start, 1e-14
            )
            if inner.smooth:
                return mode.log_mass
            # A kink has no Hessian, so the variational bound stands in.
            return closest_gaussian(target, mode.theta, mode.last.curvature, 9, 1e-6, 100).bound
        except FitError:
            return -np.inf

    return evidence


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
