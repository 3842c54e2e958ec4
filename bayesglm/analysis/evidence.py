"""The marginal likelihood as users ask for it."""

from bayesglm.errors import AccuracyWarning, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.inference.fit import Evidence


def evidence_of(estimates: Estimates) -> Evidence:
    """The evidence, with a warning if it is doubtful and an error if there is none."""
    evidence = estimates.fit.evidence
    if evidence is None and estimates.maximum_likelihood:
        raise UndefinedError(
            'A fit by method="mle" has no prior, and so no marginal likelihood. '
            'Use llf, or fit with method="auto".'
        )
    if evidence is None:
        raise UndefinedError(
            "A Flat prior does not integrate to one, so the marginal likelihood has an "
            "arbitrary factor and no meaning. Give every parameter a proper prior."
        )
    return with_warning(evidence)


def with_warning(evidence: Evidence) -> Evidence:
    """The evidence, once any doubt about it has been raised."""
    if evidence.doubt:
        warn(evidence.doubt, AccuracyWarning)
    return evidence
