"""Single parameter vectors that stand in for the posterior: the reported values and the mode."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.fitting.estimates import Estimates
from bayesglm.fitting.fit import FittedModel
from bayesglm.inference.conditional_mode import conditional_mode
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Marginals, Posterior


def reported_theta(estimates: Estimates) -> Array:
    """The parameter vector at which every parameter has its reported value."""
    theta = np.array(estimates.fit.posterior.mean)
    if estimates.maximum_likelihood:
        return theta
    inverses = {extra.name: extra.unconstrained for extra in estimates.model.family.free_extras}
    for group in estimates.model.parameters:
        if group.transform is not None:
            values = estimates.typical[[each is group for each in estimates.groups]]
            inverse = np.arctanh if group.transform is np.tanh else np.log
            theta[group.place] = (inverses[group.label] if group.kind == "extra" else inverse)(
                values
            )
    return theta


def mode(results: FittedModel) -> PointMass:
    """The coefficients' mode, with the hyperparameters held at their reported values."""

    def find() -> PointMass:
        start = reported_theta(results.estimates)
        if results.fit.maximum_likelihood:
            return PointMass(start)
        held = np.ones(len(start), dtype=bool)
        for group in results.model.parameters:
            held[group.place] = group.kind in ("extra", "hyper")
        return PointMass(conditional_mode(results.model.problem, start, np.flatnonzero(held)))

    return results.cached("_mode", find)


@dataclass(frozen=True, eq=False)
class PointMass(Posterior):
    """Certainty about the parameters, so that plug-in results take the same path as the rest."""

    theta: Array

    @property
    def mean(self) -> Array:
        return self.theta

    @property
    def covariance(self) -> Array:
        return np.zeros((len(self.theta), len(self.theta)))

    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        return _Known(np.broadcast_to(matrix.dot(self.theta[place]), matrix.shape[:1]))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return np.tile(self.theta, (draws, 1))

    def points(self, count: int) -> tuple[Array, Array]:
        return self.theta[None], np.ones(1)


@dataclass(frozen=True, eq=False)
class _Known(Marginals):
    values: Array

    @property
    def mean(self) -> Array:
        return self.values

    @property
    def sd(self) -> Array:
        return np.zeros(len(self.values))

    def quantile(self, probabilities: Array) -> Array:
        return np.tile(self.values, (len(probabilities), 1))

    def cdf(self, values: Array) -> Array:
        return (self.values <= values).astype(float)

    def nodes(self, count: int) -> tuple[Array, Array]:
        return self.values[None], np.ones(1)
