"""Posterior predictive checks: could the fitted model have produced its own data?

See Gelman, Meng and Stern (1996).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.checks.findings import Findings, listed
from bayesglm.analysis.checks.proportional import UnequalSlopes
from bayesglm.analysis.checks.replicates import MAX_ROWS, Subsample, lost_note, replicate
from bayesglm.analysis.checks.statistics import NEED_VARIANCE, choose
from bayesglm.arguments import check_alpha, generator
from bayesglm.errors import UndefinedError
from bayesglm.families import Binomial, Family, NegativeBinomial, Poisson, Tweedie
from bayesglm.fitting.fit import FittedModel
from bayesglm.text import percent, probability, to_spread


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Findings):
    """The outcome of `Results.check`.

    Attributes
    ----------
    table : DataFrame
        For each statistic: its `observed` value; the median (`expected`) and the `lower` and
        `upper` limits of its simulated values; `p_value`, the probability that a simulated value
        is the larger, with ties counted as half; and whether it shows a `misfit`.
    notes : tuple of str
        The conclusions in plain words.
    replicates : DataFrame
        Each statistic in each simulated data set.
    alpha : float
    """

    replicates: pd.DataFrame
    alpha: float

    def _layout(self) -> tuple[str, list[list[str]]]:
        tails = percent(self.alpha / 2), percent(1 - self.alpha / 2)
        rows = [["", "observed", "expected", *tails, "P(larger)", ""]]
        for name, *values, p_value, misfit in self.table.itertuples():
            numbers = to_spread(values, (values[3] - values[2]) / 2)
            rows.append([name, *numbers, probability(p_value), "misfit" if misfit else ""])
        return f"Predictive check against {len(self.replicates):,} simulated data sets", rows


def check(
    results: FittedModel,
    statistics: Any = None,
    *,
    alpha: float = 0.05,
    draws: int = 1000,
    max_rows: int = MAX_ROWS,
    seed: int | np.random.Generator = 0,
) -> PredictiveCheck:
    """Compare statistics of the data with those of data sets simulated from the fit.

    Parameters
    ----------
    statistics : str, callable, or a list or dict of them, optional
        By default, those that suit the response. The names are "mean", "sd", "skewness", "min",
        "max", "zeros", "dispersion" and "max_residual"; for a yes-or-no response, "mean" and
        "miscalibration"; for classes, "share[LEVEL]" and "miscalibration", and if they are
        ordered, "unequal_slopes". A function takes an array of responses (per trial, or class
        codes) and returns a number. With a zero part, "dispersion" is that of the positive
        responses. Of a censored or truncated response, the quantile residuals are checked.
    alpha : float
        A statistic is a misfit if it lies in a tail of probability `alpha / 2`.
    draws : int
        How many data sets to simulate.
    max_rows : int
        Of more rows than this, a random sample is checked, and a note says so.
    seed : int or Generator

    Returns
    -------
    PredictiveCheck
        It prints as a report, and holds a `table` and `notes`.
    """
    check_alpha(alpha)
    rng = generator(seed)
    sample = Subsample.of(results, max_rows, rng)
    chosen = choose(sample, statistics)
    parts = []
    for batch in replicate(sample, draws, rng):
        seen = sample.y if batch.observed is None else batch.observed
        both = np.broadcast_to(seen, batch.y.shape), batch.y
        with np.errstate(all="ignore"):
            pairs = np.array([[each(y, batch) for each in chosen.values()] for y in both])
        if not np.isfinite(batch.variance).any():
            pairs[:, np.isin(list(chosen), NEED_VARIANCE)] = np.nan
        parts.append(pairs)
    found, names = np.concatenate(parts, axis=-1), pd.Index(list(chosen), name="statistic")
    defined = np.isfinite(found).all(axis=(0, 2))
    if not defined.any() or (statistics is not None and not defined.all()):
        raise UndefinedError(
            f"The statistic {names[~defined][0]!r} is not a finite number for the data, or for "
            "some of the simulated data sets. Choose another."
        )
    (observed, simulated), names = found[:, defined], names[defined]
    tied = np.isclose(simulated, observed, rtol=1e-12, atol=0)
    above, ties = ((simulated > observed) & ~tied).mean(axis=1), tied.mean(axis=1)
    expected, lower, upper = np.quantile(simulated, [0.5, alpha / 2, 1 - alpha / 2], axis=1)
    columns = {"observed": np.median(observed, axis=1), "expected": expected}
    columns |= {"lower": lower, "upper": upper, "p_value": above + ties / 2}
    columns["misfit"] = np.minimum(above + ties, 1 - above) < alpha / 2
    table = pd.DataFrame(columns, names)
    notes = [*_conclusions(sample, table), sample.note, lost_note(draws, simulated.shape[1])]
    replicates = pd.DataFrame(simulated.T, columns=names)
    return PredictiveCheck(table, tuple(filter(None, notes)), replicates, alpha)


def _conclusions(sample: Subsample, table: pd.DataFrame) -> Iterator[str]:
    results, family = sample.results, sample.results.model.family
    if family.limited:
        yield "The response is seen only in part, so these describe its quantile residuals."
    if not results.fit.check.passed:
        yield "The fit failed its own accuracy check, so these figures are rough."
    misfits = table[table["misfit"]]
    high, low = (list(misfits.index[(misfits["p_value"] < 0.5) == side]) for side in (True, False))
    if misfits.empty:
        yield "The model reproduces every statistic checked."
    for names, side in (high, "higher"), (low, "lower"):
        if names:
            yield f"The data have {side} {listed(names)} than the model can account for."
    if "unequal_slopes" in high and (slopes := UnequalSlopes.of(sample)):
        what = "The odds are not proportional" if family.ratio_name else "The slopes are not equal"
        yield (
            f"{what}: the effect of {slopes.worst(sample)!r} differs from cut to cut. Try another "
            "link, or family='categorical'."
        )
    if type(family) in (Poisson, NegativeBinomial) and "zeros" in (*high, *low):
        name = "negative_binomial" if "dispersion" in high else family.name
        also = f"'zero_inflated_{name}' or " * ("zeros" in high)
        many = "many" if "zeros" in high else "few"
        yield f"There are too {many} zeros. Try family={also}'hurdle_{name}'."
    elif type(family) is Tweedie and "zeros" in (*high, *low):
        yield "The zeros do not follow from the mean. Try family='hurdle_gamma'."
    if family.discrete and ("sd" if family.limited else "dispersion") in high:
        yield f"The counts are overdispersed, so intervals are too narrow. Try {_wider(family)}."
    elif "max_residual" in high:
        cure = ", or try family='student_t'" if family.linear_gaussian else ""
        yield f"Some rows lie far from the fit. Find them with resid_quantile{cure}."
    if "miscalibration" in high:
        yield "The fitted probabilities are off in places. Try a curve, an interaction or a link."


def _wider(family: Family) -> str:
    """What allows counts to vary more."""
    if type(family) is Binomial:
        return "family='beta_binomial', or a group term (1 | g)"
    if family.name.endswith("poisson"):
        return f"family={family.name.replace('poisson', 'negative_binomial')!r}"
    if family.support[1] == np.inf and not family.extras:
        return "family='negative_binomial'"
    return "more terms, or a group term (1 | g)"
