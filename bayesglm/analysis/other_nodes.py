"""A few values of the parameters beyond the first predictor's, which stand for their posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.analysis.estimand import Estimand
from bayesglm.arrays import Array
from bayesglm.inference.hyper.nodes import copula_nodes, few_nodes
from bayesglm.posterior.draws import Draws

# Past this many parameters, a rule that follows their interactions costs too much for each row.
_MOST_CROSSED = 4
# A narrower parameter is treated as this wide, so that its nodes have the right third moment.
_NARROWEST = 0.1


@dataclass(frozen=True, eq=False)
class OtherNodes:
    """m parameter vectors, in which the first predictor's are at their means given the others.

    Attributes
    ----------
    theta, weights : ndarray
    plane : ndarray
        From m values to their coordinates on orthonormal linear functions of the Normal scores.
    means : callable
        `Estimand.means_at(theta)`.
    """

    theta: Array
    weights: Array
    plane: Array
    means: Callable[..., Array]

    @classmethod
    def of(
        cls,
        estimand: Estimand,
        mean: Array,
        others: Draws,
        given: Callable[[Array], Array],
    ) -> OtherNodes:
        """For the posterior's `mean`, draws of the others, and the rest's means `given` those."""
        free = np.flatnonzero(np.ptp(others.values, axis=0) > 0)
        values, weights, plane = others.values[:1], np.ones(1), np.empty((0, 1))
        if len(free):
            drawn = Draws(others.values[:, free], others.weights)
            if len(free) > _MOST_CROSSED:
                nodes = copula_nodes(drawn)
            else:
                sd = np.sqrt(drawn.variances)
                nodes = few_nodes(drawn, np.minimum(1, sd / _NARROWEST), np.True_)
            values, weights = np.tile(values, (len(nodes.weights), 1)), nodes.weights
            values[:, free], root = nodes.values, np.sqrt(weights)[:, None]
            scores = np.c_[np.ones(len(weights)), drawn.normal_scores(nodes.values)]
            plane = (np.linalg.qr(scores * root).Q[:, 1:] * root).T
        theta = np.hstack([given(values), values])
        theta += mean - weights @ theta
        return cls(theta, weights, plane, estimand.means_at(theta))

    @classmethod
    def among(cls, estimand: Estimand, drawn: Draws, first: int) -> OtherNodes | None:
        """For draws of everything, whose `first` parameters are regressed on the others' scores."""
        if len(drawn.weights) == 1:
            return None
        others = Draws(drawn.values[:, first:], drawn.weights)

        def powers(values: Array) -> Array:
            scores = others.normal_scores(values)
            return np.c_[np.ones(len(values)), scores, scores**2]

        weighted = (terms := powers(others.values)).T * drawn.weights
        slopes = np.linalg.lstsq(weighted @ terms, weighted @ drawn.values[:, :first], 1e-9)[0]
        return cls.of(estimand, drawn.mean, others, lambda values: powers(values) @ slopes)
