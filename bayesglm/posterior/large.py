"""What the posteriors over very many parameters share."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.predictors import Predictors
from bayesglm.errors import InputError
from bayesglm.linalg.matrix import Matrix
from bayesglm.posterior.base import Posterior

# One square matrix of this size takes 800 MB.
MOST_FOR_FULL_MATRIX = 10_000
_MOST_POINT_VALUES = 2**25
_FEWEST_POINTS = 256


class LargePosterior(Posterior):
    """A posterior that knows its covariance only through products."""

    @abstractmethod
    def paired(self, left: Matrix, here: slice, right: Matrix, there: slice) -> Array:
        """Row by row, the covariance of `left @ theta[here]` and `right @ theta[there]`."""

    @property
    def covariance(self) -> Array:
        if (size := len(self.mean)) > MOST_FOR_FULL_MATRIX:
            raise InputError(
                f"This needs the covariance of all {size:,} parameters, which is too large to "
                "hold. Use cov_params(columns=[...]) or draws from sample()."
            )
        return self.covariance_of(np.eye(size))

    @property
    def most_kept(self) -> int:
        """Up to so many parameters, the whole covariance is quicker than `paired` for many rows."""
        return 2500

    @cached_property
    def _kept_covariance(self) -> Array:
        return self.covariance

    def covariance_with(self, combinations: Array) -> Array:
        return combinations @ self._kept_covariance

    def row_covariances(self, predictors: Predictors) -> Array:
        if len(self.mean) <= min(predictors.n_rows, self.most_kept):
            return predictors.covariances(self._kept_covariance)
        pairs = list(zip(predictors.matrices, predictors.places, strict=True))
        found = np.empty((predictors.n_rows, len(pairs), len(pairs)))
        for a, (left, here) in enumerate(pairs):
            for b, (right, there) in enumerate(pairs[: a + 1]):
                assert isinstance(here, slice)
                assert isinstance(there, slice)
                found[:, a, b] = found[:, b, a] = self.paired(left, here, right, there)
        return found

    def affordable(self, count: int) -> int:
        """`count`, halved until that many points fit in memory."""
        while count > _FEWEST_POINTS and count * len(self.mean) > _MOST_POINT_VALUES:
            count //= 2
        return count
