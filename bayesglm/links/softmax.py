"""The link of several classes."""

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.arrays import Array
from bayesglm.links.base import Link
from bayesglm.links.curves import quiet


class Softmax(Link):
    """mu_k = exp(eta_k) / sum_j exp(eta_j), with the classes on the first axis.

    The derivatives are those of each class's probability in its own predictor.
    """

    @quiet
    def __call__(self, mu: ArrayLike) -> Array:
        logs = np.log(mu)
        return logs - logs.mean(axis=0)

    @quiet
    def inverse(self, eta: Array) -> Array:
        odds = np.subtract(eta, np.max(eta, axis=0), dtype=float)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds

    def inverse_deriv(self, eta: Array) -> Array:
        mu = self.inverse(eta)
        return mu * (1 - mu)

    def inverse_deriv2(self, eta: Array) -> Array:
        return self.inverse_deriv(eta) * (1 - 2 * self.inverse(eta))
