"""Quadrature along the first predictor, which carries most of a row's uncertainty.

The others follow their regressions on it, and take sigma points of what those leave.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from bayesglm.analysis.predictive import Predictive
from bayesglm.arrays import Array

# Normal scores and their weights.
Rule = tuple[Array, Array]

# A term this many nats below the largest adds under 2%, so its own error hardly counts.
MINOR_NATS = 4.0
# Enough for 1% of a chance whose logit has an sd of 4.
_ZERO_NODES = 24


def even_rule(step: float, reach: float) -> Rule:
    """The trapezoid rule for a standard Normal."""
    last = np.ceil(reach / step)
    scores = step * np.arange(-last, last + 1)
    return scores, special.softmax(-(scores**2) / 2)


def crowded_rule(score: float, finest: float, reach: float) -> Rule:
    """A rule for a standard Normal whose nodes crowd around `score`."""
    first, last = np.arcsinh((np.array([-reach, reach]) - score) / finest)
    steps = np.arange(first, last, 0.22)
    scores = score + finest * np.sinh(steps)
    weights = np.cosh(steps) * np.exp(-(scores**2) / 2)
    return scores, weights / weights.sum()


def bend(logs: Array) -> Array:
    """The largest second difference among the logs of an even rule's main terms.

    The rule errs by about exp(-2 pi^2 / bend) (Trefethen and Weideman 2014).
    """
    minor = logs[1:-1] < logs.max(axis=0) - MINOR_NATS
    return np.where(minor, 0, abs(np.diff(logs, 2, axis=0))).max(axis=0)


def regressions(rows: Predictive, first: Array) -> tuple[Array, Array]:
    """The K predictors at m values of the first, and those after each of some steps.

    Their shapes are K x m x n and K x steps x m x n. Where none is needed, one step is zero.
    """
    if (count := len(rows.center)) == 1:
        return first[None], first[None, None]
    center = np.array(np.broadcast_arrays(*rows.center))[:, None]
    steps = (rows.sigma_points() - center).reshape(count, 2, count, -1) / np.sqrt(count)
    # They come from a Cholesky factor, so only the first axis moves the first predictor.
    slopes = np.where(steps[0, 0, 0] > 0, steps[1:, :1, 0] / steps[0, 0, 0], 0)
    line = np.vstack([first[None], center[1:] + slopes * (first - center[0])])
    if rows.family.zero_part and count - 1 in rows.source.parts.posteriors:
        line[-1], steps = _mean_zero_logit(rows), steps[:, :, :-1]
    if not (axes := steps.shape[2] - 1):
        return line, line[:, None]
    return line, line[:, None] + np.sqrt(axes) * steps[:, :, 1:].reshape(count, 2 * axes, 1, -1)


def _mean_zero_logit(rows: Predictive) -> Array:
    """A hurdle is linear in its chance of a zero, so an independent chance acts as its mean."""
    k, own = len(rows.center) - 1, rows.predictors
    found = rows.posterior(k).marginals(own.matrices[k], rows.source.layout.places[k])
    logits, weights = found.nodes(_ZERO_NODES)
    return np.log((weights @ special.expit(logits)) / (weights @ special.expit(-logits)))
