"""Predictions from a weighted mixture of models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.analysis.comparison.compare import (
    Evidences,
    cross_validate_each,
    require_alike,
    trials,
)
from bayesglm.analysis.comparison.loo import MAX_REFITS
from bayesglm.analysis.comparison.refits import row_counts
from bayesglm.analysis.prediction import log_predictive_density, predict
from bayesglm.analysis.simulation import simulate
from bayesglm.arguments import check_choice, check_draws, generator
from bayesglm.arrays import Array
from bayesglm.errors import BayesGLMWarning, FitError, InputError, UndefinedError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.text import columns, left, one_line


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """A mixture of fitted models. Its methods take the arguments of their namesakes in `Results`.

    Attributes
    ----------
    fits : dict
    weights : Series
        Each model's share, by name.
    method : {"stacking", "evidence"}
    """

    fits: Mapping[Any, FittedModel]
    weights: pd.Series
    method: str

    def predict(self, new: Any = None, *, offset: Any = None, exposure: Any = None) -> pd.Series:
        """The expected response of each row: a Series, or a column per class."""
        first, *others = (
            weight * predict(results, new, offset=offset, exposure=exposure)
            for weight, results in self._members()
        )
        return sum(others, first)

    def log_predictive_density(
        self, new: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> pd.Series:
        """The log density of each row's response under the mixture."""
        each = [
            np.log(weight) + log_predictive_density(results, new, offset=offset, exposure=exposure)
            for weight, results in self._members()
        ]
        return pd.Series(special.logsumexp(each, axis=0), each[0].index, name=each[0].name)

    def simulate(
        self,
        new: Any = None,
        draws: int = 1000,
        *,
        seed: int | np.random.Generator = 0,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """Responses with a row per input row and a column per draw, each from one of the models."""
        check_draws(draws, 1)
        rng = generator(seed)
        picks = systematic_picks(self.weights.to_numpy(), draws, rng)
        parts = [
            simulate(results, new, int(count), seed=rng, offset=offset, exposure=exposure)
            for results, count in zip(self.fits.values(), np.bincount(picks), strict=False)
            if count
        ]
        values = np.hstack(parts)[:, rng.permutation(draws)]
        return pd.DataFrame(values, parts[0].index, pd.RangeIndex(draws, name="draw"), copy=False)

    def __repr__(self) -> str:
        names = [one_line(str(name)) for name in self.fits]
        width = max(map(columns, names))
        lines = (f"  {left(x, width)}  {w:.3f}" for x, w in zip(names, self.weights, strict=True))
        return "\n".join([f"Average of {len(names)} models, weighted by {self.method}", *lines])

    def _members(self) -> Iterator[tuple[float, FittedModel]]:
        pairs = zip(self.weights, self.fits.values(), strict=True)
        return ((weight, results) for weight, results in pairs if weight > 0)


def average(
    fits: Mapping[Any, FittedModel], weights: str = "stacking", *, max_refits: int = MAX_REFITS
) -> Average:
    """Combine fits to the same observations into one predictive distribution.

    Parameters
    ----------
    fits : dict
        Two or more results by name.
    weights : {"stacking", "evidence"}
        Stacking finds the mixture that predicts left-out rows best. Evidence uses the models'
        posterior probabilities from equal odds, which suppose that one of them is true.
    max_refits : int
        For each model's `loo`, under stacking.

    Returns
    -------
    Average
        With `weights`, `predict`, `log_predictive_density` and `simulate`.
    """
    check_choice("weights", str(weights), ("stacking", "evidence"))
    require_alike(fits)
    _require_one_scale(fits)
    if weights == "evidence":
        shares = _probabilities(fits)
    else:
        elpd = np.array([each.pointwise["elpd"] for each in cross_validate_each(fits, max_refits)])
        counts = row_counts(next(iter(fits.values())))
        shares = _stack(elpd[:, counts > 0], counts[counts > 0])
    index = pd.Index(list(fits), tupleize_cols=False)
    return Average(dict(fits), pd.Series(shares, index, name="weight"), weights)


def _require_one_scale(fits: Mapping[Any, FittedModel]) -> None:
    (first, one), *others = ((name, results.model) for name, results in fits.items())
    for name, other in others:
        if (
            (trials(one) is None) != (trials(other) is None)
            or one.family.has_classes != other.family.has_classes
            or not np.array_equal(one.response.y, other.response.y)
        ):
            raise InputError(
                f"{first!r} and {name!r} predict different things, such as a count and a "
                "probability, or classes in another order. Code their responses alike."
            )


def _probabilities(fits: Mapping[Any, FittedModel]) -> Array:
    evidences = Evidences.of(fits)
    for (name, results), fault in zip(fits.items(), evidences.faults, strict=True):
        if fault:
            raise UndefinedError(
                f"The models have no probabilities, because of {name!r}: {fault}. "
                "Use weights='stacking'."
            )
        if results.model.prior.joint.learned:
            warn(
                f"The evidence of {name!r} is maximised over its learned hyperparameters, which "
                "favours it. Give them priors, or use weights='stacking'.",
                BayesGLMWarning,
            )
    return evidences.probabilities


def _stack(elpd: Array, counts: Array) -> Array:
    """The weights that maximise the mixture's leave-one-out log score (Yao et al. 2018)."""
    from scipy.optimize import minimize

    if not np.isfinite(elpd.max(axis=0)).all():
        raise FitError("Some rows have no leave-one-out density. See each model's loo().")
    densities, shares = np.exp(elpd - elpd.max(axis=0)), counts / counts.sum()

    def loss(weights: Array) -> tuple[float, Array]:
        # Charging for the sum of the weights makes it one at the optimum, with no constraint.
        mixture = weights @ densities
        return weights.sum() - shares @ np.log(mixture), 1 - densities @ (shares / mixture)

    start, bounds = np.full(len(elpd), 1 / len(elpd)), [(1e-12, None)] * len(elpd)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights[weights < 1e-11] = 0
    return weights / weights.sum()
