"""The share of the response's variance that a model explains."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesglm.analysis.effects.averaging import Averager, measure
from bayesglm.analysis.effects.counterfactual import Counterfactual
from bayesglm.analysis.effects.cubature import describe
from bayesglm.analysis.effects.evaluation import Evaluation
from bayesglm.analysis.effects.scenario import Scenario
from bayesglm.analysis.effects.variables import Variables
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.arguments import check_alpha
from bayesglm.arrays import Array
from bayesglm.errors import UndefinedError
from bayesglm.fitting.fit import FittedModel


def r2(results: FittedModel, alpha: float = 0.05) -> pd.Series:
    """Bayesian R-squared: the variance of the rows' means, over that plus the noise's variance.

    Both come from the model, at each point of the posterior. Rows count by their frequency and by
    their trials or variance weight. With several classes, each variance is summed over them.
    The definition is that of Gelman, Goodrich, Gabry and Vehtari (2019).

    Parameters
    ----------
    alpha : float
        The probability outside the equal-tailed interval.

    Returns
    -------
    Series
        The `mean`, `sd`, `median`, `lower` and `upper` of R-squared.
    """
    check_alpha(alpha)
    family = results.model.family
    scenario = Scenario.of(Estimand.of(results.model), by_size=True)
    fitted = [(Counterfactual(Variables(results.model), scenario), 1.0)]

    def work(averager: Averager) -> dict[str, Array]:
        # Squares about a typical mean keep their digits, wherever the response's origin is.
        origin = averager.at_center(fitted, Evaluation.means)

        def moments(rows: Evaluation) -> Array:
            means = rows.means()
            if family.has_classes:
                noise = (means * (1 - means)).sum(axis=0)
            else:
                noise = family.variance(rows.eta, rows.block.observed.size)
            apart = (means.T - origin).T
            return np.stack(
                [np.broadcast_to(noise, apart[0].shape), (apart**2).sum(axis=0), *apart]
            )

        return {"moments": averager.average(fitted, moments)[:, 0]}

    measured, cubature = measure(results, scenario, work)
    (noise, square, *shifts), weights = measured["moments"], cubature.weights
    explained = np.maximum(square - np.square(shifts).sum(axis=0), 0)
    with np.errstate(invalid="ignore"):
        shares = cubature.restore(explained / (explained + noise)).clip(0, 1)
    found = describe(shares, weights, alpha)
    if np.isnan(found[0]) or weights @ np.isinf(noise) > 0.5:
        raise UndefinedError(
            "R-squared needs a finite mean and variance in every row, which this "
            f"{results.model.family.name} model does not give. Use loo() to measure its fit."
        )
    return pd.Series(found[:-1], COLUMNS[:-1], name="r2")
