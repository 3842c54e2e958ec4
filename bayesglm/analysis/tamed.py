"""A Gaussian that stands where a posterior's long ridges meet their walls.

Far along the ridge of a separated level a mean no longer changes, so the posterior's own moments
say little of it.
"""

from __future__ import annotations

import numpy as np

from bayesglm.analysis.predictive import Predictive
from bayesglm.arrays import Array
from bayesglm.posterior.gaussian import Gaussian

# The sd of a log rate or log odds that marks a ridge, and one that spans where a mean still varies.
_WILD, _TAME = 8.0, 2.0
_MOST_RIDGES = 32


def tamed(rows: Predictive, widths: Array) -> Gaussian | None:
    """The draws' moments, as if the widest rows' predictors had been seen to be near zero.

    None if no row, by its sd among the `widths`, lies on a ridge.
    """
    source, own = rows.source, rows.predictors
    logged = source.bounded or source.family.link.name == "log"
    if not (source.sampled and logged and (widths > _WILD).any()):
        return None
    mean, covariance = source.posterior.mean, source.posterior.covariance
    for matrix, place in zip(own.matrices, own.places, strict=True):
        for _ in range(_MOST_RIDGES):
            variances, row = matrix.paired(covariance[place, place], matrix), np.zeros(len(mean))
            if not (widest := np.fmax(variances, 0)).max() > _WILD**2:
                break
            row[place] = matrix.take(np.array([widest.argmax()])).to_array()[0]
            gain = (shared := covariance @ row) / (widest.max() + _TAME**2)
            mean, covariance = mean - gain * (row @ mean), covariance - np.outer(gain, shared)
    return Gaussian(mean, covariance)
