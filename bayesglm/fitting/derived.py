"""Reported parameters that are functions of several hyperparameters, as correlations are."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesglm.linalg.matrix import Dense
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import DrawnMarginals
from bayesglm.priors.unknown import Derived

_POINTS = 4096


def derived_marginals(derived: Derived, place: slice, posterior: Posterior) -> DrawnMarginals:
    """The distribution of a function of the hyperparameters that end with the one at `place`."""
    inputs, one = derived.inputs(place), Dense(np.ones((1, 1)))
    each: list[Any] = [
        posterior.marginals(one, slice(at, at + 1)) for at in range(inputs.start, inputs.stop)
    ]
    # Hyperparameters are held as joint draws, which spares drawing the levels as well.
    if all(isinstance(own, DrawnMarginals) for own in each):
        values, weights = np.hstack([own.values for own in each]), each[0].weights
    else:
        theta, weights = posterior.points(_POINTS)
        values = theta[:, inputs]
    return DrawnMarginals(derived.function(values)[:, None], weights)
