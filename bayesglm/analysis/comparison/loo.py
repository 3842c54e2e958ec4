"""Leave-one-out cross-validation, by Pareto-smoothed importance sampling and by refits.

The method and the limit of 0.7 on Pareto k are those of Vehtari, Gelman and Gabry (2017).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.analysis.new_rows import NewRows
from bayesglm.analysis.predictive import Predictive, PredictiveModel
from bayesglm.analysis.responses import log_density
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, FitError, InputError, UndefinedError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.inference import plan
from bayesglm.inference.accuracy import effective_size, normalised, pareto_k
from bayesglm.inference.fit import Fit
from bayesglm.progress import report, showing
from bayesglm.text import bullets

MAX_REFITS = 20
_SHORTCUT_ROWS = 1000
_UNRELIABLE_K = 0.7
# An approximation in closed form is least accurate in its tails, where heavy weights fall.
_DOUBTFUL_K = 0.5
_FEWEST_POINTS = 100
# Weights that never double are harmless, whatever the shape of their tail.
_HARMLESS_RATIO = 2
# Weights with a lighter tail are more accurate as they are, on evenly spread points.
_WORTH_SMOOTHING = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well a model predicts each row from the others.

    Attributes
    ----------
    elpd, se : float
        The sum of the rows' log predictive densities, and its standard error. Higher is better.
    p_loo : float
        The effective number of parameters: how much better the rows fit when they are included.
    pointwise : DataFrame
        For one observation of each row: `elpd`, `p_loo`, `pareto_k` (NaN where no weights were
        needed), and whether it was `refitted` and is `reliable`.
    reliable : bool
    notes : tuple of str
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame
    reliable: bool
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        refitted = self.pointwise["refitted"].sum()
        lines = [
            f"Leave-one-out on {len(self.pointwise):,} rows, {refitted:,} refitted "
            f"({'reliable' if self.reliable else 'NOT RELIABLE'})",
            f"  elpd   {self.elpd:,.2f} (se {self.se:,.2f})",
            f"  p_loo  {self.p_loo:,.2f}",
        ]
        return "\n".join(lines + bullets(self.notes))


def loo(results: FittedModel, *, max_refits: int = MAX_REFITS) -> Loo:
    """Leave-one-out cross-validation, by Pareto-smoothed weights on the posterior.

    A row whose weights are unreliable is refitted without it, under the same coding and priors.
    With `freq_weights`, one of a row's repeats is left out at a time.

    Parameters
    ----------
    max_refits : int
        The most rows to refit, worst first. Each costs about as much as the fit did.

    Returns
    -------
    Loo
        With `elpd`, `se`, `p_loo` and the `pointwise` figures.

    Warns
    -----
    AccuracyWarning
        If unreliable rows remain, or the fit itself is unreliable.
    """
    found = cross_validate(results, max_refits)
    if not found.reliable:
        warn(found.notes[0], AccuracyWarning)
    return found


def cross_validate(results: FittedModel, max_refits: int) -> Loo:
    """`loo`, without its warning; the first note says why a result is unreliable."""
    if not isinstance(max_refits, Integral) or max_refits < 0:
        raise InputError(f"max_refits must be a whole number from 0 up; got {max_refits!r}.")
    if results.fit.maximum_likelihood:
        raise UndefinedError('Leave-one-out needs a posterior. Fit with method="auto", not "mle".')
    model = results.model
    source = PredictiveModel(model.family, model.layout, results.fit.posterior)
    work = partial(leave_out, shortcut=model.rows.n_rows > _SHORTCUT_ROWS)
    elpd, lpd, k, largest, size = source.over(model.rows, work)
    counts = row_counts(results)
    heavy = np.where(largest > _HARMLESS_RATIO, k, 0)
    shaky = ((heavy > _UNRELIABLE_K) | (size < _FEWEST_POINTS) | ~np.isfinite(elpd)) & (counts > 0)
    wanted = np.flatnonzero(shaky if results.fit.sampled else shaky | (heavy > _DOUBTFUL_K))
    worst_first = wanted[np.lexsort([np.nan_to_num(size[wanted]), ~shaky[wanted]])]
    # Refits cannot mend the other rows of a fit that failed, and would be slow to fail in turn.
    tried = worst_first[: max_refits if results.fit.check.passed else 0]
    refitted = np.zeros(len(elpd), dtype=bool)
    with showing(None):
        for done, row in enumerate(tried):
            report("Refitting without each doubtful row", done / len(tried))
            if (value := refitted_density(results, row)) is not None:
                elpd[row], refitted[row], shaky[row] = value, True, False
    with np.errstate(invalid="ignore"):
        columns = {"elpd": elpd, "p_loo": lpd - elpd, "pareto_k": k}
    columns |= {"refitted": refitted, "reliable": ~shaky}
    return Loo(
        *total(elpd, counts),
        total(columns["p_loo"], counts)[0],
        pd.DataFrame(columns, model.table.index),
        bool(results.fit.check.passed and not shaky.any()),
        _notes(results, np.flatnonzero(shaky), tried, len(wanted)),
    )


def row_counts(results: FittedModel) -> Array:
    """How many observations each row stands for."""
    rows = results.model.rows
    return np.ones(rows.n_rows) if rows.observed.frequency is None else rows.observed.frequency


def total(values: Array, counts: Array) -> tuple[float, float]:
    """The sum of the observations' values, and its standard error over data sets."""
    values, counts = values[counts > 0], counts[counts > 0]
    nobs = counts.sum()
    with np.errstate(invalid="ignore"):
        found = counts @ values
        squares = counts @ (values - found / nobs) ** 2
    return float(found), float(np.sqrt(squares * nobs / (nobs - 1))) if nobs > 1 else np.nan


