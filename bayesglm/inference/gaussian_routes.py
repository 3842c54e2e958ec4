"""The routes that return a Gaussian: Laplace, corrected or not, variational, and likelihood."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesglm.data.design.matrix import Dense
from bayesglm.errors import FitError
from bayesglm.inference import corrected
from bayesglm.inference.accuracy import MEAN_TARGET, QUANTILE_TARGET, SD_TARGET
from bayesglm.inference.corrected import Correction
from bayesglm.inference.fit import Check, Evidence, Fit
from bayesglm.inference.newton import Mode
from bayesglm.inference.survey import Survey
from bayesglm.inference.variational import closest_gaussian
from bayesglm.posterior.gaussian import Gaussian

# The share of the targets left for a Gaussian's own error, beside that of the correction.
_ROOM = 0.8


def laplace(survey: Survey) -> Fit:
    """The textbook mode and Hessian, checked against the corrected posterior."""
    mode = survey.modes[0]
    posterior = Gaussian(mode.theta, mode.last.curvature.covariance)
    return _uncorrected("laplace", survey, posterior, mode.log_mass, corrected.correct(survey), {})


def variational(survey: Survey) -> Fit:
    """The closest Gaussian, checked against the corrected posterior; its evidence is the ELBO."""
    mode = survey.modes[0]
    best = closest_gaussian(survey.target, mode.theta, mode.last.curvature, 15, 1e-9, 300)
    posterior = Gaussian(best.mean, best.curvature.covariance)
    figures = {} if survey.constant is None else {"elbo": best.bound + survey.constant()}
    correction = corrected.correct(survey)
    return _uncorrected("variational", survey, posterior, best.bound, correction, figures)


def corrected_laplace(
    survey: Survey, correction: Correction | None, sampled_evidence: Callable[[], Evidence]
) -> Fit:
    """The corrected posterior, or the plain one where no correction can be computed."""
    if correction is None:
        return laplace(survey)
    check = corrected.check(survey, correction)
    find = survey.evidence(lambda: corrected.checked_evidence(correction, sampled_evidence))
    return Fit("corrected_laplace", correction.posterior, check, find)


def maximum_likelihood(mode: Mode) -> Fit:
    """The estimate, with the inverse of the observed information as its covariance."""
    if not mode.regular or not mode.last.curvature.well_conditioned:
        raise FitError(
            "The likelihood has no single, regular maximum: an estimate is infinite, lies on the "
            "edge of the link's domain, or is not determined by the data. Use a prior, with "
            "method='auto'."
        )
    verdict = "The likelihood is at its maximum; intervals are Wald's, for large samples."
    return Fit(
        "mle", Gaussian(mode.theta, mode.last.curvature.covariance), Check(True, verdict), None
    )


def _uncorrected(
    method: str,
    survey: Survey,
    posterior: Gaussian,
    log_mass: float,
    correction: Correction | None,
    figures: dict[str, float],
) -> Fit:
    check = corrected.check(survey, correction)
    if correction is None or not check.passed:
        doubt = "The log marginal likelihood comes from a Gaussian that fits the posterior poorly."
        rough = Evidence(log_mass, np.nan, doubt)
        return Fit(
            method, posterior, Check(False, check.verdict, figures), survey.evidence(lambda: rough)
        )

    shift, ratio, limit = _errors(survey, posterior, correction.posterior)
    share = max(shift / MEAN_TARGET, ratio / SD_TARGET, limit / QUANTILE_TARGET)
    passed = share <= _ROOM * survey.reported.slack
    verdict = f"Means are off by up to {shift:.2f} sd, and 95% limits by up to {limit:.2f} sd."
    figures = {**figures, "mean_error": shift, "sd_error": ratio, "limit_error": limit}
    check = Check(passed, verdict if passed else f"{verdict} Use method='auto'.", figures)

    def find() -> Evidence:
        better = correction.evidence
        return Evidence(log_mass, float(np.hypot(better.value - log_mass, better.se)))

    return Fit(method, posterior, check, survey.evidence(find))


def _errors(survey: Survey, plain: Gaussian, better: Gaussian) -> tuple[float, float, float]:
    """The worst errors of the means, sds and 95% limits, in sds of the better posterior."""
    matrix, everything = Dense(survey.reported.combinations.T), slice(None)
    found, truth = plain.marginals(matrix, everything), better.marginals(matrix, everything)
    limits = np.array([0.025, 0.975])
    gaps = (
        found.mean - truth.mean,
        found.sd - truth.sd,
        found.quantile(limits) - truth.quantile(limits),
    )
    shift, ratio, limit = (float(np.abs(gap / truth.sd).max()) for gap in gaps)
    return shift, ratio, limit
