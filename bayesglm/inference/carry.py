"""Carry a posterior forward as a Gaussian prior, in place of the rows that it came from.

This is assumed density filtering (Opper 1998), a batch at a time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Layout
from bayesglm.data.design.rows import Rows
from bayesglm.errors import FitError
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.problem import Problem
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.base import Posterior
from bayesglm.priors.densities import NormalDensity
from bayesglm.priors.joint import JointPrior, PriorPart

# In posterior sds, and in nats.
_LARGEST_ERROR = 0.1
_LARGEST_EVIDENCE_ERROR = 0.1
_SCORES = np.array([-2.0, 2.0])


def next_problem(problem: Problem, posterior: Posterior, rows: Rows) -> Problem:
    """The problem of the new `rows` alone, under a prior with the posterior's moments."""
    whitening = _whitening(posterior)
    size = len(whitening)
    part = PriorPart(
        np.arange(size), whitening, whitening @ posterior.mean, np.ones(size), NormalDensity()
    )
    prior = JointPrior(size, (part,), float(np.log(np.diag(whitening)).sum()))
    return replace(problem, rows=rows, prior=prior, momentless=())


@dataclass(frozen=True, kw_only=True)
class CarriedCheck(Check):
    """A check that remembers the last posterior that came from all its rows."""

    center: Array
    whitening: Array
    n_rows: int


def accumulated(before: Fit, problem: Problem, step: Fit) -> Fit:
    """The fit of `next_problem`, with the evidence and the errors of all steps so far.

    A skewness g that the Gaussian leaves out moves the 95% limits by about g / 2 sds. Once the
    mean has moved d sds, it also moves the mean by g d^2 / 2 sds, and the evidence by g d^3 / 6.
    Without any skewness, n rows still leave a fourth derivative of the order of 1 / n.
    """
    if isinstance(last := before.check, CarriedCheck):
        center, whitening, n_rows = last.center, last.whitening, last.n_rows
    else:
        center, whitening = before.posterior.mean, _whitening(before.posterior)
        n_rows = problem.rows.n_rows
    distance = float(np.linalg.norm(whitening @ (step.posterior.mean - center)))
    skewness = max(
        _skewness(before.posterior, problem.layout),
        last.figures.get("carried_skewness", 0.0),
        2 * distance / n_rows,
    )
    error = skewness * (1 + distance**2) / 2
    passed = before.check.passed and step.check.passed and error <= _LARGEST_ERROR
    verdict = "Approximate: a Gaussian stands in for the earlier rows, "
    if error > _LARGEST_ERROR:
        verdict += f"and may be off by {error:.2g} posterior sds. Update with refit=True."
    elif not before.check.passed:
        verdict += "whose own fit was not reliable. Update with refit=True."
    else:
        verdict += f"with an estimated error of {error:.1g} posterior sds. {step.check.verdict}"
    figures = {"carried_skewness": skewness, "carried_distance": distance, "carried_error": error}
    figures |= step.check.figures
    check = CarriedCheck(
        passed, verdict, figures, center=center, whitening=whitening, n_rows=n_rows
    )
    drift = skewness * (distance / 2 + distance**3 / 6)
    return Fit(step.method, step.posterior, check, _total(before.evidence, step.evidence, drift))


def _total(first: Evidence | None, second: Evidence | None, drift: float) -> Evidence | None:
    if first is None or second is None:
        return None
    doubt = first.doubt or second.doubt
    if drift > _LARGEST_EVIDENCE_ERROR:
        doubt = (
            f"The log marginal likelihood may be off by {drift:.2g}, since a Gaussian stands in "
            "for the earlier rows. Update with refit=True."
        )
    return Evidence(first.value + second.value, float(np.hypot(first.se, second.se)), doubt)


def _whitening(posterior: Posterior) -> Array:
    covariance = posterior.covariance
    if not np.isfinite(covariance).all():
        raise FitError("The posterior has no covariance to carry forward. Leave out refit=.")
    return solve_triangular(np.linalg.cholesky(covariance), np.eye(len(covariance)), lower=True)


def _skewness(posterior: Posterior, layout: Layout) -> float:
    """The largest skewness that would explain how far a parameter's tails are from a Gaussian's."""
    found = [posterior.marginals(Dense(np.eye(at.stop - at.start)), at) for at in layout.places]
    scores = np.hstack([(each.quantile(ndtr(_SCORES)) - each.mean) / each.sd for each in found])
    return float(2 * np.abs(scores - _SCORES[:, None]).max())
