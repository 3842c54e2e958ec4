"""Fits to the same observations side by side, by leave-one-out prediction and by evidence."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.comparison.groups import Groups
from bayesglm.analysis.comparison.loo import MAX_REFITS, Loo, cross_validate, total
from bayesglm.analysis.comparison.refits import row_counts
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, InputError, UndefinedError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.fitting.spec import ModelSpec
from bayesglm.priors.independent import Flat


def compare(
    fits: Mapping[Any, FittedModel], *, by: Any = "loo", max_refits: int = MAX_REFITS
) -> pd.DataFrame:
    """Compare fits to the same observations by leave-one-out prediction and by evidence.

    See Vehtari, Gelman and Gabry (2017) for the first, and Kass and Raftery (1995) for the second.

    Parameters
    ----------
    fits : dict
        Two or more results by name.
    by : {"loo", "evidence"}, str, list of str or array_like
        What puts the best model first. Any other value gives groups to leave out whole, as in
        `Results.loo`; write a column that has one of those two names in a list.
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
    require_alike(fits)
    groups, models = None, [results.model for results in fits.values()]
    if not (by is None or (isinstance(by, str) and by in ("loo", "evidence"))):
        try:
            groups = Groups.of(models, by)
        except InputError as error:
            raise InputError(f"{error} To order the table, by is 'loo' or 'evidence'.") from None
    loos, evidences = cross_validate_each(fits, max_refits, groups), Evidences.of(fits)
    best = max(loos, key=lambda each: np.nan_to_num(each.elpd, nan=-np.inf))
    counts = np.ones(len(groups.labels)) if groups else row_counts(next(iter(fits.values())))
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
    order = ["log_bayes_factor", "elpd"] if not groups and by == "evidence" else ["elpd"]
    return table.sort_values(order, ascending=False, kind="stable")


def cross_validate_each(
    fits: Mapping[Any, FittedModel], max_refits: int, groups: Groups | None = None
) -> list[Loo]:
    """Each fit's leave-one-out figures, with a warning that names any unreliable model."""
    found = [cross_validate(results, max_refits, groups) for results in fits.values()]
    for name, each in zip(fits, found, strict=True):
        if not each.reliable:
            warn(f"Model {name!r}: {each.notes[0]}", AccuracyWarning)
    return found


@dataclass(frozen=True, eq=False)
class Evidences:
    """For each fit, its log evidence (NaN if it has none), and why not to use it (or "")."""

    values: Array
    faults: tuple[str, ...]

    @classmethod
    def of(cls, fits: Mapping[Any, FittedModel]) -> Evidences:
        """The evidences of some fits, each judged beside the others."""
        evidences = [results.fit.evidence for results in fits.values()]
        flats = [_flat_priors(results) for results in fits.values()]
        mixed = len({flat for flat, each in zip(flats, evidences, strict=True) if each}) > 1
        faults = []
        for results, evidence, flat in zip(fits.values(), evidences, flats, strict=True):
            if evidence is None:
                faults.append("improper prior")
            elif evidence.doubt or not (results.fit.check.passed and np.isfinite(evidence.value)):
                faults.append("unreliable evidence")
            else:
                faults.append("ZellnerG beside other priors" if mixed and any(flat) else "")
        values = [np.nan if each is None else each.value for each in evidences]
        return cls(np.array(values), tuple(faults))

    @property
    def log_bayes_factors(self) -> Array:
        """Each sound evidence against the highest of them; NaN unless there are two."""
        sound = np.array([not fault for fault in self.faults])
        if sound.sum() < 2:
            return np.full(len(sound), np.nan)
        return np.where(sound, self.values - self.values[sound].max(), np.nan)

    @property
    def probabilities(self) -> Array:
        """The models' probabilities from equal prior odds; all NaN if any evidence is unsound."""
        odds = np.exp(self.log_bayes_factors)
        return odds / odds.sum()