def _notes(results: FittedModel, shaky: Array, tried: Array, wanted: int) -> tuple[str, ...]:
    model, notes = results.model, []
    if not results.fit.check.passed:
        return (
            f"The {results.fit.method} fit failed its accuracy check, and leave-one-out shares its "
            "error, so no row was refitted. See the fit's diagnostics.",
        )
    name = NewRows(model.rows, model.table.index).name
    if len(waiting := np.setdiff1d(shaky, tried)):
        notes.append(
            f"Leave-one-out is unreliable, and probably too favourable, in {name(waiting)}. "
            f"Pass max_refits={wanted} to refit every such row."
        )
    if len(failed := np.intersect1d(shaky, tried)):
        notes.append(
            f"Leave-one-out is unreliable in {name(failed)}, where refitting gave no accurate "
            "density. Use narrower, proper priors, or a family that allows for outliers."
        )
    if model.prior.joint.learned:
        notes.append("Learned hyperparameters have seen every row, so elpd is somewhat favourable.")
    return tuple(notes)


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
    found = np.empty((5, predictive.n_rows))
    lpd = special.logsumexp(logs, 0, weights[:, None])
    log_weights = np.log(weights)
    for row, (own, removed) in enumerate(zip(logs.T.copy(), _removed(predictive), strict=True)):
        # An approximate posterior may reach where the likelihood is zero; the true one cannot.
        ratios = np.where(np.isfinite(own), -removed * own, -np.inf)
        k = pareto_k(log_weights + ratios)
        shares, peak = smoothed(log_weights + ratios, k), own.max()
        elpd = peak + np.log(shares @ np.exp(own - peak))
        largest = np.exp(ratios[weights > 0].max() + removed * elpd)
        found[:, row] = elpd, lpd[row], k, largest, effective_size(shares)
    return found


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
        fit = plan.fit(replace(model.problem, rows=fewer), progress=False)
    except FitError:
        return None
    if not fit.check.passed:
        return None
    # A ratio of evidences holds however far in the tail the row lies; draws do not reach there.
    if whole and not model.prior.joint.learned:
        ratio = _evidence(results.fit) - _evidence(fit)
        if np.isfinite(ratio):
            return ratio
    source = PredictiveModel(model.family, model.layout, fit.posterior)
    with np.errstate(all="ignore"):
        value, rough = log_density(Predictive(source, rows.take(slice(row, row + 1))))[:, 0]
    return None if rough or not np.isfinite(value) else float(value)


def _evidence(fit: Fit) -> float:
    """The log evidence; NaN unless it is as accurate as "auto" makes it."""
    if not fit.check.passed or fit.uncorrected:
        return np.nan
    return np.nan if fit.evidence is None or fit.evidence.doubt else float(fit.evidence.value)
