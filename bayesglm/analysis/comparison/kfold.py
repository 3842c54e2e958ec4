"""Cross-validation by a fit without each of k folds."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.comparison.groups import Groups
from bayesglm.analysis.comparison.loo import MAX_REFITS, Loo, Units, first_estimates
from bayesglm.analysis.comparison.refits import Refit, row_counts
from bayesglm.arguments import generator
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, FitError, InputError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.progress import report, showing


def kfold(results: FittedModel, k: int = 10, by: Any = None, seed: int = 0) -> Loo:
    """K-fold cross-validation: k fits by `method="auto"`, under the same coding and priors.

    The folds are random, and differ in size by at most one observation or group. Fits to the same
    rows get the same folds. With `freq_weights`, a row's repeats are dealt out among the folds.

    Parameters
    ----------
    k : int
        The number of folds, from 2 to the number of observations or groups.
    by : str, list of str or array_like, optional
        Keep these groups whole, and score each jointly, as in `loo`.
    seed : int

    Returns
    -------
    Loo
        Its `pointwise` table gives each row's or group's `fold`.

    Warns
    -----
    AccuracyWarning
        If a fit is unreliable, or some densities are.
    """
    units = Units.of(results, None if by is None else Groups.of([results.model], by))
    most = int(units.counts.sum() + 1e-9)
    if not isinstance(k, Integral) or not 2 <= k <= most:
        what = "observations" if by is None else "groups"
        raise InputError(
            f"k must be a whole number from 2 to the number of {what}, {most:,}; got {k!r}."
        )
    order, ends = generator(seed).permutation(len(units.counts)), np.empty(len(units.counts))
    ends[order] = units.counts[order].cumsum()
    starts, counts = ends - units.counts, row_counts(results)
    elpd, shaky, refits, failed = np.zeros(len(ends)), np.zeros(len(ends), bool), 0, []
    with showing(None):
        for fold in range(k):
            report("Fitting without each fold", fold / k)
            held = (_dealt(ends, fold, k) - _dealt(starts, fold, k)) / units.counts
            held = held.round(9).clip(0, 1)
            refit = Refit.of(results, counts * (1 - held[units.codes]))
            if refit is None:
                raise FitError(
                    f"The rows outside fold {fold} give no posterior. Use proper priors, or more "
                    "folds."
                )
            at = np.flatnonzero(held)
            value, rough = refit.of_groups(units.groups, at) if units.groups else refit.of_rows(at)
            for own in np.flatnonzero(rough)[: MAX_REFITS - refits]:
                added = (units.codes == at[own]) * (counts if units.groups else 1.0)
                refits += 1
                if np.isfinite(ratio := refit.by_evidence(added)):
                    value[own], rough[own] = ratio, False
            elpd[at] += held[at] * value
            shaky[at] |= rough | (not refit.fit.check.passed)
            failed += [] if refit.fit.check.passed else [refit.fit.check.verdict]
    notes = []
    if failed:
        notes.append(f"{len(failed)} of the {k} fits failed their check. {failed[0]}")
    elif shaky.any():
        notes.append(
            f"The held-out density is rough, and probably too low, in "
            f"{units.name(np.flatnonzero(shaky))}. Use narrower priors, or a family that allows "
            "for outliers."
        )
    columns = {"elpd": elpd, "p_loo": units.totals(first_estimates(results).lpd) - elpd}
    columns |= {"fold": ((starts + 1e-9) % k).astype(int), "reliable": ~shaky}
    found = Loo.of(pd.DataFrame(columns, units.index), units, not shaky.any(), notes, int(k))
    if notes:
        warn(notes[0], AccuracyWarning)
    return found


def _dealt(count: Array, fold: int, k: int) -> Array:
    """How many of the first `count` observations a fold gets, when they are dealt in turn."""
    return count // k + (count % k - fold).clip(0, 1)
