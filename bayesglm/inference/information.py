"""How much the data alone say about the parameters."""

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.log_joint import Likelihood
from bayesglm.inference.problem import Problem


def likelihood_precision(problem: Problem, theta: Array) -> Array:
    """Minus the Hessian of the log likelihood at `theta`."""
    with np.errstate(all="ignore"):
        return Likelihood(problem).evaluate(theta, 2)[2]
