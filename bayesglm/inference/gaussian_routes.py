"""The routes that return a Gaussian: Laplace, corrected or not, variational, and likelihood."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from bayesglm.errors import FitError
from bayesglm.inference import corrected, importance
from bayesglm.inference.corrected import Correction
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.log_joint import Likelihood, prior_terms
from bayesglm.inference.modal import ModalTask
from bayesglm.inference.modes import main_mode
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.sampled import Budget
from bayesglm.inference.tolerances import (
    EVIDENCE_WORK,
    GAUSSIAN_ROOM,
    MEAN_TARGET,
    MOST_FOR_MIXTURE,
    QUANTILE_TARGET,
    SD_TARGET,
)
from bayesglm.inference.variational import closest_gaussian
from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.gaussian import Gaussian

_WIDEST_LOG_SD = 300.0


def laplace(task: ModalTask) -> Fit:
    """The textbook mode and Hessian, checked against the corrected posterior.

    See Tierney and Kadane (1986).
    """
    mode = task.modes[0]
    posterior = Gaussian(mode.theta, mode.last.curvature.covariance)
    return _uncorrected("laplace", task, posterior, mode.log_mass, corrected.correct(task), {})


def variational(task: ModalTask) -> Fit:
    """The closest Gaussian, checked against the corrected posterior; its evidence is the ELBO."""
    mode = task.modes[0]
    best = closest_gaussian(task.target, mode.theta, mode.last.curvature, 15, 1e-9, 300)
    posterior = Gaussian(best.mean, best.curvature.covariance)
    figures = {} if task.constant is None else {"elbo": best.bound + task.constant()}
    correction = corrected.correct(task)
    return _uncorrected("variational", task, posterior, best.bound, correction, figures)


def corrected_laplace(task: ModalTask) -> Fit:
    """Laplace's approximation with higher-order terms."""
    return with_correction(task, corrected.correct(task), None)


def with_correction(task: ModalTask, correction: Correction | None, seed: int | None) -> Fit:
    """The corrected posterior, or else the plain one. A `seed` allows draws for the evidence."""
    if correction is None:
        return laplace(task)

    def find() -> Evidence:
        own = correction.evidence
        if own.se <= 0.012 * task.reported.slack or seed is None:
            return own
        rng, start = np.random.default_rng(seed), proposal(task, correction)
        most = Budget(EVIDENCE_WORK).most_draws(task.target.cost, start.size, 2**16)
        sample = importance.Weighted.draw(task.target, start, 1024, rng)
        other = importance.refined_evidence(task.target, sample, most, rng)
        return other if other.se < own.se and not other.doubt else own

    check = corrected.check(task, correction)
    return Fit("corrected_laplace", correction.posterior, check, task.evidence(find))


def proposal(task: ModalTask, correction: Correction | None) -> Proposal:
    """A Student-t at each mode, from the best Gaussian known there."""
    gaussians = [(mode.theta, mode.last.curvature) for mode in task.modes]
    if correction is not None and correction.settled:
        gaussians[0] = correction.mean, correction.curvature
    elif not task.smooth or len(task.modes[0].theta) > MOST_FOR_MIXTURE:
        # Pilot draws cannot correct a poor start in many dimensions, and a kink has no Hessian.
        with suppress(FitError):
            best = closest_gaussian(task.target, *gaussians[0], 5, 0.02, 25)
            gaussians[0] = best.mean, best.curvature
    first, *others = Proposal.around(gaussians).components
    return Proposal((first if correction is None else first.leaning(*correction.skewed), *others))


def maximum_likelihood(problem: Problem) -> Fit:
    """The estimate, with the inverse of the observed information as its covariance."""
    mode, layout = main_mode(Likelihood(problem), prior_terms(problem.prior)), problem.layout
    if not mode.regular or not mode.last.curvature.well_conditioned:
        raise FitError(
            "The likelihood has no single, regular maximum: an estimate is infinite, lies on the "
            "edge of the link's domain, or is not determined by the data. Use a prior, with "
            "method='auto'."
        )
    posterior = Gaussian(mode.theta, mode.last.curvature.covariance)
    # A likelihood that levels off towards zero or infinity passes for flat at some distant point.
    extras = [at.start for of, at in zip(layout.designs, layout.places, strict=True) if of is None]
    if (posterior.variances[extras] > _WIDEST_LOG_SD**2).any():
        raise FitError(
            "The estimate of the family's extra parameter is at an end of its range, as when "
            "counts vary no more than a Poisson's. Fix it to a number, choose a simpler family, or "
            "use method='auto'."
        )
    verdict = "The likelihood is at its maximum; intervals are Wald's, for large samples."
    return Fit("mle", posterior, Check(True, verdict), None)


def _uncorrected(
    method: str,
    task: ModalTask,
    posterior: Gaussian,
    log_mass: float,
    correction: Correction | None,
    figures: dict[str, float],
) -> Fit:
    check = corrected.check(task, correction)
    if correction is None or not check.passed:
        doubt = "The log marginal likelihood comes from a Gaussian that fits the posterior poorly."
        rough = Evidence(log_mass, np.nan, doubt)
        return Fit(
            method, posterior, Check(False, check.verdict, figures), task.evidence(lambda: rough)
        )

    shift, ratio, limit = _errors(task, posterior, correction.posterior)
    share = max(shift / MEAN_TARGET, ratio / SD_TARGET, limit / QUANTILE_TARGET)
    passed = share <= GAUSSIAN_ROOM * task.reported.slack
    verdict = f"Means are off by up to {shift:.2f} sd, and 95% limits by up to {limit:.2f} sd."
    figures = {**figures, "mean_error": shift, "sd_error": ratio, "limit_error": limit}
    check = Check(passed, verdict if passed else f"{verdict} Use method='auto'.", figures)

    def find() -> Evidence:
        better = correction.evidence
        return Evidence(log_mass, float(np.hypot(better.value - log_mass, better.se)))

    return Fit(method, posterior, check, task.evidence(find))


def _errors(task: ModalTask, plain: Gaussian, better: Gaussian) -> tuple[float, float, float]:
    """The worst errors of the means, sds and 95% limits, in sds of the better posterior."""
    matrix, everything = Dense(task.reported.combinations.T), slice(None)
    found, truth = plain.marginals(matrix, everything), better.marginals(matrix, everything)
    limits = np.array([0.025, 0.975])
    gaps = (
        found.mean - truth.mean,
        found.sd - truth.sd,
        found.quantile(limits) - truth.quantile(limits),
    )
    shift, ratio, limit = (float(np.abs(gap / truth.sd).max()) for gap in gaps)
    return shift, ratio, limit
