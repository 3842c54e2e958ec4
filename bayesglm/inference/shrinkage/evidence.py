"""The evidence under a sparse prior, by bridge sampling (Meng and Wong, 1996) of the scales."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from bayesglm.arrays import Array
from bayesglm.inference.bridge import Ratios, bridged
from bayesglm.inference.fit import Evidence
from bayesglm.inference.shrinkage.conditional import completed
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.tolerances import MOST_BRIDGED, MOST_SHRUNK

_LEVELS = np.linspace(-4.5, 4.5, 13)
_FAR = 1e3
_MOST_PROPOSALS = 2**15


def bridged_evidence(model: Quadratic, theta: Array, rng: np.random.Generator) -> Evidence:
    """From chains x draws x parameters.

    Proposals take their coefficients from the quadratic's own Gaussian, which then cancels. Each
    half of the chains is bridged to a proposal that is fitted to the other half.
    """
    width = (model.normals(theta[:, -1])[1] > 0).sum(axis=1).max()
    if width > MOST_BRIDGED or model.size > MOST_SHRUNK:
        doubt = "There are too many columns to compute the log marginal likelihood. Use kfold()."
        return Evidence(np.nan, np.inf, doubt)
    # Each draw costs a factorisation, and beside many columns memory too.
    most = int(np.clip(min(1e11 / width**3, 1e7 / theta.shape[2]), 2048, _MOST_PROPOSALS))
    theta = theta[:, :: -(-theta[..., 0].size // (2 * most))]
    log_densities = np.array(
        [completed(model, own, rng)[1] + model.remainder(own)[0] for own in theta]
    )

    def half(fitted: slice, other: slice) -> Ratios:
        proposal = _Proposal.fitted_to(model, theta[fitted].reshape(-1, theta.shape[-1]))

        def offer(count: int) -> Array:
            proposed, log_density = completed(model, proposal.draw(max(count, 2048), rng), rng)
            ratios = log_density + model.remainder(proposed)[0] - proposal.log_density(proposed)
            return np.where(ratios < np.inf, ratios, -np.inf)

        return log_densities[other] - [proposal.log_density(own) for own in theta[other]], offer

    even, odd = slice(0, None, 2), slice(1, None, 2)
    return bridged([half(even, odd), half(odd, even)], 0.015, most)


@dataclass(frozen=True, eq=False)
class _Proposal:
    """Independent switches, and other hyperparameters that are independent after a shear.

    The shear takes from each what the shared ones explain. What is left of it is a logistic
    variable, warped to pass through its observed quantiles.
    """

    switches: Array
    chances: Array
    others: Array
    shear: Array
    knots: Array
    width: int

    @classmethod
    def fitted_to(cls, model: Quadratic, theta: Array) -> _Proposal:
        switches = model.problem.prior.switches
        chances = (theta[:, switches].sum(axis=0) + 1) / (len(theta) + 2)
        others = np.r_[model.shared, np.setdiff1d(model.local, switches)]
        apart, shear = theta[:, others] - theta[:, others].mean(axis=0), np.eye(len(others))
        for at in range(len(model.shared)):
            own = apart @ shear[:, at]
            slopes = own @ apart[:, at + 1 :] / (own @ own + 1e-300)
            shear[:, at + 1 :] -= np.outer(shear[:, at], slopes)
        knots = np.quantile(theta[:, others] @ shear, expit(_LEVELS), axis=0)
        knots += 1e-9 * np.arange(len(_LEVELS))[:, None]
        # One more knot at each end carries the outer slopes on.
        low, high = (knots[a] + _FAR * (knots[a] - knots[b]) for a, b in ((0, 1), (-1, -2)))
        return cls(
            switches, chances, others, shear, np.vstack([low, knots, high]).T, theta.shape[1]
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        theta, warped = np.zeros((count, self.width)), rng.logistic(size=(count, len(self.others)))
        theta[:, self.switches] = rng.random((count, len(self.switches))) < self.chances
        for column, knots in zip(warped.T, self.knots, strict=True):
            column[:] = np.interp(column, self._levels, knots)
        theta[:, self.others] = warped @ np.linalg.inv(self.shear)
        return theta

    def log_density(self, theta: Array) -> Array:
        on = theta[:, self.switches] > 0.5
        total = np.log(np.where(on, self.chances, 1 - self.chances)).sum(axis=1)
        levels = self._levels
        for column, knots in zip((theta[:, self.others] @ self.shear).T, self.knots, strict=True):
            z, slopes = np.interp(column, knots, levels), np.diff(levels) / np.diff(knots)
            total += 2 * log_expit(z) - z + np.log(slopes)[np.searchsorted(knots[1:-1], column)]
        return total

    @property
    def _levels(self) -> Array:
        reach = _FAR * (_LEVELS[1] - _LEVELS[0])
        return np.r_[_LEVELS[0] - reach, _LEVELS, _LEVELS[-1] + reach]
