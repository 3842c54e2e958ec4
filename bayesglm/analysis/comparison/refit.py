"""One row's leave-one-out density, from a fit without it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.analysis.forecast import Forecast, Source
from bayesglm.analysis.predictive import log_density
from bayesglm.errors import FitError
from bayesglm.inference import ladder
from bayesglm.inference.fit import Fit

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel


def refitted_density(results: FittedModel, row: int) -> float | None:
    """The log density of a row given the others, under the same coding and priors.

    None if the other rows give no reliable posterior, or leave the density rough.
    """
    model = results.model
    rows, observed = model.rows, model.rows.observed
    frequency = np.ones(rows.n_rows) if observed.frequency is None else observed.frequency.copy()
    whole = frequency[row] >= 1
    frequency[row] = max(frequency[row] - 1, 0)
    if not frequency.any():
        return None
    fewer = replace(rows, observed=replace(observed, frequency=frequency))
    try:
        fit = ladder.fit(replace(model.problem, rows=fewer), progress=False)
    except FitError:
        return None
    if not fit.check.passed:
        return None
    # A ratio of evidences holds however far in the tail the row lies; draws do not reach there.
    if whole and not model.prior.joint.learned:
        ratio = _evidence(results.fit) - _evidence(fit)
        if np.isfinite(ratio):
            return ratio
    source = Source(model.family, model.layout, fit.posterior)
    with np.errstate(all="ignore"):
        value, rough = log_density(Forecast(source, rows.take(slice(row, row + 1))))[:, 0]
    return None if rough or not np.isfinite(value) else float(value)


def _evidence(fit: Fit) -> float:
    """The log evidence; NaN unless it is as accurate as "auto" makes it."""
    if not fit.check.passed or fit.method in ("laplace", "variational"):
        return np.nan
    return np.nan if fit.evidence is None or fit.evidence.doubt else float(fit.evidence.value)
