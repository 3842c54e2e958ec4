"""Survival curves: the fit's, with their bands, and the Kaplan-Meier estimate from the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.analysis.estimand import Estimand, GroupsOption
from bayesglm.analysis.expectation import Expectation
from bayesglm.analysis.new_rows import rows_for_responses
from bayesglm.analysis.points import Points
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.data.design.rows import Block, Observations
from bayesglm.errors import InputError, UndefinedError
from bayesglm.families.limited import FROM, HIGH, LOW, TO, is_exact
from bayesglm.fitting.fit import FittedModel

_POINTS = 4096
# The most values, times by points by rows, in one array.
_BUDGET = 2**21
_MOST_ANSWERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Exceedance(Expectation):
    """The probability of a response above each time, on a first axis."""

    times: Array

    def given(self, eta: list[Array], size: Array | None, spread: Array | float = 0.0) -> Array:
        return self.family.sf(self.times[:, None, None], eta, size)


@dataclass(frozen=True, eq=False)
class Survivors(Estimand):
    """What predicts an `Exceedance` in place of the mean."""

    times: Array = field(kw_only=True)

    @classmethod
    def at(cls, results: FittedModel, times: Any, groups: GroupsOption) -> Survivors:
        """Check the options as a user gives them."""
        family = results.model.family
        if family.has_classes or family.counts_successes:
            raise UndefinedError(
                f"Survival curves need a response that is a number, and the {family.name} family "
                "has classes or successes. For times, try family='weibull'."
            )
        values = np.atleast_1d(times)
        if values.ndim > 1 or values.dtype.kind not in "fiu" or not len(values):
            raise InputError(
                "times must be a number or a list of numbers, in the response's units."
            )
        if not np.isfinite(values).all():
            raise InputError("times must be finite.")
        return cls(results.model, Estimand.of(results.model, groups).groups, times=values * 1.0)

    @cached_property
    def expectation(self) -> Expectation:
        return Exceedance(self.model.family, None, "survival", self.times)

    def bands(self, results: FittedModel, block: Block, alpha: float, pooled: bool) -> Array:
        """The 3 x times x rows means and limits; if `pooled`, those of the rows' average."""
        source = PredictiveModel.of(self, results.fit.posterior)
        if source.by_rows and not (pooled or block.bridges):
            points = source.points_for_means(False)
        else:
            points = self._whole_points(results, _POINTS // 8 if pooled else _POINTS)
        weights, point = points.weights, results.fit.maximum_likelihood

        def described(curves: Array) -> Array:
            tails = [alpha / 2, 1 - alpha / 2]
            limits = np.quantile(curves, tails, axis=1, weights=weights, method="inverted_cdf")
            return np.stack([curves[:, -1] if point else weights @ curves, *limits])

        step = max(_BUDGET // (len(weights) * len(self.times)), 1)
        pieces = (each.mT for each in points.means(block, step))
        if pooled:
            total = np.sum([each.sum(axis=2, keepdims=True) for each in pieces], axis=0)
            return described(total / block.n_rows)
        return np.concatenate(list(map(described, pieces)), axis=2)

    def _whole_points(self, results: FittedModel, count: int) -> Points:
        """About so many, and then the estimate itself, with no weight, if it is a maximum."""
        posterior = results.fit.posterior
        theta, weights = posterior.points(count)
        if len(theta) > _POINTS:
            theta, weights = (
                posterior.sample(count, np.random.default_rng(0)),
                np.full(count, 1 / count),
            )
        if results.fit.maximum_likelihood:
            theta, weights = np.vstack([theta, posterior.mean]), np.r_[weights, 0.0]
        return Points(self.model.family, self.model.layout, self, theta, weights)


def survival(
    results: FittedModel,
    new: Any,
    times: Any,
    *,
    alpha: float = 0.05,
    groups: GroupsOption = "observed",
    offset: Any = None,
    exposure: Any = None,
) -> pd.DataFrame:
    """The probability that each row's response exceeds each time.

    Parameters
    ----------
    new : DataFrame or array
        Rows like the training data, or None for the rows that were used.
    times : float or list of float
    alpha : float
        The probability outside each equal-tailed interval.
    groups, offset, exposure
        As for `predict`.

    Returns
    -------
    DataFrame
        Indexed by the row's label and `time`, with columns `survival`, `lower` and `upper`.
    """
    check_alpha(alpha)
    survivors = Survivors.at(results, times, groups)
    target = rows_for_responses(survivors, new, offset=offset, exposure=exposure)
    count, rows = len(survivors.times), target.rows
    if count * len(target.index) > _MOST_ANSWERS:
        raise InputError(
            f"{len(target.index):,} rows at {count:,} times are too many answers; the limit is "
            f"{_MOST_ANSWERS:,}. Ask for fewer."
        )
    found = [
        survivors.bands(results, block, alpha, False) for block in rows.blocks() if rows.n_rows
    ]
    whole = target.spread(np.concatenate([np.empty((3, count, 0)), *found], axis=2))
    labels = target.index.to_flat_index()
    index = pd.MultiIndex.from_product([labels, survivors.times], names=[labels.name, "time"])
    return pd.DataFrame(whole.T.reshape(-1, 3), index, ["survival", "lower", "upper"])


def kaplan_meier(observed: Observations) -> tuple[Array, Array] | None:
    """The times at which the estimate of Kaplan and Meier (1958) steps, and its value from each.

    It allows delayed entry. None if some rows are limited in any other way than on the right.
    """
    y = observed.y
    assert y is not None
    entry, exit_, event = np.full(len(y), -np.inf), y, np.ones(len(y), bool)
    if y.ndim == 2:
        entry, exit_, event = y[:, FROM], y[:, LOW], is_exact(y)
        if np.isfinite(y[:, TO]).any() or np.isfinite(y[~event, HIGH]).any():
            return None
    weights = np.ones(len(y)) if observed.frequency is None else observed.frequency
    times, codes = np.unique(exit_, return_inverse=True)
    entered = np.bincount(np.searchsorted(times, entry, "right"), weights, len(times) + 1)[:-1]
    left = np.bincount(codes, weights)
    at_risk = entered.cumsum() - left.cumsum() + left
    return times, np.cumprod(1 - np.bincount(codes, weights * event) / np.maximum(at_risk, 1e-300))


def censoring_counts(results: FittedModel) -> Array:
    """The rows seen exactly, censored on the right, the left and both sides, and truncated."""
    observed = results.model.rows.observed
    return results.cached("censoring", lambda: np.sum(observed.each_part(_counts), axis=0))


def _counts(part: Observations) -> Array:
    y = part.y
    assert y is not None
    exact, right, left = is_exact(y), y[:, HIGH] == y[:, TO], y[:, LOW] == y[:, FROM]
    kinds = [exact, ~exact & right, ~exact & left & ~right, ~(exact | right | left)]
    weights = np.ones(len(y)) if part.frequency is None else part.frequency
    return np.array([*kinds, np.isfinite(y[:, [FROM, TO]]).any(axis=1)]) @ weights
