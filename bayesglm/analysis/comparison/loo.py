"""Leave-one-out cross-validation: by cavities, by Pareto-smoothed weights, and by refits.

The weights and the limit of 0.7 on Pareto k are those of Vehtari, Gelman and Gabry (2017).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.analysis.comparison.groups import Groups
from bayesglm.analysis.comparison.refits import (
    DOUBTFUL_SWAY,
    FEWEST_POINTS,
    UNRELIABLE_SWAY,
    Refit,
    cavities_of,
    row_counts,
)
from bayesglm.analysis.dispatch import over_rows
from bayesglm.analysis.new_rows import NewRows
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, FitError, InputError, UndefinedError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.inference import plan
from bayesglm.inference.accuracy import effective_size, normalised, pareto_k
from bayesglm.progress import report, showing
from bayesglm.text import bullets

MAX_REFITS = 20
_SHORTCUT_ROWS = 1000
_UNRELIABLE_K = 0.7
# An approximation in closed form is least accurate in its tails, where heavy weights fall.
_DOUBTFUL_K = 0.5
# Weights that never double are harmless, whatever the shape of their tail.
_HARMLESS_RATIO = 2
# Weights with a lighter tail are more accurate as they are, on evenly spread points.
_WORTH_SMOOTHING = 0.3


@dataclass(frozen=True, eq=False)
class Units:
    """What is held out and scored: rows, or else `groups`.

    `codes` gives each row's unit, and `counts` how many scores each unit stands for.
    """

    results: FittedModel
    groups: Groups | None
    codes: Array
    counts: Array
    index: pd.Index
    name: Callable[[Array], str]

    @classmethod
    def of(cls, results: FittedModel, groups: Groups | None) -> Units:
        """Refuse a fit that has no posterior or no rows."""
        if results.fit.maximum_likelihood:
            raise UndefinedError(
                'Cross-validation needs a posterior. Fit with method="auto", not "mle".'
            )
        if groups:
            ones = np.ones(len(groups.labels))
            return cls(results, groups, groups.codes, ones, groups.labels, groups.name)
        rows, index = results.model.rows, results.model.table.index
        name = NewRows(rows, index).name
        return cls(results, None, np.arange(rows.n_rows), row_counts(results), index, name)

    def totals(self, by_row: Array) -> Array:
        """A figure for one observation of each row, added up over each group."""
        if self.groups is None:
            return by_row
        return np.bincount(self.codes, by_row * row_counts(self.results))


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well a model predicts each row, or each whole group, from the others.

    Attributes
    ----------
    elpd, se : float
        The sum of their log predictive densities, and its standard error. Higher is better.
    p_loo : float
        The effective number of parameters: how much better the rows fit when they are included.
    pointwise : DataFrame
        For one observation of each row, or for each group: `elpd`, `p_loo`, and whether it is
        `reliable`. `loo` adds `pareto_k` (NaN where no weights were needed) and whether it was
        `refitted`; `kfold` adds its `fold`, which is that of a row's first repeat.
    reliable : bool
    notes : tuple of str
    unit : {"row", "group"}
    folds : int or None
        The k of `kfold`.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame
    reliable: bool
    notes: tuple[str, ...]
    unit: str = "row"
    folds: int | None = None

    @classmethod
    def of(
        cls,
        pointwise: pd.DataFrame,
        units: Units,
        reliable: bool,
        notes: Sequence[str],
        folds: int | None = None,
    ) -> Loo:
        """With the totals of a pointwise table."""
        (elpd, se), (p_loo, _) = (
            total(pointwise[name].to_numpy(), units.counts) for name in ("elpd", "p_loo")
        )
        unit = "group" if units.groups else "row"
        notes = [*notes, *(units.groups.cautions(units.results.model) if units.groups else ())]
        return cls(elpd, se, p_loo, pointwise, bool(reliable), tuple(notes), unit, folds)

    def __repr__(self) -> str:
        scope = f"{len(self.pointwise):,} {self.unit}s"
        if self.folds:
            title = f"{self.folds}-fold cross-validation on {scope}"
        else:
            title = f"Leave-one-out on {scope}, {self.pointwise['refitted'].sum():,} refitted"
        lines = [
            f"{title} ({'reliable' if self.reliable else 'NOT RELIABLE'})",
            f"  elpd   {self.elpd:,.2f} (se {self.se:,.2f})",
            f"  p_loo  {self.p_loo:,.2f}",
        ]
        return "\n".join(lines + bullets(self.notes))


class Estimates(NamedTuple):
    """Each unit's log density without it and with it, before any refit.

    A `doubt` above zero asks for a refit, the highest first. A `shaky` unit needs one.
    """

    elpd: Array
    lpd: Array
    k: Array
    doubt: Array
    shaky: Array


def loo(results: FittedModel, *, by: Any = None, max_refits: int = MAX_REFITS) -> Loo:
    """Leave-one-out cross-validation, of rows or of whole groups, from the one fit.

    Where that is unreliable, the model is refitted without the row or group, under the same coding
    and priors. With `freq_weights`, one of a row's repeats is left out at a time.

    Parameters
    ----------
    by : str, list of str or array_like, optional
        A column, columns or vector whose groups are left out whole. Each is scored jointly, as a
        new level, and the standard error is taken over groups.
    max_refits : int
        The most rows or groups to refit, worst first. Each costs about as much as the fit did.

    Returns
    -------
    Loo
        With `elpd`, `se`, `p_loo` and the `pointwise` figures.

    Warns
    -----
    AccuracyWarning
        If unreliable rows or groups remain, or the fit itself is unreliable.
    """
    groups = None if by is None else Groups.of([results.model], by)
    found = cross_validate(results, max_refits, groups)
    if not found.reliable:
        warn(found.notes[0], AccuracyWarning)
    return found


def cross_validate(results: FittedModel, max_refits: int, groups: Groups | None = None) -> Loo:
    """`loo`, without its warning; the first note says why a result is unreliable."""
    if not isinstance(max_refits, Integral) or max_refits < 0:
        raise InputError(f"max_refits must be a whole number from 0 up; got {max_refits!r}.")
    units = Units.of(results, groups)
    elpd, lpd, k, doubt, shaky = first_estimates(results, units)
    shaky = (shaky | ~np.isfinite(elpd)) & (units.counts > 0)
    wanted = np.flatnonzero(shaky | (doubt > 0))
    worst_first = wanted[np.lexsort([-np.nan_to_num(doubt[wanted], nan=np.inf), ~shaky[wanted]])]
    # Refits cannot mend the other rows of a fit that failed, and would be slow to fail in turn.
    tried = worst_first[: max_refits if results.fit.check.passed else 0]
    refitted = np.zeros(len(elpd), dtype=bool)
    with showing(None):
        for done, at in enumerate(tried):
            report(
                f"Refitting without each doubtful {'group' if groups else 'row'}", done / len(tried)
            )
            if np.isfinite(value := _refitted(units, at)):
                elpd[at], refitted[at], shaky[at] = value, True, False
    with np.errstate(invalid="ignore"):
        columns = {"elpd": elpd, "p_loo": lpd - elpd, "pareto_k": k}
    pointwise = pd.DataFrame(columns | {"refitted": refitted, "reliable": ~shaky}, units.index)
    notes = _notes(units, np.flatnonzero(shaky), tried, len(wanted))
    return Loo.of(pointwise, units, results.fit.check.passed and not shaky.any(), notes)


def first_estimates(results: FittedModel, units: Units | None = None) -> Estimates:
    """By cavities where the model has levels, and otherwise by weights; by default for rows."""
    model, groups = results.model, units and units.groups
    model.rows.observed.whole()
    with plan.working(None), suppress(FitError, np.linalg.LinAlgError):
        if cavities := cavities_of(model.problem, results.fit.posterior):
            (elpd, sway), lpd = cavities.of_rows()
            if units and groups:
                (elpd, sway), lpd = cavities.of_groups(groups.codes), units.totals(lpd)
            k = np.full(len(elpd), np.nan)
            return Estimates(elpd, lpd, k, sway - DOUBTFUL_SWAY, ~(sway <= UNRELIABLE_SWAY))
    source = PredictiveModel(model.family, model.layout, results.fit.posterior)
    work = partial(leave_out, shortcut=model.rows.n_rows > _SHORTCUT_ROWS)
    elpd, lpd, k, largest, size = over_rows(source, model.rows, work)
    if units and groups:
        each = groups.log_likelihoods(source, model.rows, np.arange(len(units.counts)))
        with np.errstate(all="ignore"):
            found = [_weighted(logs, 1, source.cubature[1]) for logs in each]
        (elpd, k, largest, size), lpd = np.transpose(found), units.totals(lpd)
    heavy = np.where(largest > _HARMLESS_RATIO, k, 0)
    shaky = (heavy > _UNRELIABLE_K) | (size < FEWEST_POINTS)
    doubtful = shaky if results.fit.sampled else shaky | (heavy > _DOUBTFUL_K)
    return Estimates(elpd, lpd, k, np.where(doubtful, 1 / size, 0), shaky)


def total(values: Array, counts: Array) -> tuple[float, float]:
    """The sum of the observations' values, and its standard error over data sets."""
    values, counts = values[counts > 0], counts[counts > 0]
    nobs = counts.sum()
    with np.errstate(invalid="ignore"):
        found = counts @ values
        squares = counts @ (values - found / nobs) ** 2
    return float(found), float(np.sqrt(squares * nobs / (nobs - 1))) if nobs > 1 else np.nan


