"""Draws from a posterior under a sparse prior, which may have very many parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.posterior.draws import DrawnMarginals, Draws


@dataclass(frozen=True, eq=False)
class Selection(Draws):
    """The parameters at `switches` are 1 with the probabilities in `inclusion`, or else 0."""

    schema = "posterior.selection"

    switches: Array
    inclusion: Array

    @cached_property
    def mean(self) -> Array:
        mean = self.weights @ self.values
        mean[self.switches] = self.inclusion
        return mean

    @cached_property
    def variances(self) -> Array:
        return DrawnMarginals(self.values, self.weights).sd ** 2

    def covariance_of(self, combinations: Array) -> Array:
        used = combinations.any(axis=0)
        return Draws(self.values[:, used] @ combinations[:, used].T, self.weights).covariance

    def covariance_with(self, combinations: Array) -> Array:
        values = self.values @ combinations.T
        return ((values - self.weights @ values).T * self.weights) @ self.values

    def row_covariances(self, predictors: Predictors) -> Array:
        if len(self.weights) >= len(self.mean):
            return super().row_covariances(predictors)
        apart = np.array(np.broadcast_arrays(*predictors.along(self.values)))
        apart -= (self.weights @ apart)[:, None]
        return np.einsum("amn,bmn->nab", apart * self.weights[:, None], apart)
