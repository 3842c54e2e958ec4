"""Where the hyperparameters lie, found by alternating between them and the other parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference import conjugate, importance
from bayesglm.inference.fold import Fold
from bayesglm.inference.gaussian_fit import GaussianFit, first_fit, improve
from bayesglm.inference.hyper.conditioning import given, prior_given, units
from bayesglm.inference.hyper.search import peak, scan
from bayesglm.inference.hyper.surrogate import Surrogate
from bayesglm.inference.linear_data import reduce_rows
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.inference.modes import main_mode
from bayesglm.inference.newton import Curvature, Mode, climb
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.survey import in_memory
from bayesglm.inference.terms import Averages, NormalTerm
from bayesglm.priors.joint import JointPrior
from bayesglm.progress import report

_MOST_ROUNDS = 25
_RESOLUTION = 5


@dataclass(frozen=True, eq=False)
class Outline:
    """A model's surrogate, and the peak of its hyperparameters.

    Attributes
    ----------
    problem : Problem
    surrogate : Surrogate
    peak : Mode
    rows : Fold or None
        The likelihood in memory; None where the surrogate is exact and the rows are not needed.
    """

    problem: Problem
    surrogate: Surrogate
    peak: Mode
    rows: Fold | None

    @property
    def positions(self) -> Array:
        """Where the surrogate's arguments are in the parameter vector."""
        return np.arange(len(self.surrogate.origin), self.problem.prior.size)

    @property
    def precision(self) -> Array:
        """The curvature at the peak, raised so that a plateau has a finite width."""
        return self.peak.last.curvature.matrix + np.diag(
            (0.4 / units(self.problem)[self.positions]) ** 2
        )

    @cached_property
    def theta(self) -> Array:
        """The whole parameter vector at the peak."""
        return np.r_[self.surrogate.conditional(self.peak.theta)[0], self.peak.theta]

    def pilot(self, rng: np.random.Generator) -> importance.Weighted:
        """A first importance sample of the hyperparameters under the surrogate."""
        bell = Proposal.around([(self.peak.theta, Curvature.of(self.precision))])
        return importance.adapt(self.surrogate, bell, rng)

    def conditional(self, hyper: Array) -> LogJoint:
        """The log joint of the other parameters, with the rows in memory."""
        assert self.rows is not None
        return LogJoint(self.rows.terms + prior_terms(_inner_prior(self.problem, hyper)))


def is_linear(problem: Problem) -> bool:
    """Whether the other parameters are exactly Gaussian given the hyperparameters and sigma."""
    return conjugate.applies(
        replace(problem, prior=replace(problem.prior, size=problem.layout.size))
    )


def outline(problem: Problem, rng: np.random.Generator, exact: bool) -> Outline:
    """Find the peak; `exact` asks for the closed form of a linear Gaussian model."""
    size = problem.layout.places[0].stop if exact else problem.layout.size
    origin, hyper, steps = problem.start[:size].copy(), problem.start[size:], units(problem)[size:]
    for part in problem.prior.parts:
        if part.depends and part.mixing is None:
            origin[part.columns] = part.at(problem.start)[0]

    def climbed(surrogate: Surrogate, start: Array, wide: bool) -> Mode:
        def heights(points: Array) -> Array:
            return surrogate.evaluate(points, 0)[0]

        return peak(heights, scan(heights, start, steps) if wide else start, steps, 1e-5)

    if exact:
        data = reduce_rows(problem.rows, origin)
        surrogate = Surrogate.linear(data, problem.prior, problem.family.known_sigma)
        return Outline(problem, surrogate, climbed(surrogate, hyper, True), None)

    inner = given(problem, np.arange(size, problem.prior.size), problem.start)
    likelihood, prior = Likelihood(inner), prior_terms(inner.prior)
    mode = main_mode(likelihood, prior, exact=False)
    mode.require_resolution()
    rows = in_memory(likelihood, prior, mode, rng)
    plain = replace(
        inner.prior,
        parts=tuple(p for p in problem.prior.parts if not p.depends and p.columns[0] < size),
    )
    steady = LogJoint(rows.terms + prior_terms(plain))
    mean, curvature, inside = mode.theta, mode.last.curvature, mode.last.origin
    for round_ in range(_MOST_ROUNDS):
        report("Finding the hyperparameters", round_ / _MOST_ROUNDS)
        # Averaging over the current Gaussian avoids the bias of an expansion at the mode.
        dependent = _as_normal(problem, hyper)
        fit = _one_step(LogJoint((*steady.terms, dependent)), mean, curvature, inside)
        surrogate, inside = _expanded(problem.prior, origin, fit, dependent), fit.mean
        found = climbed(surrogate, hyper, round_ == 0)
        moved = found.theta - hyper
        # A surrogate holds only near the Gaussian that it came from.
        hyper = hyper + moved / max(1.0, np.abs(moved / steps).max() / 1.5)
        mean, curvature = surrogate.conditional(hyper)
        if round_ and moved @ found.last.curvature.matrix @ moved < 0.02 and fit.gain < 0.1:
            break
    return Outline(problem, surrogate, found, rows)


def _inner_prior(problem: Problem, hyper: Array) -> JointPrior:
    size = problem.prior.size - len(hyper)
    return prior_given(
        problem.prior, np.arange(size, problem.prior.size), np.r_[np.zeros(size), hyper]
    )


def _as_normal(problem: Problem, hyper: Array) -> NormalTerm:
    """The priors that depend on hyperparameters, each taken as Normal."""
    parts = tuple(part for part in problem.prior.parts if part.depends)
    inner = _inner_prior(replace(problem, prior=replace(problem.prior, parts=parts)), hyper)
    return NormalTerm.of(inner.parts, inner.size)


def _one_step(target: LogJoint, mean: Array, curvature: Curvature, inside: Array) -> GaussianFit:
    """The fit at a Gaussian or, if that is far from the best, some way towards the best.

    If the Gaussian reaches where the density is zero, the search starts again from `inside`.
    """
    fit = first_fit(target, mean, curvature, _RESOLUTION)
    if not fit.finite:
        near = climb(target, inside, 0.05 * len(mean), 30).last
        fit = first_fit(target, near.origin, near.curvature, _RESOLUTION)
        if not fit.finite:  # against the edge there is no room to average
            plain = Averages(near.height, near.gradient, near.precision, ())
            return GaussianFit(near.origin, near.curvature, plain)
    for count, fit in enumerate(improve(target, fit, _RESOLUTION)):  # noqa: B020
        if fit.gain < 0.05 * len(mean) or count == 20:
            break
    return fit


def _expanded(
    prior: JointPrior, origin: Array, fit: GaussianFit, dependent: NormalTerm
) -> Surrogate:
    covariance = fit.curvature.covariance
    part = dependent.average(fit.mean, covariance, _RESOLUTION)
    value, gradient = fit.averages.value - part.value, fit.averages.gradient - part.gradient
    precision = fit.averages.precision - part.precision
    # A repair would fill in the zeros between levels, so a merely singular matrix is left alone.
    trace = 1e-6 * part.precision
    if not (curvature := Curvature.of(precision + trace)).definite:
        precision = curvature.matrix
    return Surrogate.expanded(
        prior, origin, fit.mean, value + np.vdot(precision, covariance) / 2, gradient, precision
    )