def _notes(units: Units, shaky: Array, tried: Array, wanted: int) -> list[str]:
    fit, unit, notes = units.results.fit, "group" if units.groups else "row", []
    if not fit.check.passed:
        return [
            f"The {fit.method} fit failed its accuracy check, and leave-one-out shares its "
            f"error, so no {unit} was refitted. See the fit's diagnostics."
        ]
    if len(waiting := np.setdiff1d(shaky, tried)):
        notes.append(
            f"Leave-one-out is unreliable, and probably too favourable, in {units.name(waiting)}. "
            f"Pass max_refits={wanted} to refit every such {unit}, or use kfold()."
        )
    if len(failed := np.intersect1d(shaky, tried)):
        notes.append(
            f"Leave-one-out is unreliable in {units.name(failed)}, where refitting gave no "
            "accurate density. Use narrower, proper priors, or a family that allows for outliers."
        )
    if units.results.model.prior.joint.learned:
        notes.append("Learned hyperparameters have seen every row, so elpd is somewhat favourable.")
    return notes


def leave_out(predictive: Predictive, shortcut: bool) -> Array:
    """Each row's log density without it and with it, then three figures about its weights.

    These are Pareto k, the largest factor on any point's weight, and the effective number of
    points. With `shortcut`, rows of little influence need no weights, and have NaN there.
    """
    found = np.full((5, predictive.n_rows), np.nan)
    pending = np.ones(predictive.n_rows, dtype=bool)
    if shortcut:
        found[:2], pending = _second_order(predictive)
    width = len(predictive.source.cubature[1]) * len(predictive.source.layout.places)
    predictive.fill(found, pending, partial(Predictive.in_pieces, width=width, work=_reweighted))
    return found


