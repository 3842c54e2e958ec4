"""The full-covariance Gaussian that maximises the evidence lower bound.

See Opper and Archambeau (2009).
"""

from __future__ import annotations

from itertools import islice

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference.gaussian_fit import GaussianFit, first_fit, improve
from bayesglm.inference.newton import Curvature
from bayesglm.inference.terms import Term
from bayesglm.progress import report


def closest_gaussian(
    target: Term,
    mean: Array,
    curvature: Curvature,
    resolution: int,
    tolerance: float,
    most_steps: int,
) -> GaussianFit:
    """Improve a Gaussian until a step would raise the bound by less than `tolerance`."""
    fit = first_fit(target, mean, curvature, resolution)
    if not fit.finite:
        raise FitError(
            "No Gaussian fits inside the link's domain, since the posterior leans on its edge. "
            "Use method='auto'."
        )
    for index, better in enumerate(islice(improve(target, fit, resolution), most_steps)):
        report("Fitting a Gaussian", index / most_steps)
        fit = better
        if fit.gain < tolerance:
            break
    return fit
