"""How far a fit can be trusted, and its evidence with any doubt about that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesglm.analysis.parameters import estimates_at
from bayesglm.errors import AccuracyWarning, UndefinedError, warn
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel, doubtful
from bayesglm.fitting.pooled import is_pooled
from bayesglm.inference.fit import Evidence
from bayesglm.text import WIDTH, bullets, wrap


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The outcome of a fit's own accuracy check, and what else a reader should know.

    Attributes
    ----------
    method : str
        The route that ran.
    reliable : bool
        Whether the posterior is judged to be within the accuracy targets.
    verdict : str
        The check's finding; after a failure it also says what to change.
    figures : mapping of str to float
        The measurements behind the verdict.
    notes : tuple of str
        Cautions in plain words. A failed check's verdict comes first.
    doubtful : tuple of str
        The parameters that missed their check. The others hold.
    """

    method: str
    reliable: bool
    verdict: str
    figures: Mapping[str, float]
    notes: tuple[str, ...]
    doubtful: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = [f"Method: {self.method} ({'reliable' if self.reliable else 'NOT RELIABLE'})"]
        lines += wrap(self.verdict, WIDTH)
        width = max(map(len, self.figures), default=0)
        for name, value in self.figures.items():
            shown = f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
            lines.append(f"  {name:{width}}  {shown}")
        return "\n".join(lines + bullets(note for note in self.notes if note != self.verdict))


def diagnose(results: FittedModel) -> Diagnostics:
    """Whether the fit is `reliable`, the figures behind that verdict, and `notes`."""
    return results.cached("_diagnostics", partial(_diagnose, results))


def _diagnose(results: FittedModel) -> Diagnostics:
    estimates, check = _beside_levels(results), results.fit.check
    notes = [] if check.passed else [check.verdict]
    notes += results.notes() if callable(results.notes) else results.notes
    no_mean = np.isnan(estimates.mean)
    for lacking, what in (no_mean, "mean or sd"), (np.isnan(estimates.sd) & ~no_mean, "sd"):
        names = [estimates.names[at] for at in np.flatnonzero(lacking)]
        if names:
            more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
            notes.append(
                f"The posterior of {', '.join(names[:6])}{more} has tails so heavy that it has no "
                f"{what}, shown as NaN. Use the median and the limits."
            )
    unique = tuple(dict.fromkeys(notes))
    return Diagnostics(
        estimates.fit.method,
        bool(check.passed),
        check.verdict,
        check.figures,
        unique,
        doubtful(results.model, check),
    )


def _beside_levels(results: FittedModel) -> Estimates:
    """All that may lack a mean or an sd, which spares the marginals of most levels and curves."""
    kept = ~is_pooled(results.model)
    if undefined := results.model.undefined_moments(results.fit):
        kept |= [name in undefined for name in results.estimates.names]
    return estimates_at(results, np.flatnonzero(kept)) if kept.any() else results.estimates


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
