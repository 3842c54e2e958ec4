"""Laplace's approximation with a structured Hessian.

The joint mode of many coefficients and a scale is degenerate, so extra parameters and the
prior's hyperparameters sit in an outer layer, at the peak of the approximate evidence.
"""

from __future__ import annotations

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError, InputError
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.hyper.conditioning import given, units
from bayesglm.inference.hyper.search import peak
from bayesglm.inference.large import forms
from bayesglm.inference.large.hessian import HessianOperator, Rowwise, ascend
from bayesglm.inference.log_joint import Likelihood, part_term, prior_terms
from bayesglm.inference.modes import main_mode
from bayesglm.inference.problem import Problem
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.factored import Factor, Factored
from bayesglm.posterior.gaussian import Gaussian

_MOST_OUTER = 6
_LONGEST_MOVE = 2.5
_UNCHECKED_EVIDENCE = "The log marginal likelihood comes from an unchecked Laplace approximation."


def fit(problem: Problem, form: str) -> Fit:
    """The posterior with the correlations that the form ignores left out."""
    layout = problem.layout
    size = max(p.stop for d, p in zip(layout.designs, layout.places, strict=True) if d is not None)
    outer = np.arange(size, problem.prior.size)
    if not problem.smooth or len(outer) > _MOST_OUTER:
        raise InputError(
            f"hessian={form!r} needs a log density without a kink and at most {_MOST_OUTER} "
            "hyperparameters. Use Normal or StudentT priors and a smooth family, or hessian='full'."
        )
    layer = _Layer(problem, outer, form)
    factors: tuple[Factor, ...] = ()
    best, volume, settled = problem.start[outer], 0.0, True
    if len(outer):
        found = peak(layer.log_densities, best, units(problem, outer), 1e-3)
        best, free = found.theta, ~np.isin(outer, problem.prior.learned)
        settled = found.regular or not free.any()
        if free.any():
            root = np.linalg.inv(np.linalg.cholesky(found.last.curvature.matrix[free][:, free])).T
            factors = (Factor.dense(outer[free], root),)
            volume = factors[0].log_determinant + free.sum() * np.log(2 * np.pi) / 2
    inner, log_mass, converged = layer.given(best)
    spread = np.r_[inner.spread, np.zeros(len(outer))]
    posterior = Factored(np.r_[inner.center, best], spread, inner.factors + factors)
    verdict = ignoring(_ignored(problem, form, inner), form)
    if not (converged and settled):
        verdict = f"The search for the mode did not converge; try tighter priors. {verdict}"
    return unchecked(problem, posterior, log_mass + volume, verdict)


def unchecked_laplace(problem: Problem) -> Fit:
    """With a parameter for every row, checking Laplace's approximation costs many fits."""
    mode = main_mode(Likelihood(problem), prior_terms(problem.prior))
    if not mode.regular:
        raise FitError(
            "With more coefficients than rows, this posterior has no regular mode. Fix the "
            "family's extra parameter, as in Gaussian(sigma=1.0), or use method='auto'."
        )
    verdict = (
        "Unchecked: with more coefficients than rows, Laplace's approximation may be far off. "
        "Use method='auto' to check and correct it."
    )
    posterior = Gaussian(mode.theta, mode.last.curvature.covariance)
    return unchecked(problem, posterior, mode.log_mass, verdict)


def ignoring(what: str, form: str) -> str:
    """The verdict on a structured Hessian."""
    return (
        f"Unchecked: with hessian={form!r}, Laplace's approximation ignores {what}, so sds, "
        "limits and the evidence may be far off."
    )


def unchecked(problem: Problem, posterior: Posterior, log_mass: float, verdict: str) -> Fit:
    """A Laplace approximation that has been compared with nothing."""
    evidence = None
    if problem.prior.has_evidence:
        evidence = rough_evidence(log_mass + Likelihood(problem).left_out())
    return Fit("laplace", posterior, Check(False, verdict), evidence)


def rough_evidence(value: float) -> Evidence:
    """The evidence from an unchecked approximation."""
    return Evidence(float(value), np.nan, _UNCHECKED_EVIDENCE)


def _ignored(problem: Problem, form: str, inner: Factored) -> str:
    if form == "kronecker":
        return "how the correlations between classes change from row to row"
    if not inner.factors:
        return "all correlations between coefficients"
    return f"correlations between {'classes' if forms.several_classes(problem) else 'terms'}"


class _Layer:
    """Fits given the outer parameters; each starts from the best so far."""

    def __init__(self, problem: Problem, outer: Array, form: str) -> None:
        self._problem, self._outer, self._form = problem, outer, form
        self._groups = forms.groups_of(problem, form)
        self._theta, self._log_density = problem.start, -np.inf
        self._units = units(problem, outer)
        self._hyperprior = [
            part_term(part)
            for part in problem.prior.parts
            if part.density.proper and part.columns[0] in outer
        ]

    def given(self, values: Array) -> tuple[Factored, float, bool]:
        """The Gaussian, the log joint with it integrated out, and whether its mode was reached."""
        theta = np.r_[np.delete(self._theta, self._outer), values]
        inner = given(self._problem, self._outer, theta)
        target, size = Rowwise.of(inner), len(inner.start)
        mode, log_density, converged = ascend(target, theta[:size], 1e-10 if size <= 2000 else 1e-4)
        posterior = forms.gaussian(HessianOperator(target, mode), self._form, self._groups)
        log_density += posterior.log_volume
        log_density += sum(term.evaluate(theta, 0)[0] for term in self._hyperprior)
        if log_density > self._log_density:
            self._theta, self._log_density = np.r_[mode, values], log_density
        return posterior, float(log_density), converged

    def log_densities(self, points: Array) -> Array:
        """The log joint at each row; minus infinity where a fit would have far to go."""
        found = np.full(len(points), -np.inf)
        for index, values in enumerate(points):
            if (np.abs(values - self._theta[self._outer]) <= _LONGEST_MOVE * self._units).all():
                try:
                    found[index] = self.given(values)[1]
                except FitError:
                    if self._log_density == -np.inf:
                        raise
        return found