def cautions(results: FittedModel) -> list[str]:
    """What to bear in mind about an evidence that exists."""
    prior = results.model.prior
    if not prior.joint.has_evidence:
        return []
    found = ["maximised"] if prior.joint.learned else []
    if any(each.default for each in prior.assignments) or any(x.default for x in prior.extras):
        found.append("default priors")
    return found


def _flat_priors(results: FittedModel) -> tuple[int, int]:
    """How many coefficients and extra parameters have flat priors, whose constants must cancel."""
    prior = results.model.prior
    flat = (x for x in prior.assignments if isinstance(x.prior, Flat) and not x.prior.bounds)
    coefficients = sum(len(x.target) for x in flat)
    return coefficients, sum(x.prior is None and not x.learned for x in prior.extras)


def require_fits(fits: Mapping[Any, FittedModel]) -> None:
    """Refuse anything but fits by name."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("Pass a dict of fits by name, as in {'a': res_a, 'b': res_b}.")
    for name, results in fits.items():
        if not isinstance(results, FittedModel):
            raise InputError(
                f"{name!r} is a {type(results).__name__}. Pass what a model's fit() returns."
            )


def require_alike(fits: Mapping[Any, FittedModel]) -> None:
    """Refuse anything but two or more Bayesian fits to the same rows and response."""
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("Pass a dict of two or more fits by name, as in {'a': res_a, 'b': res_b}.")
    require_fits(fits)
    for name, results in fits.items():
        if results.fit.maximum_likelihood:
            raise UndefinedError(
                f'{name!r} was fitted by method="mle", which gives no posterior and no evidence. '
                'Fit it with method="auto".'
            )
    (first, one), *others = fits.items()
    for name, other in others:
        if why := _difference(one, other):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {why}")


def trials(model: ModelSpec) -> Array | None:
    """Each row's number of trials, if any has more than one."""
    size = model.rows.observed.size
    return size if size is not None and model.family.discrete and (size != 1).any() else None


def _difference(one: FittedModel, other: FittedModel) -> str:
    a, b = one.model, other.model
    if not a.table.index.equals(b.table.index):
        if a.table.missing != b.table.missing:
            columns = ", ".join(map(repr, {**a.table.missing, **b.table.missing}))
            return (
                f"they use different rows ({a.rows.n_rows:,} and {b.rows.n_rows:,}), because of "
                f"missing values in {columns}. Drop those rows before fitting either."
            )
        return (
            f"their rows ({a.rows.n_rows:,} and {b.rows.n_rows:,}) differ in number, labels or "
            "order. Fit both to the same data."
        )
    if not np.array_equal(row_counts(one), row_counts(other)):
        return "their freq_weights differ, so they describe different observations."
    if not _same_response(a, b):
        return (
            f"their responses, {a.response.name!r} and {b.response.name!r}, hold different values. "
            "Fit both to the same response, and use a link or family in place of a transform."
        )
    if _measure(a) != _measure(b):
        return (
            f"the {a.family.name} likelihood is {_measure(a)} and the {b.family.name} likelihood "
            f"is {_measure(b)}. A probability and a density have different units."
        )
    return ""


def _same_response(a: ModelSpec, b: ModelSpec) -> bool:
    sizes = trials(a), trials(b)
    if sizes[0] is not None and sizes[1] is not None and not np.array_equal(sizes[0], sizes[1]):
        return False
    ours, theirs, y = a.response.levels, b.response.levels, b.response.y
    if ours and theirs and set(ours) == set(theirs):  # the same classes, perhaps in another order
        y = np.array([ours.index(level) for level in theirs])[y.astype(np.intp)]
    return np.array_equal(a.response.y, y)


def _measure(model: ModelSpec) -> str:
    if model.family.discrete:
        return "discrete"
    low = model.family.support[0]
    at_low = model.family.recorded(model.response.y) == low
    return f"discrete at {low:g}" if at_low.any() else "continuous"