def smoothed(log_weights: Array, k: float) -> Array:
    """Weights that sum to one, the largest replaced by quantiles of a Pareto tail of shape k."""
    weights = normalised(log_weights)
    if not _WORTH_SMOOTHING < k < 10:
        return weights
    length = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    largest = np.argpartition(weights, -length - 1)[-length - 1 :]
    edge, *tail = largest[np.argsort(weights[largest])]
    excess = weights[tail] - weights[edge]
    scale = np.median(excess)
    for _ in range(20):  # the likeliest scale for this shape is a fixed point
        scale *= (1 + k) * np.mean(excess / (scale + k * excess))
    quantiles = scale / k * np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length))
    weights[tail] = np.minimum(weights[edge] + quantiles, weights.max())
    return weights / weights.sum()


def _removed(predictive: Predictive) -> Array:
    """How much of each row is left out: one of its repeats, or all that there is."""
    frequency = predictive.block.observed.frequency
    return np.ones(predictive.n_rows) if frequency is None else np.minimum(frequency, 1)


def _second_order(predictive: Predictive) -> tuple[Array, Array]:
    """Both densities from the predictors' covariance, and the rows that bend too much for that."""
    density = partial(predictive.family.log_density, predictive.y, size=predictive.size)
    eta, middle = predictive.sigma_points(), density(predictive.center)
    near = density(eta) - middle
    stretch = 4 / np.sqrt(len(eta))
    far = density([at + stretch * (x - at) for x, at in zip(eta, predictive.center, strict=True)])
    calm = (abs(far - middle).max(axis=0) < 0.5) & (abs(near.mean(axis=0)) < 0.01)
    likelihood, weights = np.exp(near), np.exp(-_removed(predictive) * near)
    left_out = (weights * likelihood).sum(axis=0) / weights.sum(axis=0)
    return middle + np.log([left_out, likelihood.mean(axis=0)]), ~calm


def _reweighted(predictive: Predictive) -> Array:
    points, weights = predictive.source.cubature
    logs = predictive.family.log_density(predictive.y, predictive.at(points), predictive.size)
    pairs = zip(logs.T.copy(), _removed(predictive), strict=True)
    found = np.transpose([_weighted(own, removed, weights) for own, removed in pairs])
    return np.insert(found, 1, special.logsumexp(logs, 0, weights[:, None]), axis=0)


def _weighted(logs: Array, removed: float, weights: Array) -> tuple[float, ...]:
    """The log density left out, and the figures of `leave_out`, from the points' likelihoods."""
    # An approximate posterior may reach where the likelihood is zero; the true one cannot.
    ratios = np.where(np.isfinite(logs), -removed * logs, -np.inf)
    k = pareto_k(log_weights := np.log(weights) + ratios)
    shares, peak = smoothed(log_weights, k), logs.max()
    elpd = peak + np.log(shares @ np.exp(logs - peak))
    return elpd, k, np.exp(ratios[weights > 0].max() + removed * elpd), effective_size(shares)


def _refitted(units: Units, at: int) -> float:
    """A unit's log density from a fit without it; NaN if that is unreliable, or leaves it rough."""
    counts = row_counts(units.results)
    removed = (units.codes == at) * (counts if units.groups else np.minimum(counts, 1))
    refit = Refit.of(units.results, counts - removed)
    if refit is None or not refit.fit.check.passed:
        return np.nan
    if units.groups:
        value, rough = refit.of_groups(units.groups, np.array([at]))
        return refit.by_evidence(removed) if rough[0] else value[0]
    if removed[at] == 1 and np.isfinite(ratio := refit.by_evidence(removed)):
        return ratio
    value, rough = refit.of_rows(np.array([at]))
    return np.nan if rough[0] else value[0]
