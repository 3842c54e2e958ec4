"""The two interfaces through which results read any posterior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.linalg.matrix import Dense, Matrix


class Marginals(ABC):
    """The one-dimensional distributions of n quantities."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The n means; NaN where there is none."""

    @property
    @abstractmethod
    def sd(self) -> Array:
        """The n standard deviations; NaN where there is none."""

    @abstractmethod
    def quantile(self, probabilities: Array) -> Array:
        """Quantiles, with one row for each of the probabilities."""

    @abstractmethod
    def cdf(self, values: Array) -> Array:
        """The probability that each quantity is at most its own one of the n values."""

    @abstractmethod
    def nodes(self, count: int) -> tuple[Array, Array]:
        """A rule for expectations: m x n values and m weights that sum to one.

        `count` is the resolution wanted for a bell curve; mixtures and draws return more nodes.
        """

    def transformed_moments(self, transform: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The means and sds of a smooth function of each quantity; NaN where there is none."""
        values, weights = self.nodes(40)
        values = transform(values)
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2)
        # Rounding in the mean would give a constant a spread.
        return mean, np.where((values == values[0]).all(axis=0), 0 * sd, sd)


class Posterior(ABC):
    """A joint distribution over the parameter vector, on its unconstrained, centred scale."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The mean vector."""

    @property
    @abstractmethod
    def covariance(self) -> Array:
        """The covariance matrix."""

    @abstractmethod
    def marginals(self, matrix: Matrix, place: slice) -> Marginals:
        """The distribution of each row of `matrix` times `theta[place]`.

        `place` covers either coefficients alone or one hyperparameter.
        """

    @abstractmethod
    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        """Equally weighted random draws, one per row."""

    @abstractmethod
    def points(self, count: int) -> tuple[Array, Array]:
        """About `count` evenly spread points and their weights, the same on every call.

        They give expectations of any function of the parameters more accurately than random draws.
        """

    # A posterior over very many parameters overrides the next five, to avoid `covariance`.

    @property
    def variances(self) -> Array:
        """The variance of each parameter."""
        return np.diag(self.covariance)

    def coordinates(self) -> Marginals:
        """The distribution of each parameter, where none is a hyperparameter."""
        return self.marginals(Dense(np.eye(len(self.mean))), slice(0, len(self.mean)))

    def covariance_of(self, combinations: Array) -> Array:
        """The covariance matrix of some linear combinations, given one per row."""
        used = combinations.any(axis=0)
        return combinations[:, used] @ self.covariance[np.ix_(used, used)] @ combinations[:, used].T

    def covariance_with(self, combinations: Array) -> Array:
        """The covariances of such combinations with every parameter."""
        return combinations @ self.covariance

    def row_covariances(self, predictors: Predictors) -> Array:
        """The n x K x K covariances of each row's predictors."""
        return predictors.covariances(self.covariance)

    def with_noise(self, matrix: Matrix, place: slice, size: Array | None) -> Marginals | None:
        """The exact distribution of a new response less its offset, where there is one."""
        return None
