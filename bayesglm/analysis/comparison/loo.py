"""Leave-one-out cross-validation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.analysis.comparison.refit import refitted_density
from bayesglm.analysis.comparison.reweighting import leave_out
from bayesglm.analysis.forecast import Source
from bayesglm.analysis.target import Target
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, InputError, UndefinedError, warn
from bayesglm.progress import report, showing
from bayesglm.report.text import WIDTH, one_line, wrap

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel

MAX_REFITS = 20
_SHORTCUT_ROWS = 1000
_UNRELIABLE_K = 0.7
# An approximation in closed form is least accurate in its tails, where heavy weights fall.
_DOUBTFUL_K = 0.5
_FEWEST_POINTS = 100
# Weights that never double are harmless, whatever the shape of their tail.
_HARMLESS_RATIO = 2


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
        for note in self.notes:
            lines += wrap(one_line(note), WIDTH, first="- ", rest="  ")
        return "\n".join(lines)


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
    if results.estimates.maximum_likelihood:
        raise UndefinedError('Leave-one-out needs a posterior. Fit with method="auto", not "mle".')
    model = results.model
    source = Source(model.family, model.layout, results.fit.posterior)
    work = partial(leave_out, shortcut=model.rows.n_rows > _SHORTCUT_ROWS)
    elpd, lpd, k, largest, size = source.over(model.rows, work)
    counts = row_counts(results)
    heavy = np.where(largest > _HARMLESS_RATIO, k, 0)
    shaky = ((heavy > _UNRELIABLE_K) | (size < _FEWEST_POINTS) | ~np.isfinite(elpd)) & (counts > 0)
    sampled = results.method in ("importance", "mcmc")
    wanted = np.flatnonzero(shaky if sampled else shaky | (heavy > _DOUBTFUL_K))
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
            f"The {results.method} fit failed its accuracy check, and leave-one-out shares its "
            "error, so no row was refitted. See the fit's diagnostics.",
        )
    name = Target(model.rows, model.table.index).name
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
