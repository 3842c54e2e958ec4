"""The posterior of each row's class probabilities."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayesglm.analysis.correction import Rough
from bayesglm.analysis.derived import at_points
from bayesglm.analysis.parts import MOST_EVEN
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.analysis.sigma import by_sigma_points
from bayesglm.arrays import Array

# Up to this sd, the log odds of each class are as nearly Normal as the parameters are.
_NORMAL_LOG_ODDS = 0.15
# Past this third of a probability's skewness, its outer limit needs finer points to hold 0.15 sd.
_LONG_TAILED = 0.6


def nearly_normal(source: PredictiveModel, rough: Rough, tails: Array) -> Array:
    """Which rows' `rough` summaries are used without a check. A skew hardly moves a mean alone."""
    return (rough.width < _NORMAL_LOG_ODDS) & (not len(tails) or source.bell_shaped)


def summarise_classes(predictive: Predictive, tails: Array) -> Array:
    """The mean, the sd and the quantiles at `tails`, each of shape classes x rows."""

    def exact(some: Predictive, fine: bool) -> Array:
        return some.once_each(partial(at_points, tails=tails, fine=fine))

    if predictive.source.estimand is not None:
        return exact(predictive, fine=False)
    rough = by_sigma_points(predictive, tails)
    found = rough.figures
    left = ~nearly_normal(predictive.source, rough, tails) | np.isnan(found.sum(axis=(0, 1)))
    fine = left & (rough.spread * np.tanh(abs(rough.center) / 2) > _LONG_TAILED).any(axis=0)
    size = len(predictive.source.posterior.mean)
    # A prior's unknown scale, such as a group sd, gives the predictor long tails of its own.
    if len(tails) and (size > MOST_EVEN or size > predictive.source.layout.size):
        fine = left
    predictive.fill(found, left & ~fine, partial(exact, fine=False))
    predictive.fill(found, fine, partial(exact, fine=True))
    return found
