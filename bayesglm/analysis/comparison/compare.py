"""Several models side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.arguments import check_choice
from bayesglm.analysis.comparison.alike import require_alike
from bayesglm.analysis.comparison.evidence import Evidences, cautions
from bayesglm.analysis.comparison.loo import MAX_REFITS, Loo, cross_validate, row_counts, total
from bayesglm.errors import AccuracyWarning, warn
from bayesglm.fitting.fit import FittedModel


def compare(
    fits: Mapping[Any, FittedModel], *, by: str = "loo", max_refits: int = MAX_REFITS
) -> pd.DataFrame:
    """Compare fits to the same observations by leave-one-out prediction and by evidence.

    Parameters
    ----------
    fits : dict
        Two or more results by name.
    by : {"loo", "evidence"}
        What puts the best model first.
    max_refits : int
        For each model's `loo`.

    Returns
    -------
    DataFrame
        A row per model. `elpd_diff` is against the highest `elpd`, with the paired standard error
        `diff_se`. `log_bayes_factor` is against the highest sound evidence. `probability` starts
        from equal odds, and is NaN throughout if any evidence is improper or unreliable. `notes`
        says so, and whether an evidence is maximised or rests on default priors.
    """
    check_choice("by", by, ("loo", "evidence"))
    require_alike(fits)
    loos, evidences = cross_validate_each(fits, max_refits), Evidences.of(fits)
    best = max(loos, key=lambda each: np.nan_to_num(each.elpd, nan=-np.inf))
    counts = row_counts(next(iter(fits.values())))
    gaps = [
        total(each.pointwise["elpd"].to_numpy() - best.pointwise["elpd"].to_numpy(), counts)
        for each in loos
    ]
    notes = [
        [fault, *cautions(results), "" if each.reliable else "unreliable loo"]
        for results, fault, each in zip(fits.values(), evidences.faults, loos, strict=True)
    ]
    columns = {
        "elpd": [each.elpd for each in loos],
        "elpd_diff": [gap for gap, _ in gaps],
        "diff_se": [se for _, se in gaps],
        "p_loo": [each.p_loo for each in loos],
        "log_marginal_likelihood": evidences.values,
        "log_bayes_factor": evidences.log_bayes_factors,
        "probability": evidences.probabilities,
        "notes": ["; ".join(filter(None, each)) for each in notes],
    }
    table = pd.DataFrame(columns, pd.Index(list(fits), tupleize_cols=False))
    order = ["elpd"] if by == "loo" else ["log_bayes_factor", "elpd"]
    return table.sort_values(order, ascending=False, kind="stable")


def cross_validate_each(fits: Mapping[Any, FittedModel], max_refits: int) -> list[Loo]:
    """Each fit's leave-one-out figures, with a warning that names any unreliable model."""
    found = [cross_validate(results, max_refits) for results in fits.values()]
    for name, each in zip(fits, found, strict=True):
        if not each.reliable:
            warn(f"Model {name!r}: {each.notes[0]}", AccuracyWarning)
    return found
